"""The rules by which general settings follow from a problem. In a method's file, `$discount` is `Rules.discount`.

They read only what a problem is, and never how fast the machine is, so that a command gives the same run everywhere.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lit_metarl.core.errors import require_choice

#: How many tasks are drawn, where a family can give any number.
TASKS_WANTED = 500


@dataclass(frozen=True)
class Problem:
    """What the rules read. The defaults stand in while no family or logs have been given."""

    horizon: int = 20
    #: The entries of an observation that lie in no image, and those of an action.
    observation_size: int = 2
    action_size: int = 2
    discrete: bool = False
    images: bool = False
    #: How many there are, or None if the family can draw any number.
    tasks: int | None = None
    #: Whether its benchmark has only one episode per trial, as a bandit does.
    one_episode: bool = False
    #: In logs, the steps of the longest history.
    history: float = math.inf

    def __str__(self) -> str:
        observed = f"{self.observation_size} observed numbers" + " and images" * self.images
        acted = f"{self.action_size} options" if self.discrete else f"{self.action_size} continuous action entries"
        return f"episodes of up to {self.horizon} steps, {observed} and {acted}"


def _within(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(_within(2 ** round(math.log2(value)), least, most))


@dataclass(frozen=True)
class Rules:
    """Each public property is a rule.

    Args:
        budget: The method's run length on a small problem: in environment steps if it learns from rollouts, or else
            in updates.
        given: The user's own settings, by dotted key. Rules that build on one of those take the user's value.
    """

    problem: Problem
    budget: float
    given: Mapping[str, Any] = field(default_factory=dict)

    def value(self, name: str) -> Any:
        rules = [key for key, value in vars(Rules).items() if isinstance(value, property) and key[0] != "_"]
        require_choice("A rule", name, rules)
        return getattr(self, name)

    def _given(self, key: str, otherwise: float) -> int:
        value = self.given.get(key)  # The parser refuses anything else.
        return int(value if isinstance(value, int | float) and 1 <= value < 2**40 else max(otherwise, 1))

    # Sizes

    @property
    def width(self) -> int:
        """64 units, and more where there are over 20 entries to read or write."""
        return _power_of_two(14 * math.sqrt(self.problem.observation_size + self.problem.action_size), 64, 256)

    @property
    def widths(self) -> list[int]:
        return [self.width] * 2

    @property
    def embedding(self) -> int:
        return self.width // 2

    # Tasks

    @property
    def task_count(self) -> int | None:
        return TASKS_WANTED if self.problem.tasks is None else None

    @property
    def _tasks(self) -> int:
        return self._given("data.task_count", self.problem.tasks or TASKS_WANTED)

    @property
    def repeats(self) -> int:
        """About 50 trials in the validation tasks, which are a tenth of all."""
        return int(_within(math.ceil(500 / self._tasks), 1, 10))

    # Learning from rollouts

    @property
    def episodes(self) -> int:
        """A single task has nothing to carry from one episode to the next."""
        return self._given("data.episodes", 1 if self.problem.tasks == 1 or self.problem.one_episode else 2)

    @property
    def _episode(self) -> int:
        return min(self._given("data.episode_steps", self.problem.horizon), self.problem.horizon)

    @property
    def _trial(self) -> int:
        return self._given("data.rollout_steps", self.episodes * self._episode)

    @property
    def environments(self) -> int:
        """About 6,000 steps per rollout."""
        return self._given("data.environments", _power_of_two(6000 / self._trial, 32, 128))

    @property
    def rollouts(self) -> int:
        return self._given("trainer.max_steps", round(self.budget / (self.environments * self._trial)))

    @property
    def imagining(self) -> int:
        """A quarter of LDM's environments."""
        return math.ceil(self.environments / 4)

    @property
    def trial_discount(self) -> float:
        """It looks ahead by half an episode, so that what one finds out still pays in the next."""
        return round(1 - 1 / _within(0.5 * self._episode, 10, 40), 3)

    @property
    def rollouts_between_scores(self) -> int:
        return math.ceil(self.rollouts / 10)

    # Learning from replayed trials

    @property
    def replay_environments(self) -> int:
        """About 1,300 steps per rollout."""
        return self._given("data.environments", _power_of_two(1300 / self._trial, 8, 64))

    @property
    def replayed_trials(self) -> int:
        """About 2,000 steps per batch."""
        return _power_of_two(2000 / self._trial, 8, 64)

    @property
    def learned_steps(self) -> int:
        """Of those, the heads learn from 512."""
        return 512 // self.replayed_trials

    @property
    def trial_discounts(self) -> list[float]:
        """The short one predicts the reward. A continuous action's small effect would drown in a long return."""
        continuous = round(1 - 1 / _within(self.problem.horizon / 6, 5, 20), 3)
        return [0.1, max(self.discount, 0.9) if self.problem.discrete else continuous]

    @property
    def half_of_updates(self) -> int:
        return math.ceil(self.updates / 2)

    # Adapting by gradient

    @property
    def adapting_episodes(self) -> int:
        """About 1,000 steps for each gradient."""
        return self._given("model.adapting_episodes", _within(1000 / self.problem.horizon, 5, 20))

    @property
    def meta_updates(self) -> int:
        steps = 2 * self._given("data.tasks_per_batch", 16) * self.adapting_episodes * self.problem.horizon
        return self._given("trainer.max_steps", round(self.budget / steps))

    @property
    def meta_updates_between_scores(self) -> int:
        return math.ceil(self.meta_updates / 5)

    # Learning in context

    @property
    def history_steps(self) -> int:
        """Four episodes, or fewer where those are long, but never fewer than two."""
        horizon = self.problem.horizon
        return self._given("model.context_steps", _within(min(128, self.problem.history), 2 * horizon, 4 * horizon))

    @property
    def labelled_steps(self) -> int:
        """Up to four episodes, and no more than it can be trained on."""
        return int(_within(min(4 * self.problem.horizon, self.problem.history), 2, 128))

    @property
    def episodes_in_context(self) -> int:
        return 1 if self.problem.one_episode else 10

    @property
    def sequences(self) -> int:
        """About 2,000 steps per batch."""
        return _power_of_two(2000 / self.history_steps, 4, 64)

    @property
    def latest_steps(self) -> int:
        return min(self.problem.horizon, 20)

    # Learning from replay or logs

    @property
    def updates(self) -> int:
        return self._given("trainer.max_steps", self.budget)

    @property
    def early_updates(self) -> int:
        """Two fifths of the run train the encoder, and the rest the policy."""
        return max(2 * self.updates // 5, 1)

    @property
    def late_updates(self) -> int:
        return max(self.updates - self.early_updates, 1)

    @property
    def updates_between_scores(self) -> int:
        return math.ceil(self.updates / 5)

    @property
    def discount(self) -> float:
        """Given the task, a policy needs to look ahead by only a part of an episode."""
        return round(1 - 1 / _within(self.problem.horizon / 4, 5, 25), 3)

    @property
    def context(self) -> int:
        """The rows of about two episodes."""
        return int(_within(2 * self.problem.horizon, 32, 64))

    @property
    def short_context(self) -> int:
        """No more rows than PEARL has when its second episode begins."""
        return min(self.problem.horizon, 32)

    @property
    def replayed_tasks(self) -> int | None:
        """Fewer than for rollouts, since each has a buffer that must be kept fresh."""
        return self.task_count and 200

    @property
    def tasks_per_round(self) -> int:
        """About 6,000 steps per round."""
        return int(_within(6000 / (3 * self.problem.horizon), 8, 70))
