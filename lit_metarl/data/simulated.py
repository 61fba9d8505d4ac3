"""What the DataModules without a dataset share: a family's tasks, and environments that keep running."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Belief, Relabeller, Spec
from lit_metarl.core.tasks import near_tasks, task_identities
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.folders import MAX_TASKS
from lit_metarl.data.held_out import note_own_split, without_twins
from lit_metarl.envs.checks import check_family
from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.grid import Grid
from lit_metarl.envs.registry import make_family
from lit_metarl.envs.splits import Portion, split_or_share
from lit_metarl.rollout import Streams, Workers
from lit_metarl.runtime.distributed import gather, gather_rows, own_share
from lit_metarl.runtime.errors import InputError, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import defaults, describe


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


def note_lost_buffer(method: Any) -> None:
    method.lineage.changes.append(f"its buffer was emptied at update {method.updates}")
    rank_zero_warn("Only last.ckpt holds the buffer. It fills anew, so this run will differ from the first.")


class SimulatedDataModule(TaskDataModule):
    """The ranks share the environments. Checkpoints hold all of them, so a run can go on with other devices."""

    protocols: ClassVar[tuple[str, ...]] = ("online",)
    family: TaskFamily
    tasks: Tensor

    def __init__(self, family: TaskFamily | str, tasks: TaskChoice, episodes: int, environments: int | None) -> None:
        """Without a number of environments, there is one per training task."""
        super().__init__()
        self.family = family = make_family(family)
        self.tasks, split = tasks.resolve(family)
        check_family(family, self.tasks[split["train"]])
        self.identities = task_identities(self.tasks)
        self.split = without_twins(family.name, self.identities, near_tasks(self.tasks), split)
        self.episodes, self.task_seed = episodes, tasks.seed
        self.environments = environments or len(self.split["train"])
        prior = family.goal_prior()
        self.spec = Spec(
            family.observation_size,
            family.action_size,
            sparse=family.sparse,
            discrete=family.discrete,
            horizon=family.horizon,
            episodes=episodes,
            task_size=family.task_size,
            task_count=len(self.tasks),
            reward_levels=family.reward_levels,
            goal_prior=None if prior is None else tuple(prior.tolist()),
            view=family.view if isinstance(family, Grid) else None,
        )
        # Without the defaults, so that a family can gain a setting and still resume its runs.
        usual, settings = describe(defaults(type(family))), describe(family.settings)
        unusual = {key: value for key, value in sorted(settings.items()) if key not in usual or value != usual[key]}
        self.fingerprint = f"{self.environments} environments, {episodes} episodes, {type(family).__name__} {unusual}"
        self._running = family.twin()  # Evaluation steps the original.
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.env_steps, self._rollouts, self.diverged = 0, 0, None
        self._state: TensorDict | None = None
        self._loaded: dict[str, Any] | None = None

    def simulators(self) -> list[TaskFamily]:
        return [self.family, self._running]

    def require_continuous(self) -> None:
        if self.family.discrete:
            raise InputError(
                f"Off-policy methods need continuous actions, and {self.family.name} has none. Use an on-policy one."
            )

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

    def _workers(self, method: Any, choices: Tensor, relabeller: Relabeller | None = None) -> Workers:
        """This rank's, from the (environments, any) task indices that each may draw. A loaded state enters here."""
        tasks = self.tasks.to(method.device, method.dtype)
        own = choices[own_share(self.environments)].to(method.device)
        workers = Workers(method, self._running, tasks, own, self.episodes, relabeller)
        loaded, self._loaded = self._loaded or {}, None
        if "workers" in loaded:
            self._unpack(loaded, method, workers)
        return workers

    def _streams(self, workers: Workers, seed: int) -> Streams:
        share, rollout = (own_share(self.environments), self.environments), self._rollouts
        return lambda *name: Stream(seed, "rollout", rollout, *name, device=workers.tasks.device, share=share)

    def _run(
        self, workers: Workers, seed: int, history: TensorDict | None, steps: int
    ) -> tuple[TensorDict, TensorDict, Belief]:
        streams = self._streams(workers, seed)
        state = workers.start(streams) if self._state is None else self._state
        rollout, self._state, belief = workers.run(state, history, steps, streams)
        self._rollouts += 1
        diverged = int(gather(rollout["diverged"].sum(dim=1)).sum()) if "diverged" in rollout else None
        self.count_steps(self.environments * steps, diverged)
        return rollout, self._state, belief

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        return self._loaded or self._pack()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The rest must wait until the method is on its device.
        self._start_afresh()
        self._loaded, self.env_steps, self._rollouts = state, state["env_steps"], state["rollouts"]
        self.diverged = state["diverged"]

    def _pack(self) -> dict[str, Any]:
        state: dict[str, Any] = {"env_steps": self.env_steps, "rollouts": self._rollouts, "diverged": self.diverged}
        if self._state is not None:
            state["workers"] = gather_rows(self._state.copy().update({"family": self._running.state})).to_dict()
        return state

    def _unpack(self, state: dict[str, Any], method: Any, workers: Workers) -> None:
        stored = TensorDict(state["workers"], batch_size=[self.environments])[own_share(self.environments)]
        stored = method.to_own_device(stored)
        simulators = stored.pop("family").to_dict()
        if _layout(workers.start(self._streams(workers, method.seed))) != _layout(stored):
            raise InputError(
                "The checkpoint's unfinished trials do not fit the model's settings. "
                "Keep its mixture_size and mixture_of, or start a new run."
            )
        if self._running.restore(workers.tasks[stored["task"]], simulators):
            self._state = stored
        else:
            self._state = workers.start(self._streams(workers, method.seed))
            method.lineage.changes.append(f"its trials began anew at update {method.updates}")
            warnings.warn(
                f"{self.family.name} does not repeat an episode from its seed and actions, so its state cannot be "
                "saved. The run resumes at an episode boundary, with new trials, and will differ from an unbroken one.",
                stacklevel=1,
            )


def _layout(state: Any) -> dict[Any, torch.Size]:
    return {key: value.shape for key, value in state.items(include_nested=True, leaves_only=True)}
