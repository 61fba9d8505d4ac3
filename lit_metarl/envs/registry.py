"""Families by name."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from lit_metarl.core.errors import InputError, require_choice
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.settings import rebuild
from lit_metarl.envs.adapters.from_gymnasium import GymnasiumFamily
from lit_metarl.envs.adapters.termination import NAMED
from lit_metarl.envs.families.grid import Grid5x5, Grid7x7
from lit_metarl.envs.families.mujoco.locomotion_2d import CheetahDir, CheetahVel, HopperParams, WalkerParams
from lit_metarl.envs.families.mujoco.locomotion_3d import AntDir, AntGoal, HumanoidDir
from lit_metarl.envs.families.point import (
    PointRobot,
    PointRobotWind,
    Semicircle,
    SparsePointRobot,
    SparseSemicircle,
    T2DAPointRobot,
)

FAMILIES: dict[str, type[TaskFamily]] = {
    family.name: family
    for family in (
        *(PointRobot, SparsePointRobot, PointRobotWind, Semicircle, SparseSemicircle, T2DAPointRobot),
        *(Grid5x5, Grid7x7),
        *(CheetahVel, CheetahDir, AntDir, AntGoal, HumanoidDir, WalkerParams, HopperParams),
    )
}


def make_family(family: TaskFamily | str | Mapping[str, Any]) -> TaskFamily:
    """A family from its name, or from its `class_path` and `init_args`."""
    if isinstance(family, TaskFamily):
        return family
    if isinstance(family, Mapping):
        return rebuild(family, TaskFamily)  # type: ignore[type-abstract]
    if family in NAMED:
        return GymnasiumFamily(**NAMED[family])
    if family in gymnasium.registry:
        raise InputError(f"{family} is a Gymnasium id. Give it as the `env` of a lit_metarl.envs.GymnasiumFamily.")
    require_choice("family", family, [*FAMILIES, *NAMED])
    return FAMILIES[family]()  # type: ignore[call-arg]
