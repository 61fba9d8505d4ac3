"""Task families, batched over tasks, and adapters from and to other libraries."""

from typing import TYPE_CHECKING

from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.from_gymnasium import GymnasiumFamily
from lit_metarl.envs.grid import Grid, Grid5x5, Grid7x7
from lit_metarl.envs.planar import CheetahDir, CheetahVel, HopperParams, WalkerParams
from lit_metarl.envs.point import (
    PointRobot,
    PointRobotWind,
    Semicircle,
    SparsePointRobot,
    SparseSemicircle,
    T2DAPointRobot,
)
from lit_metarl.envs.roaming import AntDir, AntGoal, HumanoidDir
from lit_metarl.envs.to_gymnasium import GymnasiumEnv
from lit_metarl.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.envs.to_torchrl import TorchRLEnv

__all__ = [
    "AntDir",
    "AntGoal",
    "CheetahDir",
    "CheetahVel",
    "Grid",
    "Grid5x5",
    "Grid7x7",
    "GymnasiumEnv",
    "GymnasiumFamily",
    "HopperParams",
    "HumanoidDir",
    "PointRobot",
    "PointRobotWind",
    "Semicircle",
    "SparsePointRobot",
    "SparseSemicircle",
    "T2DAPointRobot",
    "TaskFamily",
    "TorchRLEnv",
    "WalkerParams",
]
__getattr__ = lazy_exports(__name__, TorchRLEnv="to_torchrl")
