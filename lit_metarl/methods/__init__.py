"""One LightningModule per method."""

from lit_metarl.methods.base import Method
from lit_metarl.methods.context import ContextMethod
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

__all__ = [
    "CORRO",
    "CSRO",
    "FOCAL",
    "LDM",
    "MBPO",
    "PEARL",
    "RL2",
    "SAC",
    "SMAC",
    "UNICORN",
    "BOReL",
    "BeliefOracle",
    "ContextMethod",
    "Method",
    "OfflineBlind",
    "OfflineOracle",
    "SupervisedUNICORN",
    "TaskBlind",
    "TaskOracle",
    "VariBAD",
]
