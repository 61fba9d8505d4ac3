"""What a method asks of its data, and what it hands over for that. `lit_metarl.needs` has the public names.

A DataModule knows its method only as a `LearningAgent`, and through the parts that this value hands over.
Shapes: N environments or tasks, M tasks of a batch, E episodes, T steps, S observation size, Z latent size.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief
from lit_metarl.core.random import Stream


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The base of all statements of needs."""

    #: The class in `lit_metarl.data` that meets them.
    data_module: ClassVar[str]
    #: What it is given in training that an agent could not find out by acting. None of it comes from a test task.
    privileges: ClassVar[tuple[str, ...]] = ()


class LearningAgent(Agent):
    """All that a DataModule knows of the method that it serves."""

    needs: Needs
    #: Names every random stream of the run.
    seed: int

    @abstractmethod
    def note_change(self, change: str) -> None:
        """Record, in words, why these weights are not those of an unbroken run."""

    def known_schema(self) -> dict[str, Any] | None:
        """How the table was read that its weights come from, if they do."""
        return None


Kind = TypeVar("Kind", bound=Needs)


def needs_of(method: LearningAgent, kind: type[Kind]) -> Kind:
    """For a DataModule. A method has refused any other before it is given a batch."""
    assert isinstance(method.needs, kind)
    return method.needs


# From logs


class TrainingLogs(Protocol):
    """The training tasks' logs, by task index. It gives out no task's parameters."""

    def episodes(self, tasks: Tensor, count: int, stream: Stream) -> TensorDict:
        """(M,) -> (M, count, T) whole episodes, padded and masked."""

    def other_tasks(self, tasks: Tensor, stream: Stream) -> Tensor:
        """For each of the (M,) tasks, another."""

    def paid_as(self, tasks: Tensor, rows: TensorDict) -> TensorDict:
        """The (M, T) rows, with the rewards that the (M,) tasks would have paid."""


@dataclass(frozen=True)
class LoggedTrials:
    """Trials that are joined from a task's logged episodes.

    Args:
        episodes: Episodes per trial.
        relabel: Changes the (M, E, T) episodes of the (M,) tasks before an update with the given number. To have
            one is a privilege, since its logs can tell what any training task pays.
    """

    episodes: int
    relabel: Callable[[TrainingLogs, Tensor, TensorDict, int, Stream], TensorDict] | None = None


@dataclass(frozen=True, kw_only=True)
class Logs(Needs):
    """Batches from logs.

    Args:
        extra_batches: How many batches of transitions one update needs besides the first, as `extra`.
        short_contexts_until: Before this update, half of the contexts are only the first steps of an episode.
        trials: Asks for `trials` in place of the `context`. The transitions then come from those trials.
        tasks_drawn_at: From an update's number to that of the update whose tasks its batch has. By default its own.
    """

    data_module = "OfflineDataModule"
    extra_batches: int = 0
    short_contexts_until: float = 0
    trials: LoggedTrials | None = None
    tasks_drawn_at: Callable[[int], int] | None = None


@dataclass(frozen=True, kw_only=True)
class Sequences(Logs):
    """The base of those whose batches have `sequences` of logged steps in their order, padded at the end and masked."""


@dataclass(frozen=True, kw_only=True)
class Histories(Sequences):
    """(M, steps) `sequences`, cut anywhere from the episodes of a learner in the order of its progress.

    Args:
        steps: Their length.
        every: Keeps only one in so many episodes, so that a slow learner's progress shows within that length.
    """

    steps: int
    every: int = 1


@dataclass(frozen=True, kw_only=True)
class LabelledSteps(Sequences):
    """(M, steps) `sequences` with the `optimal_action` for each observation. A test task's have none.

    Args:
        steps: Their length.
    """

    privileges = ("optimal actions",)
    steps: int


@dataclass(frozen=True, kw_only=True)
class Demonstrations(Sequences):
    """(M, episodes, T) `sequences` that are whole episodes, and the (M,) `target_return`.

    That is the same for all: the mean over the training tasks of each one's best logged return.

    Args:
        episodes: How many per task.
    """

    privileges = ("target return",)
    episodes: int


class Labeller(Protocol):
    """Pays for steps in place of the environment."""

    @property
    def latent_size(self) -> int: ...

    def as_labelled(self, rows: TensorDict) -> TensorDict:
        """Logged rows, with the one `reward` that may be read."""

    def infer_latent(self, logs: TensorDict, stream: Stream) -> Tensor:
        """(N, any) logged rows -> (N, Z) to label those tasks' episodes with."""

    def label(self, observation: Tensor, action: Tensor, latent: Tensor) -> Tensor:
        """(..., any) each -> (...) rewards."""


@dataclass(frozen=True, kw_only=True)
class SelfLabelling(Logs):
    """Batches from logs, which the method's own episodes join later.

    Args:
        labeller: Gives those episodes their rewards.
        offline_updates: The update at which it begins to collect.
    """

    data_module = "SelfLabellingDataModule"
    labeller: Labeller
    offline_updates: int


# From fresh rollouts


class Relabeller(Protocol):
    """Replaces rewards while they are collected, from a belief of its own that lasts for a trial."""

    def prior(self, count: int) -> Belief: ...

    def condition(self, context: TensorDict) -> Belief: ...

    def observe(self, belief: Belief, transition: TensorDict) -> Belief: ...

    def imagine(self, stream: Stream) -> TensorDict:
        """A task for each of this rank's N environments. One that begins a trial keeps its task to the end."""

    def relabel(self, belief: Belief, tasks: TensorDict, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        """The `reward` of each (N,) transition, and whether it is `imagined`."""


@dataclass(frozen=True)
class FinishedTrials:
    """Earlier trials that come with each rollout, as its `replayed`.

    Args:
        batches: How many batches of them.
        trials: Trials per batch, over all devices together.
        with_tasks: Whether they have their true `task` index and `task_parameters`, which is a privilege.
        window: Asks for only so many consecutive steps of each, which have their `step`, `episode` and `trial_over`.
    """

    batches: int
    trials: int
    with_tasks: bool = False
    window: int | None = None


@dataclass(frozen=True, kw_only=True)
class Rollouts(Needs):
    """Steps that the method has just taken.

    Args:
        replay: Also asks for earlier trials, as a VAE does.
        relabeller: From the number of environments over all devices, to what replaces their rewards.
        with_trials: False leaves `Experience.trials` empty. A batch then has one shape, even where episodes end early.
    """

    data_module = "OnPolicyDataModule"
    replay: FinishedTrials | None = None
    relabeller: Callable[[int], Relabeller] | None = None
    with_trials: bool = True


class Experience:
    """One on-policy batch, of this rank's N environments. Lightning leaves a plain object as it is.

    Args:
        rollout: The (N, R) new steps. Each lies at its `position` in its environment's `trial`.
        following: The (N,) `observation`, `latent`, `step` and `episode` that the next rollout starts from.
        trials: The (N, K, T) trials that the rollout touches, each from its first step, padded and masked.
        replayed: (batches, B, T) finished trials: this rank's share of what `FinishedTrials` asks for.
    """

    def __init__(
        self, rollout: TensorDict, following: TensorDict, trials: TensorDict, replayed: TensorDict | None
    ) -> None:
        self.rollout, self.following, self.trials, self.replayed = rollout, following, trials, replayed

    def __len__(self) -> int:
        return len(self.rollout)


@dataclass(frozen=True, kw_only=True)
class Adaptations(Needs):
    """Episodes before and after each step of adaptation. A batch has them as (M, steps + 1, E, T) `episodes`.

    Args:
        steps: How many times it adapts.
        episodes: E, per task before each step and after the last.
        adapted: From the number of tasks and the (M, E, T) episodes of each stage so far, to the agent for the next.
            That acts in M × E environments, where those of one task are side by side.
    """

    data_module = "AdaptationDataModule"
    steps: int
    episodes: int
    adapted: Callable[[int, list[TensorDict]], Agent]


# From a replay buffer


@dataclass(frozen=True, kw_only=True)
class Replay(Needs):
    """Transitions from all that the method has collected in each task."""

    data_module = "OffPolicyDataModule"


@dataclass(frozen=True, kw_only=True)
class ContextReplay(Needs):
    """Replayed transitions, and a context from each task's latest episodes.

    Args:
        ordered: Whether a context's rows are consecutive, as a recurrent encoder needs them.
    """

    data_module = "ContextReplayDataModule"
    ordered: bool = False


class WorldModel(Protocol):
    """Long work calls `check_signals` now and then, on every rank, and changes nothing before its last call."""

    def fit_model(self, real: TensorDict, stream: Stream, check_signals: Callable[[], None]) -> dict[str, float]:
        """Learn from all (any,) real rows, and give what is to be logged."""

    def imagine(
        self,
        starts: Tensor,
        length: int,
        ends: Callable[[Tensor], Tensor],
        stream: Stream,
        check_signals: Callable[[], None],
    ) -> TensorDict:
        """The (any,) rows of rollouts from (N, S) observations. `ends` tells which observations are terminal."""


@dataclass(frozen=True, kw_only=True)
class ModelReplay(Replay):
    """Real transitions, mixed with those that a model imagines.

    Args:
        model: Is fitted and rolled out as the DataModule's schedule says.
    """

    data_module = "ModelBasedDataModule"
    model: WorldModel
