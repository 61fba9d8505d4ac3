"""One LightningModule per method."""

from lit_metarl.methods.base import Method
from lit_metarl.methods.classical.bandits import UCB, Greedy, Thompson
from lit_metarl.methods.context import ContextMethod
from lit_metarl.methods.gradient.maml import MAML
from lit_metarl.methods.gradient.promp import ProMP
from lit_metarl.methods.off_policy.mbpo import MBPO
from lit_metarl.methods.off_policy.pearl import PEARL
from lit_metarl.methods.off_policy.sac import SAC
from lit_metarl.methods.off_policy.smac import SMAC
from lit_metarl.methods.offline.baselines import OfflineBlind, OfflineOracle
from lit_metarl.methods.offline.borel import BOReL
from lit_metarl.methods.offline.corro import CORRO
from lit_metarl.methods.offline.csro import CSRO
from lit_metarl.methods.offline.focal import FOCAL
from lit_metarl.methods.offline.unicorn import UNICORN, SupervisedUNICORN
from lit_metarl.methods.on_policy.baselines import BeliefOracle, TaskBlind, TaskOracle
from lit_metarl.methods.on_policy.ldm import LDM
from lit_metarl.methods.on_policy.rl2 import RL2
from lit_metarl.methods.on_policy.varibad import VariBAD
from lit_metarl.methods.sequence.ad import AD
from lit_metarl.methods.sequence.amago import AMAGO
from lit_metarl.methods.sequence.dpt import DPT
from lit_metarl.methods.sequence.prompt_dt import PromptDT

__all__ = [
    "AD",
    "AMAGO",
    "CORRO",
    "CSRO",
    "DPT",
    "FOCAL",
    "LDM",
    "MAML",
    "MBPO",
    "PEARL",
    "RL2",
    "SAC",
    "SMAC",
    "UCB",
    "UNICORN",
    "BOReL",
    "BeliefOracle",
    "ContextMethod",
    "Greedy",
    "Method",
    "OfflineBlind",
    "OfflineOracle",
    "ProMP",
    "PromptDT",
    "SupervisedUNICORN",
    "TaskBlind",
    "TaskOracle",
    "Thompson",
    "VariBAD",
]
