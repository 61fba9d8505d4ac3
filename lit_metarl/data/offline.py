"""The DataModule for offline methods: batches from logs."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Spec
from lit_metarl.core.limits import check_steps
from lit_metarl.core.tasks import near_tasks, task_identities
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.cache import Table, default_cache_dir, open_table
from lit_metarl.data.datasets.doubts import Known, doubts, known_about
from lit_metarl.data.datasets.survey import combined
from lit_metarl.data.folders import MAX_TASKS, Actions, Selection
from lit_metarl.data.formats import open_logs
from lit_metarl.data.held_out import copied_logs, note_own_split, without_twins
from lit_metarl.data.loaders import Updates
from lit_metarl.data.log_checks import check_against_family, check_shifting
from lit_metarl.data.logged_trials import check_trials, joined, rows_of, sample_trials
from lit_metarl.data.manifest import read_manifest, read_observation_scale
from lit_metarl.data.sampler import Sampler
from lit_metarl.data.tasks import (
    check_action_units,
    check_shape,
    folder_tasks,
    manifest_family,
)
from lit_metarl.data.transfer import Prefetched, sent, table_fits
from lit_metarl.data.units import ActionBounds, standard_units
from lit_metarl.envs.checks import check_family
from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.registry import make_family
from lit_metarl.envs.splits import split_or_share
from lit_metarl.runtime.distributed import gather_objects, own_share
from lit_metarl.runtime.errors import InputError, require_choice, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import describe

_MOST_HELD_OUT_TASKS = 100
#: Where a method wants short contexts: the share of a batch's that are.
_SHORT_CONTEXTS = 0.5


class OfflineDataModule(TaskDataModule):
    """Streams batches from logs, through a memory-mapped cache.

    A batch has M slots, each holding one task's index (`task`), a `context` of (M, context_size)
    transitions, and (M, rows_per_task) further `transitions` drawn independently of it. A method that asks
    for `extra_batches` also gets `extra`, of (M, extra_batches, rows_per_task). One that asks for
    `logged_trials` gets `trials` in place of the context, and its transitions from those. An oracle also
    gets the (M, P) `task_parameters`.

    Args:
        data_dir: The folder that holds goal_idx0, goal_idx1, ..., or the tasks of another format that we read.
        family: The simulator to score in, by name or class. By default the manifest's, if there is one.
            Naming the manifest's family keeps its settings, such as the horizon.
        task_list: Whose list of tasks the folders follow, such as focal. Needed without a manifest.
        task_count: The length of that list. A manifest's own count takes its place.
        task_parameters: The task of folder 0, folder 1, ... They take the place of a list's and a manifest's.
        train_tasks: A count, a fraction or a list of task indices. By default all that are left.
        val_tasks: Likewise. They choose the best checkpoint.
        test_tasks: Likewise. They steer nothing. `standard` takes the list's own, if it has any, and `train`
            scores the training tasks.
        shuffle_tasks: Draw counts and fractions at random. Otherwise the last tasks are the test tasks.
        task_seed: Seeds the split and all evaluation draws. It is apart from the training seed.
        steps: Behaviour checkpoints to read: 4800, [2200, 4800], 2200..4800, last or all.
        files_per_task: Of each checkpoint, read the files numbered below this.
        test_steps: Replaces `steps` for the test tasks.
        test_files_per_task: Replaces `files_per_task` for the test tasks.
        actions: Read the files of sampled actions, of mean actions, or both.
        episode_limit: The collector's time limit. Where the files do not say, only shorter episodes end in a
            terminal state. By default the manifest's. Episodes that differ in length are refused without one.
        observation_size: Where the columns of flat files part, if that cannot be worked out.
        action_size: Confirms that flat files hold no done flag, where a column looks like one.
        action_bounds: The lowest and the highest logged action, each a number or a list. They become -1 and 1.
        standardise: Bring `observations` to mean 0 and spread 1, and `rewards` to spread 1, by all rows of the
            training tasks. That happens inside the method, so returns keep their units.
        allow_mismatch: Score in the family although its dynamics, starts or terminals are not those of the logs.
        tasks_per_batch: M, over all devices together.
        rows_per_task: Transitions per slot for the policy and critics.
        context_size: Transitions per slot for the encoder.
        consecutive_contexts: Take those in a row, as an agent meets them, and not scattered over all episodes.
        distinct_tasks: Fill the slots without replacement.
        cache_dir: Where the cache lives. By default $LIT_METARL_CACHE, or else the user's cache folder.
    """

    kind = "OfflineDataModule"
    protocols: ClassVar[tuple[str, ...]] = ("offline", "online", "non_prior", "shifted")

    def __init__(
        self,
        data_dir: str | Path,
        *,
        family: TaskFamily | str | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        task_parameters: list[float | list[float]] | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] = 0.1,
        test_tasks: int | float | list[int] | Literal["standard", "train"] = 0.2,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
        steps: int | list[int] | str = "all",
        files_per_task: int | Literal["all"] = "all",
        test_steps: int | list[int] | str | None = None,
        test_files_per_task: int | Literal["all"] | None = None,
        actions: Actions = "sampled",
        episode_limit: int | None = None,
        observation_size: int | None = None,
        action_size: int | None = None,
        action_bounds: list[float | list[float]] | None = None,
        standardise: Sequence[Literal["observations", "rewards"]] = ("observations", "rewards"),
        allow_mismatch: bool = False,
        tasks_per_batch: int = 16,
        rows_per_task: int = 256,
        context_size: int = 256,
        consecutive_contexts: bool = False,
        distinct_tasks: bool = False,
        cache_dir: str | Path | None = None,
    ) -> None:
        super().__init__()
        require_range(1, rows_per_task=rows_per_task, context_size=context_size)
        require_range(1, episode_limit=episode_limit, observation_size=observation_size, action_size=action_size)
        check_steps("tasks_per_batch, rows_per_task and context_size", tasks_per_batch * (rows_per_task + context_size))
        require_range(2, tasks_per_batch=tasks_per_batch)
        require_range(1, MAX_TASKS, task_count=task_count)
        require_range(0, 2**32 - 1, task_seed=task_seed)
        # Saved whole, so that a checkpoint finds its data from any working directory.
        self.data_dir = self.settings["data_dir"] = Path(data_dir).expanduser().absolute()
        self.cache_dir = Path(cache_dir).expanduser().absolute() if cache_dir else default_cache_dir()
        if cache_dir:
            self.settings["cache_dir"] = self.cache_dir
        self.family = None if family is None else make_family(family)
        self._family_name = "" if isinstance(family, TaskFamily) else family
        self.task_list, self.task_count, self.task_seed = task_list, task_count, task_seed
        for name in standardise:
            require_choice("standardise", name, ("observations", "rewards"))
        self.task_parameters, self.action_bounds, self.standardise = task_parameters, action_bounds, standardise
        self._split_tasks = partial(
            split_or_share, train=train_tasks, val=val_tasks, shuffle=shuffle_tasks, seed=task_seed
        )
        self._test_tasks: Any = test_tasks
        self._selection = Selection(steps, files_per_task, actions)
        self._test_selection = Selection(
            steps if test_steps is None else test_steps,
            files_per_task if test_files_per_task is None else test_files_per_task,
            actions,
            prefix="" if test_steps is None and test_files_per_task is None else "test_",
        )
        self.episode_limit, self.observation_size, self.action_size = episode_limit, observation_size, action_size
        self.allow_mismatch = allow_mismatch
        self.tasks_per_batch, self.rows_per_task = tasks_per_batch, rows_per_task
        self.context_size, self.consecutive_contexts = context_size, consecutive_contexts
        self.distinct_tasks = distinct_tasks

    # Opening the dataset

    def setup(self, stage: str | None = None) -> None:
        root, self._stage = self.data_dir, stage
        logs, manifest = open_logs(root), read_manifest(root)
        self._manifest = manifest
        if manifest and self._family_name in (None, manifest.family):
            self.family = manifest_family(root, manifest) or self.family
        if self.family is not None:
            if self.family.discrete:
                raise InputError(
                    f"Offline methods need continuous actions, and {self.family.name} has none. Use another."
                )
            self.tasks = folder_tasks(
                logs, self.family, self.task_parameters, manifest, self.task_list, self.task_count
            )
        check_action_units(root, self.family, manifest, self.action_bounds)
        task_list = self.task_list or (manifest.task_list if manifest else None)
        stated = manifest.tasks if manifest else logs.stated_tasks()
        self._choose_split(stated, task_list, max(logs.places) + 1)
        self.check_stage(stage, tasks_per_batch=self.tasks_per_batch)
        if self.family is not None and self.tasks is not None:
            check_family(self.family, self.tasks[self.split["train"]])
            note_own_split(self.family, task_list, len(self.tasks), self.split)
        known = torch.tensor(stated, dtype=torch.float64) if self.tasks is None and stated else self.tasks
        self.identities, self._alike = ({}, []) if known is None else (task_identities(known), near_tasks(known))
        self.episode_limit = self.episode_limit or (manifest.episode_limit if manifest else None)

        used = sorted({task for tasks in self.split.values() for task in tasks})
        logs.require(used)
        selections = dict.fromkeys(used, self._selection) | dict.fromkeys(self.split["test"], self._test_selection)
        sources = {task: logs.source(task, selection) for task, selection in selections.items()}
        self._steps = sorted({file.step for task in self.split["train"] for file in sources[task].files})
        open_table(
            self.cache_dir,
            f"{root.resolve()} {selections}",
            sources,
            self.family.observation_size if self.family else self.observation_size,
            partial(self._adopt, {task: logs.places[task] for task in used}),
        )
        if len(set(gather_objects(self.fingerprint))) > 1:
            raise InputError(f"{root}: holds other transitions on some nodes than on others. Copy it again.")
        if stage == "fit" and (wanted := getattr(self._method, "logged_trials", None)):
            check_trials(wanted, self.sampler, self.family, self.tasks, self._train_tasks)

    @property
    def _method(self) -> Any:
        return self.trainer and self.trainer.lightning_module

    def _choose_split(self, stored: list[Any] | None, task_list: str | None, folder_count: int) -> None:
        known = stored if self.task_parameters is None else self.task_parameters
        count, test = self.task_count or folder_count if known is None else len(known), self._test_tasks
        if self.family is None and (test == "standard" or self.task_parameters is not None):
            raise InputError("task_parameters and a standard split belong to a family. Set family, or leave them out.")
        if self.family is not None and test == "standard":
            test = self.family.standard_split(task_list, count)["test"]
        if self.task_parameters is not None and count < folder_count:
            raise InputError(f"task_parameters has {count} tasks for {folder_count} folders. Give one for each.")
        self.split = self._split_tasks(count, test=test)
        if self.split["test"] == self.split["train"] and self._selection != replace(self._test_selection, prefix=""):
            raise InputError(
                "The test tasks are the training tasks, so they have no files of their own. Leave test_* out."
            )

    def _hold_out(self, table: Table) -> None:
        # Without their parameters, tasks are told apart by their logs.
        self.identities = self.identities or table.digests
        alike = self._alike + copied_logs(table.episodes)
        self.split = without_twins(self.data_dir, self.identities, alike, self.split)
        self._train_tasks = torch.tensor(self.split["train"])
        if self.distinct_tasks and self.tasks_per_batch > len(self.split["train"]):
            raise InputError(
                f"tasks_per_batch is {self.tasks_per_batch}, but there are only {len(self.split['train'])} "
                "training tasks. Lower it, or turn distinct_tasks off."
            )

    def _adopt(self, folders: dict[int, Path], table: Table) -> None:
        """Sample from `table` from now on, unless it contradicts the settings."""
        if self.family is not None:
            check_shape(self.data_dir, table.shape, self.family)
        if self.observation_size not in (None, table.shape.observation_size):
            raise InputError(f"observation_size is {self.observation_size}, but the files have {table.shape}.")
        limit = self.episode_limit or table.longest_episode
        if table.longest_episode > limit:
            raise InputError(
                f"{self.data_dir}: an episode has {table.longest_episode} steps, but episode_limit is {limit}. "
                "Set it to the collector's time limit."
            )
        scale = read_observation_scale(self.data_dir, table.shape.observation_size)
        self._check_meaning(folders, table)
        bounds = None if self.action_bounds is None else ActionBounds(self.action_bounds, table.shape.action_size)
        self.sampler = Sampler(table, limit, scale, bounds, self.family)
        if self.family is not None and self.tasks is not None:
            simulator = self.family, self.tasks
            check_against_family(self.data_dir, folders, self.sampler, *simulator, allow_mismatch=self.allow_mismatch)
        self._hold_out(table)
        reading = f"{table.fingerprint} {self.sampler.terminal_below} {None if scale is None else scale.tolist()}"
        if self.action_bounds or self.standardise:
            reading += f" {describe(self.action_bounds)} {sorted(self.standardise)}"
        self.fingerprint = hashlib.blake2b(reading.encode(), digest_size=16).hexdigest()
        self.spec = Spec(
            *table.shape,
            sparse=self.family is not None and self.family.sparse,
            observation_scale=None if scale is None else tuple(scale.tolist()),
            horizon=table.longest_episode,
            task_size=0 if self.tasks is None else self.tasks.shape[1],
            task_count=max(self.split["train"]) + 1,
        )
        if self.standardise:
            survey = combined(table.surveys[task] for task in self.split["train"])
            units = standard_units(survey, table.shape, self.standardise, 1.0 if scale is None else scale)
            self.spec = replace(self.spec, **units)

    def _check_meaning(self, folders: dict[int, Path], table: Table) -> None:
        longest, surveys = table.longest_episode, {folder: table.surveys[task] for task, folder in folders.items()}
        given = self.action_bounds, self.action_size, self.episode_limit
        known = known_about(longest, self.family, self._manifest, *given)
        if self._stage not in ("fit", None):  # What a trained run took its logs for is settled.
            known = Known(self.action_bounds or [-1, 1], self.action_size or table.shape.action_size, endings=True)
        for doubt in doubts(self.data_dir, surveys, table.shape, flat=table.flat, longest=longest, known=known):
            raise InputError(doubt)

    def check_protocol(self, protocol: str, family: TaskFamily) -> None:
        if protocol == "shifted":
            assert self.tasks is not None
            behaviour = self._manifest.behaviour if self._manifest else []
            stages = [stage for stage in behaviour if stage.get("step") in self._steps]
            check_shifting(self.data_dir, self.sampler, stages, family, self.tasks, self._train_tasks)

    def changed(self) -> str:
        return (
            f"the selected transitions in {self.data_dir} are not those it was trained on. "
            "Restore the dataset and its selection"
        )

    # Batches

    def training_batch(
        self, seed: int, step: int, extra_batches: int = 0, sampler: Sampler | None = None
    ) -> TensorDict:
        """This rank's slots of one update's batch. The whole is the same on any number of devices."""
        slots, stream = self.tasks_per_batch, Stream(seed, "tasks", step)
        if self.distinct_tasks:
            chosen = torch.randperm(len(self._train_tasks), generator=stream.generator)[:slots]
        else:
            chosen = torch.randint(len(self._train_tasks), (slots,), generator=stream.generator)
        share = own_share(slots)
        tasks, wanted = self._train_tasks[chosen[share]], getattr(self._method, "logged_trials", None)
        relabelled = wanted.relabelled_at(step) if wanted else 0
        rows = Stream(seed, "rows", step, share=(share, slots))
        short = bool(self._method and self._method.wants_short_contexts(step))
        return self._batch(sampler or self.sampler, tasks, rows, extra_batches, relabelled, short)

    def held_out_batch(self, split: str) -> TensorDict:
        """The same batch at every call, with two slots per task so that there are pairs of each kind."""
        stride = math.ceil(len(self.split[split]) / _MOST_HELD_OUT_TASKS)
        tasks = torch.tensor(self.split[split][::stride]).repeat(2)
        return self._batch(self.sampler, tasks, Stream(self.task_seed, "held-out", split))

    def contexts(self, tasks: Tensor, stream: Stream) -> TensorDict:
        """(N,) -> (N, context_size), as the encoder trains on them."""
        return self.sampler.sample(tasks, self.context_size, stream, ordered=self.consecutive_contexts)

    def logs(self, method: Any, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """(N,) -> (N, rows) to be scored on: scattered over the logs, or in whole episodes if it learns from those."""
        if method.logged_trials is None:
            return self.sampler.sample(tasks, rows, stream)
        return joined(self.sampler.episodes(tasks, math.ceil(rows / self.sampler.longest), stream))[:, :rows]

    def _batch(
        self,
        sampler: Sampler,
        tasks: Tensor,
        stream: Stream,
        extra_batches: int = 0,
        relabelled: float = 0,
        short: bool = False,
    ) -> TensorDict:
        parts: dict[str, Any] = {"task": sent(tasks, sampler.device)}
        if wanted := getattr(self._method, "logged_trials", None):
            others = self.family, self.tasks, self._train_tasks
            parts["trials"] = sample_trials(sampler, tasks, wanted.episodes, relabelled, *others, stream)
            draw = partial(rows_of, parts["trials"])
        else:
            draw = partial(sampler.sample, tasks)
            parts["context"] = draw(self.context_size, stream, ordered=self.consecutive_contexts)
            if short:
                cut = sent(stream.uniform(torch.empty(len(tasks))) < _SHORT_CONTEXTS, sampler.device)
                parts["context"] = sampler.beginnings(tasks, self.context_size, stream).where(cut, parts["context"])
        parts["transitions"] = draw(self.rows_per_task, stream)
        if extra_batches:
            extra = draw(extra_batches * self.rows_per_task, stream)
            parts["extra"] = extra.unflatten(1, (extra_batches, self.rows_per_task))
        if getattr(self._method, "privilege", None) == "task" and self.tasks is not None:
            parts["task_parameters"] = sent(self.tasks[tasks].float(), sampler.device)
        return TensorDict(parts, batch_size=[len(tasks)])

    def batches(self, method: Any) -> Callable[[int], TensorDict]:
        """From an update's number to its batch. Trials are put together on the host, however small the table."""
        batch_at = partial(self.training_batch, method.seed, extra_batches=method.extra_batches)
        if method.device.type == "cpu":
            return batch_at
        if method.logged_trials is None and table_fits(self.sampler.table.rows, method.device):
            return partial(batch_at, sampler=self.sampler.on(method.device))
        return Prefetched(batch_at, method.device)

    def train_dataloader(self) -> Updates:
        assert self.trainer is not None
        return Updates(self.trainer, self.batches(self.trainer.lightning_module))
