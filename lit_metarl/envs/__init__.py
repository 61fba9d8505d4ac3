"""Task families, batched over tasks."""

from lit_metarl.envs.grid import Grid, Grid5x5, Grid7x7
from lit_metarl.envs.point import PointRobot, PointRobotWind, Semicircle, SparsePointRobot, SparseSemicircle

__all__ = [
    "Grid",
    "Grid5x5",
    "Grid7x7",
    "PointRobot",
    "PointRobotWind",
    "Semicircle",
    "SparsePointRobot",
    "SparseSemicircle",
]
