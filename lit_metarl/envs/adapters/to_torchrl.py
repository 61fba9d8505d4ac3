"""A family as a TorchRL environment."""

from collections.abc import Sequence

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, MultiOneHot, OneHot, Unbounded
from torchrl.envs import EnvBase

from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.envs.registry import make_family


class TorchRLEnv(EnvBase):
    """A batch of a family's environments, one per task. It pays the reward that the family is scored by.

    Args:
        family: A family or its name.
        tasks: (N, P) parameters.
        device: Where its tensors live.
    """

    def __init__(
        self, family: TaskFamily | str, tasks: Tensor | Sequence[Sequence[float]], device: torch.device | str = "cpu"
    ) -> None:
        count = len(tasks)
        super().__init__(device=device, batch_size=torch.Size([count]))
        self._family = family = make_family(family).twin()
        self._tasks = family.as_tasks(tasks).to(device, torch.float32)
        self._flags = ["terminated", "truncated", *["success"] * family.has_success]
        flag, actions = Categorical(2, (count, 1), dtype=torch.bool), (count, family.action_size)
        success = {"success": flag.clone()} if family.has_success else {}
        self._shape = (count, *family.observation_shape)
        observation = (
            Bounded(0, 255, self._shape, dtype=torch.uint8) if family.observes_bytes else Unbounded(self._shape)
        )
        self.observation_spec = Composite(observation=observation, **success, shape=(count,))
        if family.choices:
            self.action_spec = MultiOneHot(family.choices, actions)
        else:
            self.action_spec = OneHot(family.action_size, actions) if family.discrete else Bounded(-1.0, 1.0, actions)
        self.reward_spec = Unbounded((count, 1))
        self.done_spec = Composite({key: flag.clone() for key in ("done", "terminated", "truncated")}, shape=(count,))
        self._set_seed(0)

    def _set_seed(self, seed: int | None) -> None:
        self._starts = Stream(seed or 0, "starts", device=self._tasks.device)

    def _reset(self, tensordict: TensorDictBase | None, **_: object) -> TensorDict:
        mask = None if tensordict is None else tensordict.get("_reset")
        if mask is None or mask.all():
            observation = self._family.reset(self._tasks, self._starts)
        else:
            observation = self._family.restart(self._tasks, mask[:, 0], self._starts)
        return self.observation_spec.zero().set("observation", observation.reshape(self._shape).clone())

    def _step(self, tensordict: TensorDictBase) -> TensorDict:
        step = self._family.step(tensordict["action"].to(self._tasks))
        columns = {key: step[key] for key in self._flags}
        columns |= {"done": step["terminated"] | step["truncated"], "reward": step[self._family.scored_key]}
        outcome = {key: value[:, None] for key, value in columns.items()}
        outcome["observation"] = step["next_observation"].reshape(self._shape)
        return TensorDict(outcome, batch_size=self.batch_size, device=self.device).clone()
