"""The DataModule for offline methods: batches from logs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Unit
from lit_metarl.core.distributed import own_share
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import check_steps
from lit_metarl.core.needs import LearningAgent, LoggedTrials, Logs, Sequences, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.files import default_cache_dir
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.datasets.dataset import Dataset, FolderTasks, Reading
from lit_metarl.data.datasets.files.folders import MAX_TASKS, Actions, Selection
from lit_metarl.data.datasets.prefetch import Prefetched, sent, table_fits
from lit_metarl.data.datasets.sampler import Sampler
from lit_metarl.data.datasets.scaling import check_units
from lit_metarl.data.datasets.sequences import sequences_for
from lit_metarl.data.datasets.tables.schema import Schema
from lit_metarl.data.datasets.trials import LoggedEpisodes, joined, learns_from_logged_trials, rows_of
from lit_metarl.data.loaders import Updates
from lit_metarl.envs.registry import make_family

_MOST_HELD_OUT_TASKS = 100
#: Where a method wants short contexts: the share of a batch's that are.
_SHORT_CONTEXTS = 0.5


class OfflineDataModule(TaskDataModule):
    """Streams batches from logs, through a memory-mapped cache.

    A batch has M tasks. Each has its index (`task`), a `context` of (M, context_size)
    transitions, and (M, rows_per_task) further `transitions` drawn independently of it. A method that asks
    for `extra_batches` also gets `extra`, of (M, extra_batches, rows_per_task). One that asks for
    `trials` gets those in place of the context, and its transitions from those. An oracle also
    gets the (M, P) `task_parameters`. One that asks for `sequences` gets only those, as its needs describe them.

    Args:
        data_dir: A CSV or Parquet file, a folder of those, or the folder that holds goal_idx0, goal_idx1, ... or the
            tasks of another format that we read.
        columns: For a table: the header, or the list of headers, that holds the `task`, `episode`, `observation`,
            `action` and `reward`, and any `time`, `next_observation`, `terminated` and `truncated`. Headers that have
            those names need no entry.
        family: The simulator to score in, by name or class. By default the manifest's, if there is one.
            Naming the manifest's family keeps its settings, such as the horizon.
        task_list: Whose list of tasks the folders follow, such as focal. Needed without a manifest.
        task_count: The length of that list. A manifest's own count takes its place.
        task_parameters: The task of folder 0, folder 1, ..., or for a table each task by its name. They take the
            place of a list's and a manifest's.
        train_tasks: A count, a fraction or a list of task indices, or for a table of names. By default all that are
            left.
        val_tasks: The validation tasks, given in the same way. They choose the best checkpoint.
        test_tasks: The test tasks, given in the same way. They steer nothing. `standard` takes the list's own,
            if it has any, and `train` scores the training tasks.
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
        action_choices: Says that actions are discrete, where no family does. It is the number of options, or a list
            with an entry for each choice: its number of options, or their values. Logs may hold those values, which
            by default count from 0, or one-hot vectors. A table's options may be labels.
        standardise: Bring `observations` to mean 0 and spread 1, and `rewards` to spread 1, by all rows of the
            training tasks. `reward_mean` also centres rewards, and `changes` gives an encoder each step's change in
            place of its next observation. That happens inside the method, so returns keep their units.
        allow_mismatch: Score in the family although its dynamics, starts or terminals are not those of the logs.
        tasks_per_batch: M, over all devices together.
        rows_per_task: Transitions per task for the policy and critics.
        context_size: Transitions per task for the encoder.
        consecutive_contexts: Take those in a row, as an agent meets them, and not scattered over all episodes.
        episode_contexts: Take them in a row from an episode's first step on, also where logs are scored. With a
            `context_size` of one episode, that is the context of CORRO's and UNICORN's authors.
        distinct_tasks: Draw the tasks of a batch without replacement.
        cache_dir: Where the cache lives. By default $LIT_METARL_CACHE, or else the user's cache folder.
    """

    kind = "OfflineDataModule"
    protocols: ClassVar[tuple[str, ...]] = ("offline", "online", "non_prior", "shifted")

    def __init__(
        self,
        data_dir: str | Path,
        *,
        columns: dict[str, str | int | list[str | int] | None] | None = None,
        family: TaskFamily | str | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        task_parameters: list[float | list[float]] | dict[Any, Any] | None = None,
        train_tasks: int | float | list[str | int] | None = None,
        val_tasks: int | float | list[str | int] = 0.1,
        test_tasks: int | float | list[str | int] | Literal["standard", "train"] = 0.2,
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
        action_choices: int | list[int | list[Any]] | None = None,
        standardise: Sequence[Unit] = ("observations", "rewards"),
        allow_mismatch: bool = False,
        tasks_per_batch: int = 16,
        rows_per_task: int = 256,
        context_size: int = 256,
        consecutive_contexts: bool = False,
        episode_contexts: bool = False,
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
        check_units(standardise)
        if action_bounds is not None and action_choices is not None:
            raise InputError("Both action_bounds and action_choices are set. Keep the one that the actions have.")
        self.task_seed, self.action_bounds = task_seed, action_bounds
        self._choice = FolderTasks(
            task_list, task_count, task_parameters, train_tasks, val_tasks, test_tasks, shuffle_tasks, task_seed
        )
        test_selection = Selection(
            steps if test_steps is None else test_steps,
            files_per_task if test_files_per_task is None else test_files_per_task,
            actions,
            prefix="" if test_steps is None and test_files_per_task is None else "test_",
        )
        meaning = (
            episode_limit,
            observation_size,
            action_size,
            action_bounds,
            action_choices,
            standardise,
            allow_mismatch,
            columns,
        )
        self._reading = Reading(Selection(steps, files_per_task, actions), test_selection, *meaning)
        self.tasks_per_batch, self.rows_per_task = tasks_per_batch, rows_per_task
        self.context_size, self.consecutive_contexts = context_size, consecutive_contexts
        self.episode_contexts, self.distinct_tasks = episode_contexts, distinct_tasks

    # Opening the dataset

    def setup(self, stage: str | None = None) -> None:
        self.read_like(self._served.known_schema() if self._served else None)
        self.dataset = dataset = Dataset(self.data_dir, self.family, self._family_name, self._choice, self._reading)
        self.family, self.tasks, self.split = dataset.family, dataset.tasks, dataset.split
        self.check_stage(stage, tasks_per_batch=self.tasks_per_batch)
        self._check_distinct()
        dataset.read(self.cache_dir, settled=stage not in ("fit", None))
        self.split, self.identities, self.sampler = dataset.split, dataset.identities, dataset.sampler
        self.spec, self.fingerprint = dataset.spec, dataset.fingerprint
        self.action_options = dataset.options.listed() if dataset.options else None
        self.logged_observations, self.action_bounds = dataset.observation_space, dataset.action_bounds
        self.names, self.schema = dataset.logs.names, dataset.logs.schema
        self._check_distinct()  # Reading may have left copies of held-out tasks out.
        if stage == "fit" and self._needs.trials:
            LoggedEpisodes(dataset).check(self._needs.trials)
        if isinstance(self._needs, Sequences):
            self._sequences = sequences_for(dataset, self._needs)

    def read_like(self, schema: dict[str, Any] | None) -> None:
        """Before `setup`: give a table's labels and actions the meaning that they have in a checkpoint's record."""
        if schema:
            self._reading = replace(self._reading, schema=Schema.from_record(schema))

    def _check_distinct(self) -> None:
        if self.distinct_tasks and self.tasks_per_batch > len(self.split["train"]):
            raise InputError(
                f"tasks_per_batch is {self.tasks_per_batch}, but there are only {len(self.split['train'])} "
                "training tasks. Lower it, or turn distinct_tasks off."
            )

    @property
    def _served(self) -> LearningAgent | None:
        served = self.trainer and self.trainer.lightning_module
        return served if isinstance(served, LearningAgent) else None

    @property
    def _needs(self) -> Logs:
        """A method with other needs refuses this DataModule, but only after it has been set up."""
        return self._served.needs if self._served and isinstance(self._served.needs, Logs) else Logs()

    def check_protocol(self, protocol: str, family: TaskFamily) -> None:
        if protocol == "shifted":
            self.dataset.check_shifting(family)

    def changed(self) -> str:
        return (
            f"the selected transitions in {self.data_dir} are not those it was trained on. "
            "Restore the dataset and its selection"
        )

    # Batches

    def training_batch(
        self, seed: int, step: int, needs: Logs | None = None, sampler: Sampler | None = None
    ) -> TensorDict:
        """This rank's share of one update's batch. The whole is the same on any number of devices."""
        train, size, needs = self.dataset.train_tasks, self.tasks_per_batch, needs or self._needs
        stream = Stream(seed, "tasks", needs.tasks_drawn_at(step) if needs.tasks_drawn_at else step)
        if self.distinct_tasks:
            chosen = torch.randperm(len(train), generator=stream.generator)[:size]
        else:
            chosen = torch.randint(len(train), (size,), generator=stream.generator)
        rows = Stream(seed, "rows", step, share=(share := own_share(size), size))
        return self._batch(sampler or self.sampler, train[chosen[share]], needs, step, rows)

    def held_out_batch(self, split: str) -> TensorDict:
        """The same batch at every call, with every task twice so that there are pairs of each kind."""
        stride = math.ceil(len(self.split[split]) / _MOST_HELD_OUT_TASKS)
        tasks, trials = torch.tensor(self.split[split][::stride]).repeat(2), self._needs.trials
        plain = (
            self._needs if isinstance(self._needs, Sequences) else Logs(trials=trials and LoggedTrials(trials.episodes))
        )
        return self._batch(self.sampler, tasks, plain, 0, Stream(self.task_seed, "held-out", split))

    def contexts(self, tasks: Tensor, stream: Stream, sampler: Sampler | None = None) -> TensorDict:
        """(N,) -> (N, context_size), as the encoder trains on them."""
        sampler = sampler or self.sampler
        if self.episode_contexts:
            return sampler.from_a_start(tasks, self.context_size, stream)
        return sampler.sample(tasks, self.context_size, stream, ordered=self.consecutive_contexts)

    def logs(self, agent: Agent, tasks: Tensor, rows: int, stream: Stream) -> TensorDict:
        """(N,) -> (N, rows) to be scored on: scattered over the logs, or in whole episodes if it learns from those."""
        if not learns_from_logged_trials(agent):
            return (self.sampler.from_a_start if self.episode_contexts else self.sampler.sample)(tasks, rows, stream)
        return joined(self.sampler.episodes(tasks, math.ceil(rows / self.sampler.longest), stream))[:, :rows]

    def _batch(self, sampler: Sampler, tasks: Tensor, needs: Logs, step: int, stream: Stream) -> TensorDict:
        parts: dict[str, Any] = {"task": sent(tasks, sampler.device)}
        if isinstance(needs, Sequences):
            return TensorDict(parts | self._sequences.batch(tasks, stream), batch_size=[len(tasks)])
        if needs.trials:
            parts["trials"] = LoggedEpisodes(self.dataset).trials(tasks, needs.trials, step, stream)
            draw = partial(rows_of, parts["trials"])
        else:
            draw = partial(sampler.sample, tasks)
            parts["context"] = self.contexts(tasks, stream, sampler)
            if step < needs.short_contexts_until:
                cut = sent(stream.uniform(torch.empty(len(tasks))) < _SHORT_CONTEXTS, sampler.device)
                parts["context"] = sampler.beginnings(tasks, self.context_size, stream).where(cut, parts["context"])
        parts["transitions"] = draw(self.rows_per_task, stream)
        if needs.extra_batches:
            extra = draw(needs.extra_batches * self.rows_per_task, stream)
            parts["extra"] = extra.unflatten(1, (needs.extra_batches, self.rows_per_task))
        if self._served and self._served.privilege == "task" and self.tasks is not None:
            parts["task_parameters"] = sent(self.tasks[tasks].float(), sampler.device)
        return TensorDict(parts, batch_size=[len(tasks)])

    def batches(self, method: LearningAgent) -> Callable[[int], TensorDict]:
        """From an update's number to its batch. Sequences are put together on the host, however small the table."""
        needs = needs_of(method, Logs)
        batch_at = partial(self.training_batch, method.seed, needs=needs)
        if method.device.type == "cpu":
            return batch_at
        if not learns_from_logged_trials(method) and table_fits(self.sampler.table.arrays, method.device):
            return partial(batch_at, sampler=self.sampler.on(method.device))
        return Prefetched(batch_at, method.device)

    def train_dataloader(self) -> Updates:
        return self.updates(self.batches(self.method))
