"""Measures the units of a family's observations and rewards, by random actions in its training tasks.

Shapes: N tasks, P task parameters, A action size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.pixels import other_entries
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import check_finite, random_actions
from lit_metarl.core.spaces import ImageUnits, image_units, pixel_mask
from lit_metarl.data.buffers.packing import OBSERVATIONS, pack
from lit_metarl.data.datasets.checks.survey import Survey
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.scaling import standard_units

_IMAGE_TASKS, _IMAGE_STEPS = 16, 20
_TASKS, _LEAST_STEPS, _MOST_STEPS = 32, 2000, 200
#: While all rewards have been the same, it goes on for up to so many times as long.
_PATIENCE = 10


def _measure_images(family: TaskFamily, tasks: Tensor) -> ImageUnits:
    """From a few random steps in some of the (any, P) tasks."""
    if not family.images:
        return ()
    stream, tasks = Stream(0, "image units"), tasks[torch.linspace(0, len(tasks) - 1, _IMAGE_TASKS).long()].float()
    seen, running = [family.reset(tasks, stream)], torch.ones(len(tasks), dtype=torch.bool)
    for _ in range(min(family.horizon, _IMAGE_STEPS)):
        outcome = family.step(random_actions(family, tasks, stream))
        seen.append(outcome["next_observation"][running])
        running &= ~(outcome["terminated"] | outcome["truncated"])
    spread, mean = torch.std_mean(torch.cat(seen).float(), dim=0)
    return image_units(family.images, mean.numpy(), spread.numpy())


def _wander(family: TaskFamily, tasks: Tensor, stream: Stream) -> TensorDict:
    """The (any,) steps of an episode in each of (N, P) tasks. Some keep an action for long, and so get far."""
    length = min(family.horizon, _MOST_STEPS)
    chance_to_change = torch.logspace(0, -1, len(tasks), base=length)
    observation, action = family.reset(tasks, stream), random_actions(family, tasks, stream)
    running, steps = torch.ones(len(tasks), dtype=torch.bool), list[TensorDict]()
    while running.any() and len(steps) < length:
        step = family.step(action)
        sound = running & ~step.get("diverged", ~running)
        step.update({"observation": observation, "action": action, "mask": sound})
        observation, running = step["next_observation"], running & ~(step["terminated"] | step["truncated"])
        steps.append(step.update({key: other_entries(step[key], family.images).float() for key in OBSERVATIONS}))
        changing = stream.uniform(chance_to_change) < chance_to_change
        action = random_actions(family, tasks, stream).where(changing[:, None], action)
    episodes = TensorDict.stack(steps, dim=1)
    check_finite(family, episodes)
    return episodes[episodes["mask"]]


def measure_units(family: TaskFamily, tasks: Tensor, wanted: Sequence[str]) -> dict[str, Any]:
    """The fields of a `Spec` that standardise what is wanted, from episodes in some of the (any, P) tasks."""
    units: dict[str, Any] = {"image_units": _measure_images(family, tasks)}
    if family.sparse or family.reward_levels:  # Their methods compare rewards with the levels that the family states.
        wanted = [name for name in wanted if not name.startswith("reward")]
    if not wanted:
        return units
    stream, episodes = Stream(0, "units"), list[TensorDict]()
    rewards = torch.zeros(0)
    for _ in range(_PATIENCE * _LEAST_STEPS // _TASKS):
        episodes.append(_wander(family, tasks[stream.integers(torch.tensor([len(tasks)]), _TASKS)[0]].float(), stream))
        rewards = torch.cat([rewards, episodes[-1]["reward"]])
        if len(rewards) >= _LEAST_STEPS * (1 if len(rewards.unique()) > 1 else _PATIENCE):
            break
    if not len(rewards):
        raise InputError(f"{family.name}: every episode diverges at once. Mend it.")
    others = ~pixel_mask(tuple(family.images), family.observation_size)
    steps = TensorDict.cat(episodes)
    steps["terminated"] = steps["mask"]  # So each row counts as an episode of its own.
    if not others.any():
        wanted = [name for name in wanted if name.startswith("reward")]
    shape = Shape(int(others.sum()), family.action_size)
    figures = standard_units(Survey.of(pack(steps).numpy(), shape), shape, wanted, (), 1.0)
    for name, for_pixels in (("observation_shift", 0.0), ("observation_scale", 1.0)):
        if name in figures:
            whole = np.full(len(others), for_pixels)
            whole[others] = figures[name]
            figures[name] = tuple(whole.tolist())
    return figures | units | ({"change_scale": None} if family.images else {})
