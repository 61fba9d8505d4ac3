"""What the DataModules without a dataset share: a family's tasks, and environments that keep running."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec, Unit
from lit_metarl.core.distributed import gather
from lit_metarl.core.errors import require_range
from lit_metarl.core.family import WITHOUT_EFFECT, TaskFamily
from lit_metarl.core.needs import LearningAgent, Relabeller
from lit_metarl.core.settings import defaults, describe
from lit_metarl.core.tasks import Portion, near_tasks, task_identities
from lit_metarl.core.workers import Workers
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.collectors.steps import StepCollector
from lit_metarl.data.collectors.units import measure_units
from lit_metarl.data.datasets.files.folders import MAX_TASKS
from lit_metarl.data.datasets.scaling import UNITS, check_units
from lit_metarl.data.held_out import note_own_split, without_twins
from lit_metarl.envs.checks import check_family
from lit_metarl.envs.families.board import Board
from lit_metarl.envs.registry import make_family
from lit_metarl.envs.splits import split_or_share


@dataclass(frozen=True)
class TaskChoice:
    """Which of a family's tasks a run has, and how they are split. What is None follows the family."""

    task_list: str | None
    count: int | None
    train: Portion | None
    val: Portion | None
    test: Portion | str | None
    shuffle: bool
    seed: int

    def resolve(self, family: TaskFamily) -> tuple[Tensor, dict[str, list[int]]]:
        require_range(1, MAX_TASKS, task_count=self.count)
        require_range(0, 2**32 - 1, task_seed=self.seed)
        task_list = self.task_list or next(iter(family.task_lists))
        tasks = family.task_list(task_list, self.count, exactly=True)
        standard: dict[str, Any] = family.standard_split(task_list, len(tasks))
        val, test = standard["val"], standard["test"] if self.test is None else self.test
        if self.val is not None or (self.train is not None and test == "train"):
            val = self.val or 0  # Other tasks than its own must not choose an expert's checkpoint.
        split = split_or_share(len(tasks), train=self.train, val=val, test=test, shuffle=self.shuffle, seed=self.seed)
        note_own_split(family, task_list, len(tasks), split)
        return tasks, split


def note_lost_buffer(method: LearningAgent) -> None:
    method.note_change("its buffer was emptied")
    rank_zero_warn("Only last.ckpt holds the buffer. It fills anew, so this run will differ from the first.")


def _wanted_units(family: TaskFamily, given: Sequence[Unit] | None) -> Sequence[str]:
    """The numbers of our own families are near 1 already, and their configs are tuned to them."""
    if given is None:
        return () if type(family).__module__.startswith("lit_metarl.envs.families.") else UNITS
    check_units(given)
    return given


class SimulatedDataModule(TaskDataModule):
    """Has a family's tasks and a `StepCollector`. A subclass adds a buffer, and says when to collect."""

    protocols: ClassVar[tuple[str, ...]] = ("online",)
    family: TaskFamily
    tasks: Tensor

    def __init__(
        self,
        family: TaskFamily | str,
        tasks: TaskChoice,
        episodes: int,
        environments: int | None,
        standardise: Sequence[Unit] | None,
        episode_steps: int | None = None,
    ) -> None:
        """Without a number of environments, there is one per training task."""
        super().__init__()
        self.family = family = make_family(family)
        self.tasks, split = tasks.resolve(family)
        check_family(family, self.tasks[split["train"]])
        self.identities = task_identities(self.tasks)
        self.split = without_twins(family.name, self.identities, near_tasks(self.tasks), split)
        self.episodes, self.task_seed = episodes, tasks.seed
        self.environments = environments or len(self.split["train"])
        self._running = family.twin()  # Evaluation steps the original.
        self._running.horizon = horizon = min(episode_steps or family.horizon, family.horizon)
        prior = family.goal_prior()
        self.spec = Spec(
            family.observation_size,
            family.action_size,
            sparse=family.sparse,
            discrete=family.discrete,
            choices=family.choices and tuple(family.choices),
            horizon=horizon,
            episodes=episodes,
            task_size=family.task_size,
            task_count=len(self.tasks),
            reward_levels=family.reward_levels,
            goal_prior=None if prior is None else tuple(prior.tolist()),
            view=family.view if isinstance(family, Board) else None,
            images=tuple(family.images),
            **measure_units(family, self.tasks[self.split["train"]], _wanted_units(family, standardise)),
        )
        # Without the defaults, so that a family can gain a setting and still resume its runs.
        usual, settings = describe(defaults(type(family))), describe(family.settings)
        settings = {key: value for key, value in settings.items() if key not in WITHOUT_EFFECT}
        unusual = {key: value for key, value in sorted(settings.items()) if key not in usual or value != usual[key]}
        self.fingerprint = f"{self.environments} environments, {episodes} episodes, {type(family).__name__} {unusual}"
        self.fingerprint += f", cut to {horizon} steps" * (horizon < family.horizon)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.env_steps, self.diverged = 0, None
        self._collector = StepCollector(self._running, self.tasks, self.episodes, self.environments)
        self._loaded: dict[str, Any] | None = None

    def simulators(self) -> list[TaskFamily]:
        return [self.family, self._running]

    def shared_counts(self) -> dict[str, int]:
        """The settings that the ranks must share equally."""
        return {"environments": self.environments}

    def setup(self, stage: str | None = None) -> None:
        self.check_stage(stage, **self.shared_counts())
        if stage == "fit" and self.trainer is not None and self.trainer.global_step == 0:
            self._start_afresh()

    def changed(self) -> str:
        return "its family, episodes or number of environments were others. Keep those"

    def held_out_batch(self, split: str) -> TensorDict:
        """Nothing, since these methods are judged by their rollouts alone."""
        return TensorDict()

    # Collecting

    def _workers(self, method: LearningAgent, choices: Tensor, relabeller: Relabeller | None = None) -> Workers:
        """A loaded state enters here, once the method is on its device."""
        workers = self._collector.workers(method, choices, relabeller)
        loaded, self._loaded = self._loaded or {}, None
        if "workers" in loaded:
            self._unpack(loaded, method, workers)
        return workers

    def _run(self, workers: Workers, seed: int, history: TensorDict | None, steps: int) -> tuple[TensorDict, Belief]:
        rollout, belief = self._collector.run(workers, seed, history, steps)
        diverged = int(gather(rollout["diverged"].sum(dim=1)).sum()) if "diverged" in rollout else None
        self.count_steps(self.environments * steps, diverged)
        return rollout, belief

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return self._loaded or self._pack()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start_afresh()
        self._loaded, self.env_steps, self.diverged = state, state["env_steps"], state["diverged"]

    def _pack(self) -> dict[str, Any]:
        return {"env_steps": self.env_steps, "diverged": self.diverged} | self._collector.state_dict()

    def _unpack(self, state: dict[str, Any], method: LearningAgent, workers: Workers) -> None:
        self._collector.load_state_dict(state, method, workers)
