"""A family whose rewards come from a decoder. Shapes: N tasks, P task parameters, Z latent size."""

from collections.abc import Callable

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream


class DecodedFamily(TaskFamily):
    """Moves as `real` does, and lets none of its rewards out. A task is (P + Z,): a real one, and a latent.

    Args:
        decode: From (N, ...) observations, actions and latents to (N,) rewards.
    """

    def __init__(self, real: TaskFamily, decode: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
        super().__init__(real.horizon)
        self._real, self._decode = real, decode
        self.name, self.terminates, self.action_size = real.name, real.terminates, real.action_size
        self.discrete, self.choices = real.discrete, real.choices
        self.observation_size, self.images = real.observation_size, real.images

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        real_tasks, self._latent = tasks.tensor_split([self._real.task_size], dim=1)
        self._observation = self._real.reset(real_tasks, stream)
        return self._observation

    def step(self, action: Tensor) -> TensorDict:
        outcome = self._real.step(action).select(
            "next_observation", "terminated", "truncated", "diverged", strict=False
        )
        outcome["reward"] = self._decode(self._observation, action, self._latent)
        self._observation = outcome["next_observation"]
        return outcome
