"""Task families, batched over tasks."""

from lit_metarl.envs.point import PointRobot, PointRobotWind, Semicircle, SparsePointRobot

__all__ = ["PointRobot", "PointRobotWind", "Semicircle", "SparsePointRobot"]
