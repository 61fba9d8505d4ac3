"""When Gymnasium's own MuJoCo tasks terminate, told from the observation alone.

Each rule takes (N, S) next observations and gives (N,) flags.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import torch
from torch import Tensor

from lit_metarl.core.settings import defaults

Rule = Callable[[Tensor], Tensor]


def never(observation: Tensor) -> Tensor:
    return torch.zeros_like(observation[:, 0], dtype=torch.bool)


def _within(values: Tensor, bounds: Sequence[float]) -> Tensor:
    return (bounds[0] < values) & (values < bounds[1])


def _fallen(settings: Mapping[str, Any], axes: int, observation: Tensor) -> Tensor:
    """For a robot that moves along so many axes, with its constructor's `settings`. Its height comes next."""
    if not settings["terminate_when_unhealthy"]:
        return never(observation)
    state = observation if settings["exclude_current_positions_from_observation"] else observation[:, axes:]
    healthy = _within(state[:, 0], settings["healthy_z_range"])
    if "healthy_angle_range" in settings:
        healthy &= _within(state[:, 1], settings["healthy_angle_range"])
    if "healthy_state_range" in settings:
        healthy &= _within(state[:, 1:], settings["healthy_state_range"]).all(dim=1)
    return ~healthy


def _pendulum(observation: Tensor) -> Tensor:
    return ~(observation[:, 1].abs() <= 0.2)


def _double_pendulum(observation: Tensor) -> Tensor:
    """The tip of two poles of 0.6 is no higher than 1."""
    lower, upper = torch.atan2(observation[:, 1:3], observation[:, 3:5]).unbind(dim=1)
    return ~(0.6 * (lower.cos() + (lower + upper).cos()) > 1)


#: By class.
_AXES = {"HopperEnv": 1, "Walker2dEnv": 1, "AntEnv": 2, "HumanoidEnv": 2}
_FIXED: dict[str, Rule] = {
    "InvertedPendulumEnv": _pendulum,
    "InvertedDoublePendulumEnv": _double_pendulum,
    **{f"{name}Env": never for name in ("HalfCheetah", "HumanoidStandup", "Pendulum", "Pusher", "Reacher", "Swimmer")},
}


def rule_of(env: gymnasium.Env, arguments: Mapping[str, Any]) -> Rule | None:
    """For one of Gymnasium's own that was built with those arguments, unless a wrapper changes what it observes."""
    kind = type(env.unwrapped)
    if not kind.__module__.startswith("gymnasium.") or env.observation_space != env.unwrapped.observation_space:
        return None
    if kind.__name__ not in _AXES:
        return _FIXED.get(kind.__name__)
    return partial(_fallen, defaults(kind) | (env.spec.kwargs if env.spec else dict(arguments)), _AXES[kind.__name__])
