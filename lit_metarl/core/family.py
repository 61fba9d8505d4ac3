"""What a task family is. Shapes: N tasks, P task parameters, S observation size, A action size, T steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.choices import Choices
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.core.spaces import Images, Outline, observation_shape, only_bytes
from lit_metarl.core.tasks import Portion, TaskList

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A family's settings that may change within a run. Where `detect_images` makes a difference, the spaces differ.
WITHOUT_EFFECT = ("detect_images", "workers", "worker_timeout")


class Scoring(NamedTuple):
    """A benchmark's trial. The agent samples its actions while it adapts, and each scored episode begins from there."""

    adapting: int
    scored: int


class TaskFamily(Configurable, ABC):
    """A batch of environments that differ only in their task, a plain vector that is never observed.

    A subclass sets `name`, the three sizes and `task_lists`, and writes `reset` and `step`. Actions lie in
    [-1, 1], or are one-hot. The batch lives on the device of the tasks that `reset` is given.

    Args:
        horizon: Steps per episode.
    """

    name: str
    observation_size: int
    action_size: int
    task_size: int
    #: Lists by name, each a function from a count to (count, P), or to a fixed list. The first is the default.
    task_lists: Mapping[str, TaskList]
    #: For lists whose authors fix the test tasks: how many, at the end. With 0 they score the training tasks.
    held_out: Mapping[str, int] = MappingProxyType({})
    #: The images among an observation's entries. If it has nothing but images of bytes, it is given as uint8.
    images: Images = ()
    #: Whether an episode can end before the time limit.
    terminates = False
    #: Whether the family is scored by `sparse_reward`, with the dense `reward` left to guide critics.
    sparse = False
    #: Whether `step` gives `success`.
    has_success = False
    #: Whether an action is a one-hot choice among `action_size`, or several such side by side.
    discrete = False
    #: If a discrete action is several choices: the number of options in each. They add up to `action_size`.
    choices: Choices | None = None
    #: The lower and the higher reward, if there are only two.
    reward_levels: tuple[float, float] | None = None
    #: Whether random actions are enough to tell tasks apart, so that a family which ignores its task is refused.
    check_tasks = True
    #: The names of the entries of `info`, (N, any), if `step` gives that.
    info_names: tuple[str, ...] = ()
    #: The lowest and the highest action of a wrapped environment, if they are not -1 and 1.
    own_action_bounds: list[list[float]] | None = None
    #: The outlines of a wrapped environment's `observation` and `action` spaces.
    own_spaces: dict[str, Any] | None = None
    #: Whether `step` is made of torch's operations alone, so that it can be recorded.
    in_torch = False
    #: Whether `step` shares its work among as many threads as torch has.
    threaded = False
    #: How many tasks an online method gets by default.
    task_count = 200
    #: How its authors score a trial, if not by the last of as many episodes as the method chooses.
    scoring: Scoring | None = None
    #: How long a step lasts. Videos play at that pace.
    step_seconds = 0.125
    #: All that `step` depends on, as (N, ...) tensors that are replaced and never written to.
    state: dict[str, Tensor]

    def __init__(self, horizon: int) -> None:
        super().__init__()
        require_range(1, horizon=horizon)
        self.horizon = horizon

    @property
    def scored_key(self) -> str:
        return "sparse_reward" if self.sparse else "reward"

    @property
    def action_choices(self) -> Choices:
        return tuple(self.choices or [self.action_size]) if self.discrete else ()

    @property
    def observes_bytes(self) -> bool:
        return only_bytes(self.images, self.observation_size)

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return observation_shape(self.images, self.observation_size)

    @property
    def observation_outline(self) -> Outline:
        """The space that its flat observations stand for."""
        if self.own_spaces is not None:
            return self.own_spaces["observation"]
        return {"shape": list(self.observation_shape), "type": "uint8" if self.observes_bytes else "float32"}

    @property
    def has_controller(self) -> bool:
        return type(self).oracle_action is not TaskFamily.oracle_action

    def twin(self) -> Self:
        """Another batch with the same settings, which shares no simulator with this one."""
        return self.builder()()

    def builder(self) -> Callable[[], Self]:
        """What makes a twin, also in another process."""
        return partial(type(self), **self.settings)

    def vet(self, tasks: Tensor) -> None:
        """Refuse what only this kind of family can get wrong, by trying it in (any, P) different tasks."""

    def task_list(self, name: str | None = None, count: int | None = None, *, exactly: bool = False) -> Tensor:
        """(count, P): the tasks that a list gives the indices 0 to count - 1.

        A fixed list ignores another `count`, or with `exactly` refuses it.
        """
        name = name or next(iter(self.task_lists))
        require_choice(f"task_list for {self.name}", name, self.task_lists)
        tasks = self.as_tasks(self.task_lists[name](count or self.task_count))
        if exactly and count not in (None, len(tasks)):
            raise InputError(f"task_count is {count}, but {self.name} has {len(tasks)} tasks. Set it to that.")
        return tasks

    def as_tasks(self, parameters: Any) -> Tensor:
        """(N, P) in float64, from a list of tasks. A task of one parameter may be a bare number."""
        rows = [np.ravel(task.tolist() if isinstance(task, Tensor) else task) for task in parameters]
        for index, row in enumerate(rows):
            if len(row) != self.task_size or row.dtype.kind not in "fiub" or not np.isfinite(row).all():
                raise InputError(
                    f"{self.name}: task {index} is {row}. Give {self.task_size} finite number(s) for each."
                )
        return torch.tensor(np.array(rows, dtype=np.float64))

    def task_names(self, tasks: Tensor) -> list[str] | None:
        """What scores and reports call the (all, P) tasks of a list."""
        return None

    def scored_episodes(self, episodes: int) -> int:
        """How many of a trial's episodes, at its end, give its score."""
        return max(min(self.scoring.scored, episodes - 1), 1) if self.scoring else 1

    def standard_split(self, task_list: str | None, count: int) -> dict[str, Portion | str]:
        """The validation and test tasks of a list of that length. Training takes the rest."""
        held_out = 0 if count == 1 else self.held_out.get(task_list or "")
        if held_out is None:
            return {"val": 0.1, "test": 0.2}
        return {"val": 0.1 if count - held_out >= 10 else 0, "test": list(range(count - held_out, count)) or "train"}

    @abstractmethod
    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        """Start an episode in each of the (N, P) tasks, and return the (N, S) observations."""

    @abstractmethod
    def step(self, action: Tensor) -> TensorDict:
        """(N, A) -> `next_observation` (N, S) and `reward`, `terminated`, `truncated` (N,).

        A family may add `sparse_reward` and `success` (N,), and a grid the `cell` that the step ended on.
        A simulator adds `diverged`: such a step is void, and truncates its episode. Once an episode has
        ended, further steps may give anything.
        """

    def restart(self, tasks: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        """Like `reset`, but only where the (N,) `mask` is true. The other observations mean nothing."""
        running = TensorDict(self.state, batch_size=[len(mask)])
        observation = self.reset(tasks, stream)
        self.state = TensorDict(self.state, batch_size=[len(mask)]).where(mask, running).to_dict()
        return observation

    def restore(self, tasks: Tensor, state: dict[str, Tensor]) -> bool:
        """Go on from an earlier `state` of these (N, P) tasks, and say whether that was possible."""
        self.reset(tasks, Stream(0, "restore", device=tasks.device))
        self.state = state
        return True

    def place(self, tasks: Tensor, observation: Tensor) -> Tensor | None:
        """Go to the states behind (N, S) observations, to replay logs. Says for which, as (N,), that is possible."""
        return None

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> Tensor | None:
        """(N, T): what the (N, P) tasks pay for logged steps, if tasks differ in nothing else and a step tells it."""
        return None

    def tasks_beyond(self, trained: Tensor) -> Tensor | None:
        """(any, P) tasks outside the distribution that the (N, P) training tasks come from, if there are such."""
        return None

    def ends(self, observation: Tensor) -> Tensor | None:
        """Whether a step that leads to each (N, S) observation terminates, as (N,), if that can be told."""
        return None if self.terminates else torch.zeros_like(observation[:, 0], dtype=torch.bool)

    def measures(self, tasks: Tensor, episodes: TensorDict) -> dict[str, Tensor]:
        """What shows the behaviour in (N, T) masked episodes, as (N,) per name. It is logged beside the return."""
        return {}

    def sparse_reward(self, reward: Tensor) -> Tensor:
        """The sparse reward that goes with a dense one."""
        raise NotImplementedError(f"{self.name} has no sparse reward")

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor | None:
        """(N,): the best return from the (N, S) starts for an agent that is told its task, if known."""
        return None

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        """(N, A): what a scripted controller does that is told its task."""
        raise NotImplementedError(f"{self.name} has no scripted controller")

    def blind_return(self) -> float | None:
        """The best mean return over all its tasks for an agent that never sees a reward, if known."""
        return None

    def cell_observations(self) -> Tensor | None:
        """(C, S): what is observed in each cell of a grid."""
        return None

    def goal_prior(self) -> Tensor | None:
        """(C,): the chance that each cell is the goal. Times every step's `likelihood`, it is the exact posterior."""
        return None

    def likelihood(self, transition: TensorDict) -> Tensor:
        """(N,) -> (N, C): the chance of each step's reward, were the goal in each cell."""
        raise NotImplementedError(f"{self.name} has no exact posterior")

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor | None:
        """(N, T): how far each logged step is from what its task would give, if that can be told."""
        return None

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        """Draw one episode of each task: `episodes` is (N, T) and `colours` (N, 4)."""
        for rewards, mask, colour in zip(episodes["reward"], episodes["mask"], colours, strict=True):
            axes.plot(rewards[mask], color=colour)
        axes.set(xlabel="step", ylabel="reward")

    def render(self) -> np.ndarray | None:
        """(height, width, 3) bytes: the first environment as it is now. Without that, videos use `draw`."""
        return None

    def close(self) -> None:
        """Free what simulating and rendering have taken. Any later use takes it anew."""
