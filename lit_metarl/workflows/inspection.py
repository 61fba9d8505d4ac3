"""`inspect`: reads a whole dataset, sums it up and lists every problem."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.process.console import printable, track
from lit_metarl.core.spaces import flat_size, images_in
from lit_metarl.data.datasets.checks.ambiguities import ambiguities, known_about
from lit_metarl.data.datasets.checks.survey import Survey, with_ends
from lit_metarl.data.datasets.files.episodes import Episode, Shape
from lit_metarl.data.datasets.files.folders import EpisodeFile
from lit_metarl.data.datasets.files.shapes import CommonShape
from lit_metarl.data.datasets.formats import is_table, open_any
from lit_metarl.data.datasets.formats.base import Logs
from lit_metarl.data.datasets.manifest import Manifest, read_manifest, read_observation_scale
from lit_metarl.data.datasets.options import ActionOptions, check_options, logged_options
from lit_metarl.data.datasets.scaling import ActionBounds, Bounds
from lit_metarl.data.datasets.tables.names import parameters_by_index

if TYPE_CHECKING:
    from lit_metarl.core.family import TaskFamily

_EPISODES_SAMPLED_PER_TASK = 8
_ROWS_CHECKED_PER_TASK = 64


class _Read(NamedTuple):
    """What is kept of an episode that could be read. Per column, it has the `sums`."""

    task: int
    path: Path
    file: EpisodeFile
    length: int
    sums: np.ndarray


class _Findings(NamedTuple):
    #: A few rows of each task, and the survey of each file.
    samples: dict[int, np.ndarray]
    surveys: dict[Path, Survey]
    flat: bool
    #: (episodes, 2, W): the first row of each, and one other.
    visited: np.ndarray
    #: Rows from several episodes of each task, none of them twice.
    distinct: list[np.ndarray]


@dataclass
class Inspection:
    """What a dataset holds. `rich.print` shows it, and `problems` is empty for a sound one."""

    root: Path
    tasks: int
    problems: list[str] = field(default_factory=list)
    _files: list[_Read] = field(default_factory=list, repr=False)
    _shape: Shape | None = None
    _manifest: Manifest | None = field(default=None, repr=False)
    _notes: list[str] = field(default_factory=list)
    _unit: str = "files"

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            if str(error) not in self.problems[-1:]:  # A file's episodes share their faults.
                self.problems.append(str(error))

    def __rich__(self) -> Group:
        rows = sum(read.length for read in self._files)
        summary = f"{self.tasks:,} tasks, {len(self._files):,} {self._unit}, {rows:,} rows"
        lines = [str(self.root), f"{summary}; {self._shape}" if self._shape else summary, *self._notes]
        verdict = [f"Problems: {len(self.problems) or 'none'}", *(f"- {problem}" for problem in self.problems)]
        return Group(*(Text(printable(line)) for line in lines), self._checkpoints(), Text("\n".join(verdict) + "\n"))

    def _checkpoints(self) -> Table:
        table = Table("step", "policy", "actions", "tasks", self._unit, "rows", "length", "logged return", box=None)
        groups = defaultdict(list)
        for read in self._files:
            groups[read.file.step, read.file.sampled].append(read)
        behaviour = self._manifest.behaviour if self._manifest else []
        for (step, sampled), reads in sorted(groups.items()):
            lengths = [read.length for read in reads]
            returns = [read.sums[self._shape.columns["reward"]] for read in reads] if self._shape else []
            cells = [
                step,
                next(
                    (entry.get("quality", entry.get("policy", "")) for entry in behaviour if entry.get("step") == step),
                    "",
                ),
                "sampled" if sampled else "mean",
                len({read.task for read in reads}),
                f"{len(reads):,}",
                f"{sum(lengths):,}",
                " to ".join(map(str, sorted({min(lengths), max(lengths)}))),
                f"{np.mean(returns):.2f} ± {np.std(returns):.2f}" if returns else "",
            ]
            table.add_row(*(Text(str(cell)) for cell in cells))
        return table


def inspect(
    data_dir: str | Path,
    *,
    columns: dict[str, Any] | None = None,
    family: TaskFamily | str | None = None,
    task_list: str | None = None,
    task_count: int | None = None,
    task_parameters: Any = None,
    action_bounds: list[float | list[float]] | None = None,
    observation_size: int | None = None,
    action_size: int | None = None,
    action_choices: int | list[int | list[Any]] | None = None,
    episode_limit: int | None = None,
) -> Inspection:
    """Read every episode file. The other arguments are those of `OfflineDataModule`."""
    root = Path(data_dir).expanduser()
    simulator = _simulator(root, family, None) if is_table(root) else None
    logs = open_any(root, simulator, columns, episode_limit, (action_bounds, action_choices))
    if logs.schema is not None:
        action_bounds, action_choices = cast(Any, (logs.schema.action_bounds, logs.schema.action_choices))
        task_parameters = task_parameters and parameters_by_index(root, logs.names or [], task_parameters)
    report = Inspection(root, len(logs.places), _notes=[f"Format: {logs.title}", *logs.notes()], _unit=logs.unit)
    with report._noting():
        report._manifest = read_manifest(root)
    manifest = report._manifest
    if logs.schema is None:
        report._notes.append(f"Manifest: {manifest.family}, seed {manifest.seed}" if manifest else "No manifest.")
    with report._noting():
        known = task_parameters or (manifest.tasks if manifest else logs.stated_tasks())
        logs.require(range(len(known) if known else task_count or max(logs.places) + 1))

    space = None
    with report._noting():
        space = logs.observation_space()
    for image in images_in(space) if space else ():
        report._notes.append(f"Observations have an image of {' × '.join(map(str, image.shape))}.")
    found = _read_all(report, logs, flat_size(space) if space else observation_size)
    if (shape := report._shape) is None:
        return report
    if np.median([read.length for read in report._files]) < 2:
        report._notes.append("Most episodes have one row. If the rows are out of order, BOReL cannot use them.")
    bounds = ActionBounds(action_bounds or [-1, 1], shape.action_size)
    with report._noting():
        simulator = simulator or _simulator(root, family, manifest)
    sample, options = np.concatenate(found.distinct)[:, shape.columns["action"]], None
    discrete = bool(action_choices or (simulator and simulator.discrete) or (manifest and manifest.action_choices))
    with report._noting():
        if options := logged_options(root, action_choices, simulator, manifest, shape.action_size):
            report._notes.append(f"Actions are choices among {listing(options.choices)} options.")
            check_options(root, options, sample)
    longest = max(read.length for read in report._files)
    stated = known_about(longest, simulator, manifest, action_bounds, action_size, episode_limit, discrete)
    if found.surveys and (simulator is None or options or shape == (simulator.observation_size, simulator.action_size)):
        report.problems += ambiguities(
            root, found.surveys, shape, sample, flat=found.flat, longest=longest, known=stated
        )
    scale = None
    with report._noting():
        if (scale := read_observation_scale(root, shape.observation_size)) is not None:
            report._notes.append("Observations are stored divided by normalizer.npz.")
    if (manifest or family) and (options or not discrete):
        with report._noting():
            choice = task_parameters, manifest, task_list, task_count
            _check_against_family(
                report, logs, found, (shape, scale, options or bounds), simulator, choice, action_bounds
            )
    return report


def _simulator(root: Path, family: TaskFamily | str | None, manifest: Manifest | None) -> TaskFamily | None:
    if not (family or manifest):
        return None
    # Only a family needs torch.
    from lit_metarl.data.datasets.tasks import manifest_family
    from lit_metarl.envs.registry import make_family

    return make_family(family) if family else manifest_family(root, manifest)


def _episodes(report: Inspection, logs: Logs) -> Iterator[tuple[int, EpisodeFile, Episode]]:
    """All that can be read. The rest is noted."""
    for task in track(logs.places, "Reading tasks"):
        with report._noting():
            for file in logs.files(task):
                with report._noting():
                    yield from ((task, file, episode) for episode in logs.read(task, file))


def _read_all(report: Inspection, logs: Logs, observation_size: int | None) -> _Findings:
    """Fill in the report's files and shape."""
    # Files by their own shape, so that the odd ones are blamed and not whichever come after them.
    kinds: dict[object, list[_Read]] = defaultdict(list)
    longest: dict[object, tuple[Path, Episode]] = {}
    samples: dict[tuple[int, int], np.ndarray] = {}
    shapes: dict[object, CommonShape] = defaultdict(lambda: CommonShape(observation_size))
    surveys: dict[tuple[Path, Shape], Survey] = {}
    visited: dict[int, list[np.ndarray]] = defaultdict(list)
    spread: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
    for task, file, episode in _episodes(report, logs):
        path, rows, kind = logs.folder(task) / file.name, episode.rows, (episode.rows.shape[1], episode.shape)
        kinds[kind].append(_Read(task, path, file, len(rows), rows.sum(axis=0)))
        if kind not in longest or len(rows) > len(longest[kind][1].rows):
            longest[kind] = (path, episode)
        samples[task, rows.shape[1]] = rows[np.linspace(0, len(rows) - 1, _ROWS_CHECKED_PER_TASK, dtype=int)]
        visited[rows.shape[1]].append(rows[[0, len(kinds[kind]) * 7919 % len(rows)]])  # A prime scatters them.
        if len(own_rows := spread[task, rows.shape[1]]) < _EPISODES_SAMPLED_PER_TASK:
            own_rows.append(rows[:: -(-len(rows) // _ROWS_CHECKED_PER_TASK)].copy())
        with suppress(InputError):  # A file of an odd shape is blamed below.
            (own := shapes[kind]).add(path, episode)
            survey, whose = Survey.of(with_ends(episode), own.shape), (path, own.shape)
            surveys[whose] = surveys[whose] + survey if whose in surveys else survey

    common = CommonShape(observation_size)
    for key, reads in sorted(kinds.items(), key=lambda item: -len(item[1])):
        for read in reads:
            with report._noting():
                common.add(read.path, longest[key][1])
                report._files.append(read)
    if kinds:
        with report._noting():
            report._shape = common.shape
    return _Findings(
        {task: rows for (task, width), rows in samples.items() if report._shape and width == report._shape.width},
        {place: survey for (place, shape), survey in surveys.items() if shape == report._shape},
        common.flat,
        np.array(visited[report._shape.width] if report._shape else []),
        [part for (_, width), own in spread.items() if report._shape and width == report._shape.width for part in own],
    )


def _check_against_family(
    report: Inspection,
    logs: Logs,
    found: _Findings,
    reading: tuple[Shape, np.ndarray | None, ActionBounds | ActionOptions],
    simulator: TaskFamily | None,
    choice: tuple[Any, Manifest | None, str | None, int | None],
    action_bounds: Bounds | None,
) -> None:
    import torch
    from tensordict import TensorDict

    from lit_metarl.data.buffers.packing import unpack
    from lit_metarl.data.datasets.checks.dynamics import MISMATCH_REMEDY, check_starts, replay_logs
    from lit_metarl.data.datasets.sampler import in_own_units, own_actions
    from lit_metarl.data.datasets.tasks import (
        check_action_units,
        check_observation_space,
        check_shape,
        check_tasks,
        folder_tasks,
    )

    root, manifest, shape = report.root, report._manifest, reading[0]
    folders, samples = logs.places, found.samples
    check_action_units(root, simulator, manifest, action_bounds)
    if simulator is None:
        return
    check_shape(root, shape, simulator)
    check_observation_space(root, logs.observation_space(), shape, simulator)
    tasks = folder_tasks(logs, simulator, *choice)
    if extra := [folders[task].name for task in folders if task >= len(tasks)]:
        report.problems.append(f"{root}: {listing(extra)} lie beyond its {len(tasks)} tasks, and are not used.")
    if listed := {task: folders[task] for task in samples if task < len(tasks)}:
        rows = np.stack([samples[task] for task in listed])
        scale = None if reading[1] is None else torch.from_numpy(reading[1])
        columns = unpack(torch.from_numpy(rows), shape)
        columns = in_own_units(columns, scale, own_actions(reading[2], shape.action_size), simulator)
        logged = TensorDict(columns, batch_size=rows.shape[:2])
        check_tasks(listed, simulator, tasks, logged)
        replayed = replay_logs(simulator, tasks, list(listed), logged)
        if replayed is not None and not replayed.holds:
            raise InputError(f"{root}: {replayed} {MISMATCH_REMEDY}")
        visited = in_own_units(unpack(torch.from_numpy(found.visited), shape), scale, None, None)["observation"]
        check_starts(root, simulator, tasks[list(listed)], [logged["observation"], *visited.unbind(dim=1)])
        if replayed is not None:
            report._notes.append(f"The logs fit the tasks of {simulator.name}.")
        report._notes.append(str(replayed or f"Logged steps cannot be replayed in {simulator.name}."))
