"""Tries a family out before anything is learned from it. Shapes: N tasks, P task parameters, T steps."""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import InputError
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import random_actions
from lit_metarl.core.spaces import are_bytes, as_bytes, check_images

_TASKS_TRIED = 7


def check_family(family: TaskFamily, tasks: Tensor) -> None:
    """Refuse a family that gives wrong shapes or NaN, or that does the same in all of the (any, P) tasks."""
    if family.choices and not (family.discrete and sum(family.choices) == family.action_size):
        raise InputError(f"{family.name}: has choices. Set `discrete = True`, and its action_size to their sum.")
    check_images(family.name, family.images, family.observation_size)
    distinct = tasks.unique(dim=0)
    if len(distinct) == 1 < len(tasks):
        raise InputError(f"{family.name}: its {len(tasks)} tasks are all the same. Make them differ, or keep one.")
    tasks = distinct[torch.linspace(0, len(distinct) - 1, _TASKS_TRIED).long().unique()].float()
    family.vet(tasks)
    count, size = len(tasks), family.observation_size
    # Every task gets the same start and actions.
    alike = Stream(0, "check", share=(torch.zeros(count, dtype=torch.long), 1))
    _require(family, "reset", {"observation": family.reset(tasks, alike)}, {"observation": (count, size)})
    state = getattr(family, "state", None)
    if not isinstance(state, dict) or any(getattr(part, "shape", ())[:1] != (count,) for part in state.values()):
        raise InputError(
            f"{family.name}: after `reset`, its `state` is no dict of (N, ...) tensors. "
            "Keep all that `step` depends on there, so that episodes can restart and checkpoints can hold them."
        )
    shapes = dict.fromkeys(["reward", "terminated", "truncated", *["success"] * family.has_success], (count,))
    for _ in range(family.horizon):
        outcome = family.step(random_actions(family, tasks, alike))
        if not isinstance(outcome, TensorDict):
            raise InputError(f"{family.name}: `step` gave a {type(outcome).__name__}. It must give a TensorDict.")
        step = outcome.to_dict()
        _require(family, "step", step, shapes | {"next_observation": (count, size)})
        ended = step["terminated"] | step["truncated"]
        seen = torch.column_stack([step["next_observation"], step["reward"], ended])
        if count == 1 or not family.check_tasks or (seen != seen[0]).any():
            return
        if ended.all():
            break
    raise InputError(
        f"{family.name}: ignores its task. From one start and with the same actions, {count} tasks gave the same "
        "observations and rewards. Let the task reach it, or if its reward is sparse, turn check_tasks off."
    )


def _require(family: TaskFamily, method: str, given: dict[str, object], shapes: dict[str, tuple[int, ...]]) -> None:
    for key, shape in shapes.items():
        value, wanted = given.get(key), torch.bool if key in ("terminated", "truncated", "success") else torch.float32
        wanted = torch.uint8 if key.endswith("observation") and family.observes_bytes else wanted
        found = (tuple(value.shape), value.dtype) if isinstance(value, Tensor) else type(value).__name__
        if found != (shape, wanted):
            raise InputError(
                f"{family.name}: `{method}` gave {key} of the wrong shape or type, {found}. "
                f"For float32 tasks it must be a tensor of {(shape, wanted)}."
            )
        assert isinstance(value, Tensor)
        if not value.isfinite().all():
            raise InputError(f"{family.name}: `{method}` gave {key} with NaN or infinity. Keep it finite.")
        for image in as_bytes(family.images) if key.endswith("observation") else ():
            if not are_bytes(value[:, image.span].numpy(force=True)):
                raise InputError(
                    f"{family.name}: `{method}` gave an image that is not of bytes. Set its uint8 to False."
                )
