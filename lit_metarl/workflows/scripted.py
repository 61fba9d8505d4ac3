"""The scripted behaviour policy."""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Belief, Memoryless
from lit_metarl.envs.family import TaskFamily
from lit_metarl.runtime.random import Stream


class NoisyOracle(Memoryless):
    """An oracle: it is told the (N, P) tasks, and follows the family's controller with noise.

    Args:
        noise: Standard deviation of the Gaussian noise on each action, before clipping.
        random_share: Chance that a step takes a uniformly random action instead.
    """

    def __init__(self, family: TaskFamily, tasks: Tensor, noise: float, random_share: float) -> None:
        self._family, self._tasks, self._noise, self._random_share = family, tasks, noise, random_share

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        action = self._family.oracle_action(self._tasks, observation)
        if not greedy:
            noisy = (action + self._noise * stream.normal(action)).clamp(-1, 1)
            at_random = stream.uniform(action[:, :1]) < self._random_share
            action = torch.where(at_random, 2 * stream.uniform(action) - 1, noisy)
        return TensorDict({"action": action}, batch_size=[len(action)])
