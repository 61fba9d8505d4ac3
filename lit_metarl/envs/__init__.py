"""Task families, batched over tasks, and adapters from and to other libraries."""

from typing import TYPE_CHECKING

from lit_metarl.core.family import TaskFamily
from lit_metarl.core.lazy import lazy_exports
from lit_metarl.core.spaces import Image
from lit_metarl.envs.adapters.from_gymnasium import GymnasiumFamily
from lit_metarl.envs.adapters.to_gymnasium import GymnasiumEnv
from lit_metarl.envs.families.bandits import BernoulliBandit, GaussianBandit, LongBernoulliBandit
from lit_metarl.envs.families.grid import Grid, Grid5x5, Grid7x7
from lit_metarl.envs.families.mujoco.locomotion_2d import CheetahDir, CheetahVel, HopperParams, WalkerParams
from lit_metarl.envs.families.mujoco.locomotion_3d import AntDir, AntGoal, HumanoidDir
from lit_metarl.envs.families.pixels import PixelPointRobot
from lit_metarl.envs.families.point import (
    DiscretePointRobot,
    MAMLPoint,
    PointRobot,
    PointRobotWind,
    Semicircle,
    SparsePointRobot,
    SparseSemicircle,
    T2DAPointRobot,
)
from lit_metarl.envs.families.rooms import DarkRoom, DPTDarkRoom, KeyToDoor
from lit_metarl.envs.suites.metaworld import MetaWorld
from lit_metarl.envs.suites.minigrid import MiniGrid
from lit_metarl.envs.suites.popgym import POPGym

if TYPE_CHECKING:
    from lit_metarl.envs.adapters.to_torchrl import TorchRLEnv

__all__ = [
    "AntDir",
    "AntGoal",
    "BernoulliBandit",
    "CheetahDir",
    "CheetahVel",
    "DPTDarkRoom",
    "DarkRoom",
    "DiscretePointRobot",
    "GaussianBandit",
    "Grid",
    "Grid5x5",
    "Grid7x7",
    "GymnasiumEnv",
    "GymnasiumFamily",
    "HopperParams",
    "HumanoidDir",
    "Image",
    "KeyToDoor",
    "LongBernoulliBandit",
    "MAMLPoint",
    "MetaWorld",
    "MiniGrid",
    "POPGym",
    "PixelPointRobot",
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
__getattr__ = lazy_exports(__name__, TorchRLEnv="adapters.to_torchrl")
