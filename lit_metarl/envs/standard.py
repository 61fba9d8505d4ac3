"""Gymnasium's own MuJoCo tasks: their names here, and when they terminate, told from the observation alone.

Each rule takes (N, S) next observations and gives (N,) flags.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Rule = Callable[[Tensor], Tensor]


def never(observation: Tensor) -> Tensor:
    return torch.zeros_like(observation[:, 0], dtype=torch.bool)


def _hopper(observation: Tensor) -> Tensor:
    calm = (observation[:, 1:].abs() < 100).all(dim=1)
    return ~(calm & (observation[:, 0] > 0.7) & (observation[:, 1].abs() < 0.2))


def _walker(observation: Tensor) -> Tensor:
    return ~((observation[:, 0] > 0.8) & (observation[:, 0] < 2) & (observation[:, 1].abs() < 1))


def _ant(observation: Tensor) -> Tensor:
    return ~((observation[:, 0] >= 0.2) & (observation[:, 0] <= 1))


def _humanoid(observation: Tensor) -> Tensor:
    return ~((observation[:, 0] > 1) & (observation[:, 0] < 2))


def _pendulum(observation: Tensor) -> Tensor:
    return ~(observation[:, 1].abs() <= 0.2)


def _double_pendulum(observation: Tensor) -> Tensor:
    """The tip of two poles of 0.6 is no higher than 1."""
    lower, upper = torch.atan2(observation[:, 1:3], observation[:, 3:5]).unbind(dim=1)
    return ~(0.6 * (lower.cos() + (lower + upper).cos()) > 1)


#: By id, without its version.
RULES: dict[str, Rule] = {
    "Hopper": _hopper,
    "Walker2d": _walker,
    "Ant": _ant,
    "Humanoid": _humanoid,
    "InvertedPendulum": _pendulum,
    "InvertedDoublePendulum": _double_pendulum,
    **dict.fromkeys(["HalfCheetah", "HumanoidStandup", "Pendulum", "Pusher", "Reacher", "Swimmer"], never),
}

_WITHOUT = {f"include_{part}_in_observation": False for part in ("cfrc_ext", "cinert", "cvel", "qfrc_actuator")}
#: The arguments of a `GymnasiumFamily`, by name. As for MBPO, the ant and humanoid see only positions and velocities.
NAMED: dict[str, dict[str, Any]] = {
    "inverted-pendulum": {"env": "InvertedPendulum-v5"},
    "inverted-double-pendulum": {"env": "InvertedDoublePendulum-v5"},
    "hopper": {"env": "Hopper-v5"},
    "walker": {"env": "Walker2d-v5"},
    "cheetah": {"env": "HalfCheetah-v5"},
    "ant": {"env": "Ant-v5", "arguments": {"include_cfrc_ext_in_observation": False}},
    "humanoid": {"env": "Humanoid-v5", "arguments": _WITHOUT},
}
