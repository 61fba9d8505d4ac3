"""One LightningModule per method."""

from lit_metarl.methods.baselines import BeliefOracle, TaskBlind, TaskOracle
from lit_metarl.methods.borel import BOReL
from lit_metarl.methods.context import ContextMethod
from lit_metarl.methods.corro import CORRO
from lit_metarl.methods.csro import CSRO
from lit_metarl.methods.focal import FOCAL
from lit_metarl.methods.ldm import LDM
from lit_metarl.methods.mbpo import MBPO
from lit_metarl.methods.offline_baselines import OfflineBlind, OfflineOracle
from lit_metarl.methods.pearl import PEARL
from lit_metarl.methods.rl2 import RL2
from lit_metarl.methods.sac import SAC
from lit_metarl.methods.smac import SMAC
from lit_metarl.methods.unicorn import UNICORN, SupervisedUNICORN
from lit_metarl.methods.varibad import VariBAD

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
    "OfflineBlind",
    "OfflineOracle",
    "SupervisedUNICORN",
    "TaskBlind",
    "TaskOracle",
    "VariBAD",
]
