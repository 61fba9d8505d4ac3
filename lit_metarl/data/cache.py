"""Converts the selected episode files once into one table on disk, which training maps into memory.

    <cache>/<which dataset and selection>/<state of its files>/rows.f32, lengths.npy, index.json

An entry appears by one rename, so it is whole or absent. A lock lets one process build it while others wait.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from lit_metarl.data.episodes import Shape
from lit_metarl.data.formats.base import Source
from lit_metarl.data.shapes import CommonShape
from lit_metarl.runtime.console import track
from lit_metarl.runtime.errors import InputError

CACHE_VARIABLE = "LIT_METARL_CACHE"
# Raise this when the table's contents change. Old entries are then rebuilt.
_LAYOUT = 2
#: In the extra column, for an episode whose file says how it ended.
TERMINAL, TIME_LIMIT = -1, -2

Sources = Mapping[int, Source]


@dataclass(frozen=True)
class Table:
    """All selected transitions, task after task."""

    #: (rows, width + 1), mapped. The extra column is 0 but on an episode's last row. There it holds
    #: `TERMINAL`, `TIME_LIMIT`, or else the length.
    rows: np.ndarray
    shape: Shape
    #: Per task: its first row and its number of rows.
    spans: dict[int, tuple[int, int]]
    #: The length of every episode, in order.
    lengths: np.ndarray
    #: A hash of the transitions, whatever the files' place, dates or layout.
    fingerprint: str

    @property
    def longest_episode(self) -> int:
        return int(self.lengths.max())

    def stated_terminals(self, limit: int) -> bool:
        """Whether a file says that an episode shorter than the limit has terminated."""
        return bool((self.rows[(self.lengths.cumsum() - 1)[self.lengths < limit], -1] == TERMINAL).any())

    @property
    def shuffled(self) -> bool:
        """Whether most episodes have one row, as when the rows of a replay are out of order."""
        return bool(np.median(self.lengths) < 2)


def default_cache_dir() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("lit_metarl"))


def open_table(
    cache_dir: Path, name: str, sources: Sources, observation_size: int | None, verify: Callable[[Table], None]
) -> Table:
    """Map the table of `sources`, building it first if they have changed.

    Args:
        name: Tells this dataset and selection from others. Older entries of the same name are deleted.
        observation_size: Where the columns of flat files part, if known.
        verify: Raises if the table is unfit for use. A table that it refuses is not kept.
    """
    slot = cache_dir / hashlib.blake2b(ascii(name).encode(), digest_size=8).hexdigest()
    entry = slot / _state_of(sources, observation_size)
    if table := _load(entry):
        verify(table)
        return table

    cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(slot.with_suffix(".lock")):
        if table := _load(entry):  # Another process built it while this one waited.
            verify(table)
            return table
        building = slot.with_suffix(".partial")
        shutil.rmtree(building, ignore_errors=True)  # Left by a kill.
        try:
            _build(building / entry.name, sources, observation_size)
            table = _load(building / entry.name)
            assert table is not None
            verify(table)
            # A run that still maps an older entry keeps its rows until it ends.
            shutil.rmtree(slot, ignore_errors=True)
            slot.mkdir(exist_ok=True)
            (building / entry.name).rename(entry)
        finally:
            shutil.rmtree(building, ignore_errors=True)
    return table


def _state_of(sources: Sources, observation_size: int | None) -> str:
    digest = hashlib.blake2b(f"{_LAYOUT} {observation_size}".encode(), digest_size=16)
    for task, source in sources.items():
        folder = source.logs.folder(task)
        for name in source.watched:
            # The change time also catches an edit whose tool put the modification time back.
            try:
                status = os.stat(f"{folder}/{name}")  # noqa: PTH116  A Path each is slow.
            except OSError as error:
                raise InputError(f"{folder / name}: {error.strerror}. Mend the link, or restore the file.") from None
            digest.update(f"{task}/{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
    return digest.hexdigest()


def _build(entry: Path, sources: Sources, observation_size: int | None) -> None:
    entry.mkdir(parents=True)
    common, content = CommonShape(observation_size), hashlib.blake2b(digest_size=16)
    spans, lengths, written = [], [], 0
    with (entry / "rows.f32").open("wb") as file:
        for task, source in track(sources.items(), "Caching tasks"):
            first = written
            for path, episode in source.episodes():
                common.add(path, episode)
                length, width = episode.rows.shape
                rows = np.zeros((length, width + 1), dtype="<f4")
                rows[:, :-1] = episode.rows
                rows[-1, -1] = {None: length, True: TERMINAL, False: TIME_LIMIT}[episode.terminal]
                file.write(rows.data)
                content.update(rows.data)
                lengths.append(length)
                written += length
            spans.append([task, first, written - first])
        file.flush()
        os.fsync(file.fileno())
    content.update(json.dumps([common.shape, spans]).encode())
    index = {"shape": common.shape, "spans": spans, "fingerprint": content.hexdigest()}
    np.save(entry / "lengths.npy", lengths)
    (entry / "index.json").write_text(json.dumps(index))


def _load(entry: Path) -> Table | None:
    """None if the entry is absent, or has lost a file or part of one."""
    try:
        index = json.loads((entry / "index.json").read_bytes())
        shape = Shape(*index["shape"])
        spans = {task: (first, count) for task, first, count in index["spans"]}
        size = (sum(count for _, count in spans.values()), shape.width + 1)
        rows = np.memmap(entry / "rows.f32", dtype="<f4", mode="r", shape=size)
        lengths = np.load(entry / "lengths.npy")
    except (FileNotFoundError, EOFError, ValueError):
        return None
    return Table(np.asarray(rows), shape, spans, lengths, index["fingerprint"])
