"""Families by name."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from lit_metarl.core import registry
from lit_metarl.core.configs import spelt_out
from lit_metarl.core.errors import InputError, require_choice
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.settings import rebuild


def own_classes() -> dict[str, str]:
    """By name, the class path of each of our families that is a class of its own, and wraps no Gymnasium task."""
    return {
        name: entry.family["class_path"] for name, entry in registry.own_families().items() if len(entry.family) == 1
    }


def make_family(family: TaskFamily | str | Mapping[str, Any]) -> TaskFamily:
    """A family from its name, or from its `class_path` and `init_args`."""
    if isinstance(family, TaskFamily):
        return family
    if not isinstance(family, Mapping):
        known = registry.own_families() if family in registry.own_families() else registry.families()
        if family not in known and family in gymnasium.registry:
            raise InputError(f"{family} is a Gymnasium id. Give it as the `env` of a lit_metarl.envs.GymnasiumFamily.")
        require_choice("family", family, known)
        description: Mapping[str, Any] = spelt_out(known[family].family)
        family = description
    return rebuild(family, TaskFamily)  # type: ignore[type-abstract]
