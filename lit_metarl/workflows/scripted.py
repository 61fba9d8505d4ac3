"""Scripted policies: the behaviour of `collect`, and a task-blind reference."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Memoryless
from lit_metarl.core.choices import best_action
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return, random_actions, run_episode

_MOST_GUESSES = 50
_LEAST_STARTS = 200
#: The greatest chance per step that a `Wanderer` changes its aim.
_MOST_RESTLESS = 0.3
#: Bounds the memory that episodes of images take.
_NUMBERS_AT_ONCE = 2**26


class NoisyOracle(Memoryless):
    """An oracle: it is told the (N, P) tasks, and follows the family's controller with noise.

    Args:
        noise: Standard deviation of the Gaussian noise on each action, before it is clipped or made one-hot again.
        random_share: Chance that a step takes a uniformly random action instead.
    """

    def __init__(self, family: TaskFamily, tasks: Tensor, noise: float, random_share: float) -> None:
        self._family, self._tasks, self._noise, self._random_share = family, tasks, noise, random_share

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        action = self._family.oracle_action(self._tasks, observation)
        if not greedy:
            noisy, choices = action + self._noise * stream.normal(action), self._family.action_choices
            noisy = best_action(noisy, choices) if choices else noisy.clamp(-1, 1)
            at_random = stream.uniform(action[:, :1]) < self._random_share
            action = torch.where(at_random, random_actions(self._family, action, stream), noisy)
        return TensorDict({"action": action}, batch_size=[len(action)])


class Wanderer(Memoryless):
    """Knows nothing of its task. It follows the controller towards a made-up one, and now and then makes up another.

    Each episode mixes in random actions at a rate of its own. Such logs cover the states, and only their outcomes show
    the task, as DPT needs.

    Args:
        tasks: (any, P). Made-up tasks are uniform within the range of each parameter.
        margin: Widens that range on both sides, by this share of it. Logs that end where the outermost task lies
            never show a learner that nothing pays beyond.
    """

    def __init__(self, family: TaskFamily, tasks: Tensor, margin: float) -> None:
        low, high = tasks.aminmax(dim=0)
        self._family, self._low, self._high = family, low.lerp(high, -margin), high.lerp(low, -margin)

    def _made_up(self, count: int, stream: Stream) -> Tensor:
        return self._low.lerp(self._high, stream.uniform(self._low.expand(count, -1)))

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        self._aim = self._made_up(len(mask), stream)
        # Squared, so that many episodes hold a steady course, as those of an agent that has found something do.
        rates = stream.uniform(self._low.new_empty(len(mask), 2)).square()
        self._random_share, self._restlessness = rates.split(1, dim=1)
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        luck = stream.uniform(self._low.new_empty(len(observation), 2))
        self._aim = self._made_up(len(luck), stream).where(luck[:, :1] < _MOST_RESTLESS * self._restlessness, self._aim)
        action = self._family.oracle_action(self._aim, observation)
        action = random_actions(self._family, action, stream).where(luck[:, 1:] < self._random_share, action)
        return TensorDict({"action": action}, batch_size=[len(action)])


def best_blind_return(family: TaskFamily, tasks: Tensor) -> float | None:
    """The mean return in the (K, P) tasks of the best controller that always takes the task for the same one.

    It tries their mean, and up to 50 of them. A family that knows its own bound gives that, and one without a
    controller None.
    """
    if (known := family.blind_return()) is not None:
        return known
    if not family.has_controller:
        return None
    guesses = torch.cat([tasks.mean(dim=0, keepdim=True), tasks[:: -(-len(tasks) // _MOST_GUESSES)]])
    tasks = tasks.repeat(-(-_LEAST_STARTS // len(tasks)), 1)
    at_once = max(_NUMBERS_AT_ONCE // (len(tasks) * family.horizon * family.observation_size), 1)

    def best_among(guesses: Tensor) -> float:
        rows = torch.arange(len(tasks)).repeat(len(guesses))
        agent = NoisyOracle(family, guesses.repeat_interleave(len(tasks), dim=0), noise=0, random_share=0)
        # Every guess meets the same starts.
        draws: dict[str, Any] = {"stream": Stream(0), "starts": Stream(0, "blind", share=(rows, len(tasks)))}
        episodes, _ = run_episode(agent, agent.prior(len(rows)), family, tasks[rows], greedy=True, **draws)
        return float(episode_return(episodes).view(len(guesses), -1).mean(dim=1).max())

    return max(map(best_among, guesses.split(at_once)))
