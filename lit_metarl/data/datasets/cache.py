"""Converts the selected episode files once into one table on disk, which training maps into memory.

    <cache>/<which dataset and selection>/<state of its files>/rows.f32, any pixels.u8, and a few small files about them

An entry appears by one rename, so it is whole or absent. A lock spares others the work while one process builds it.
Each process that maps an entry leaves a mark beside it, and no marked entry is deleted: on a network file system,
that would kill the run.
"""

import hashlib
import json
import os
import shutil
import time
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from lit_metarl.core.errors import InputError
from lit_metarl.core.process.console import track
from lit_metarl.core.spaces import Image, Images, are_bytes, pixel_count
from lit_metarl.core.storage.owners import is_live, new_mark
from lit_metarl.data.datasets.checks.survey import TERMINAL, Survey, combined, with_ends
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.files.shapes import CommonShape
from lit_metarl.data.datasets.formats.base import Source

# Raise this when the table's contents change. Old entries are then rebuilt.
_LAYOUT = 5
_ROWS_AT_ONCE, _NUMBERS_AT_ONCE = 16_384, 2**24
#: A builder that has written nothing for so long is taken for dead, whatever its lock says.
_PATIENCE_SECONDS = 60
_BUILDING = "building"

Sources = Mapping[int, Source]


@dataclass(frozen=True)
class Table:
    """All selected transitions, task after task."""

    #: (rows, any), mapped, and `with_ends`. They lack the columns of the `images`.
    rows: np.ndarray
    shape: Shape
    #: Those that are stored as bytes, and the (rows, 2, any) pixels of both observations, if there are any.
    images: Images
    pixels: np.ndarray | None
    #: Per task: its first row and its number of rows.
    spans: dict[int, tuple[int, int]]
    #: The length of every episode, in order.
    lengths: np.ndarray
    #: A hash of the transitions, whatever the files' place, dates or layout.
    fingerprint: str
    #: Per task: a hash of each of its episodes' transitions, and their survey.
    episodes: dict[int, np.ndarray]
    surveys: dict[int, Survey]
    #: Whether its files left it open where their columns part.
    flat: bool

    @property
    def actions(self) -> np.ndarray:
        return self.rows[:, self.shape.without(self.images).columns["action"]]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.rows] if self.pixels is None else [self.rows, self.pixels]

    @property
    def digests(self) -> dict[int, str]:
        """Per task: a hash of its episodes, in whatever order."""
        return {task: _hash(np.sort(own)).hex() for task, own in self.episodes.items()}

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


def open_table(
    cache_dir: Path,
    name: str,
    sources: Sources,
    observation_size: int | None,
    images: Images,
    verify: Callable[[Table], None],
) -> Table:
    """Map the table of `sources`, building it first if they have changed.

    Args:
        name: Tells this dataset and selection from others. Older entries of the same name are deleted once unused.
        observation_size: Where the columns of flat files part, if known.
        images: Those of an observation of that size that are to be stored as bytes.
        verify: Raises if the table is unfit for use. A table that it refuses is not kept.
    """
    home = cache_dir / hashlib.blake2b(ascii(name).encode(), digest_size=8).hexdigest()
    entry = home / _state_of(sources, observation_size, images)
    mark = home / new_mark(entry.name)
    with suppress(OSError):  # A cache that is only read, such as a colleague's, loses nothing to this process.
        home.mkdir(parents=True, exist_ok=True)
        mark.touch()
    table, built = _load(entry), False
    try:
        if table is None:
            with _turn_to_build(home):
                if (table := _load(entry)) is None:  # Unless another process built it while this one waited.
                    table, built = _publish(entry, sources, observation_size, images), True
        verify(table)
    except BaseException:
        _unmark(mark)
        if built:
            _delete_unused(home, [entry])
        raise
    weakref.finalize(table.rows, _unmark, mark)
    if built:
        _delete_unused(home, [path for path in home.iterdir() if path.is_dir() and path != entry])
    return table


def _unmark(mark: Path) -> None:
    with suppress(OSError):
        mark.unlink()


def _delete_unused(home: Path, folders: list[Path]) -> None:
    """Each is an entry, or the folder of a builder, which is its own mark."""
    for folder in folders:
        marks = [folder] if folder.name.startswith(_BUILDING) else list(home.glob(f"{folder.name}@*"))
        if not any(map(is_live, marks)):
            shutil.rmtree(folder, ignore_errors=True)
            for mark in marks:
                _unmark(mark)


@contextmanager
def _turn_to_build(home: Path) -> Iterator[None]:
    """Where a file system has no locks of its own, one that another host left behind would never be released."""
    lock = FileLock(home.with_suffix(".lock"))
    try:
        while not lock.is_locked:
            try:
                lock.acquire(timeout=_PATIENCE_SECONDS)
            except Timeout:
                written = [path.stat().st_mtime for path in home.glob(f"{_BUILDING}@*/rows.f32")]
                if time.time() - max(written, default=0) > _PATIENCE_SECONDS:
                    break
        yield
    finally:
        lock.release()


def _publish(entry: Path, sources: Sources, observation_size: int | None, images: Images) -> Table:
    """Nothing is mapped before the rename, which Windows would forbid."""
    building = entry.with_name(new_mark(_BUILDING))
    try:
        _build(building, sources, observation_size, images)
        if _load(entry) is None:
            shutil.rmtree(entry, ignore_errors=True)  # It has lost a file.
            building.rename(entry)
    finally:
        shutil.rmtree(building, ignore_errors=True)
    table = _load(entry)
    assert table is not None
    return table


def _state_of(sources: Sources, observation_size: int | None, images: Images) -> str:
    digest = hashlib.blake2b(f"{_LAYOUT} {observation_size} {images}".encode(), digest_size=16)
    for task, source in sources.items():
        folder = source.logs.folder(task)
        digest.update(source.logs.state.encode())
        for name in source.watched:
            # The change time also catches an edit whose tool put the modification time back.
            try:
                status = os.stat(f"{folder}/{name}")  # noqa: PTH116  A Path each is slow.
            except OSError as error:
                raise InputError(f"{folder / name}: {error.strerror}. Mend the link, or restore the file.") from None
            digest.update(f"{task}/{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
    return digest.hexdigest()


def _build(entry: Path, sources: Sources, observation_size: int | None, images: Images) -> None:
    entry.mkdir(parents=True)
    common, content = CommonShape(observation_size), hashlib.blake2b(digest_size=16)
    spans, hashes, lengths, written = [], [], [], 0
    with (entry / "rows.f32").open("wb") as file, (entry / "pixels.u8").open("wb") as pixel_file:
        for task, source in track(sources.items(), "Caching tasks"):
            first = written
            for path, episode in source.episodes():
                common.add(path, episode)
                rows = with_ends(episode)
                numbers, pixels = _parted(path, rows, common, images) if images else (rows, np.empty(0))
                file.write(numbers.data)
                pixel_file.write(pixels.data)
                content.update(rows.data)
                hashes.append(_hash(rows[:, :-1]))
                lengths.append(len(rows))
                written += len(rows)
            spans.append([task, first, written - first])
        for each in (file, pixel_file):
            each.flush()
            os.fsync(each.fileno())
    content.update(json.dumps([common.shape, spans]).encode())
    surveys = _survey(entry, common.shape, images, [count for *_, count in spans])
    np.savez(entry / "surveys.npz", **{key.name: [vars(own)[key.name] for own in surveys] for key in fields(Survey)})  # type: ignore[arg-type]
    np.save(entry / "lengths.npy", lengths)
    np.save(entry / "hashes.npy", np.frombuffer(b"".join(hashes), ">u8"))
    index = {"shape": common.shape, "images": images, "spans": spans, "flat": common.flat}
    (entry / "index.json").write_text(json.dumps(index | {"fingerprint": content.hexdigest()}))


def _parted(path: Path, rows: np.ndarray, common: CommonShape, images: Images) -> tuple[np.ndarray, np.ndarray]:
    """An episode's other numbers, and its pixels as bytes."""
    if common.shape.observation_size != common.observation_size:
        raise InputError(
            f"{path}: has {common.shape}, but an observation with its images has {common.observation_size} entries. "
            "Use the family, and the observations.json, that belong to these files."
        )
    columns = np.append(common.shape.pixel_columns(images), False)
    if not are_bytes(pixels := rows.compress(columns, axis=1)):
        raise InputError(f"{path}: has an image whose entries are not whole numbers from 0 to 255. Log them unscaled.")
    return rows.compress(~columns, axis=1), pixels.astype(np.uint8)


def _hash(values: np.ndarray) -> bytes:
    return hashlib.blake2b(values.tobytes(), digest_size=8).digest()


def _survey(entry: Path, shape: Shape, images: Images, counts: list[int]) -> list[Survey]:
    """Of each task in turn, a bounded number of rows at a time. Only now is the shape of flat files known."""
    pixels = np.append(shape.pixel_columns(images), False)
    most = min(_ROWS_AT_ONCE, _NUMBERS_AT_ONCE // len(pixels))
    with (entry / "rows.f32").open("rb") as file, (entry / "pixels.u8").open("rb") as pixel_file:

        def read(count: int) -> np.ndarray:
            numbers = np.fromfile(file, "<f4", count * (~pixels).sum()).reshape(count, -1)
            if not images:
                return numbers
            rows = np.empty((count, len(pixels)), np.float32)
            rows[:, ~pixels] = numbers
            rows[:, pixels] = np.fromfile(pixel_file, np.uint8, count * pixels.sum()).reshape(count, -1)
            return rows

        return [
            combined(Survey.of(read(min(most, count - done)), shape) for done in range(0, count, most))
            for count in counts
        ]


def _load(entry: Path) -> Table | None:
    """None if the entry is absent, or has lost a file or part of one."""
    try:
        index = json.loads((entry / "index.json").read_bytes())
        shape, images = Shape(*index["shape"]), tuple(Image(tuple(axes), *rest) for axes, *rest in index["images"])
        spans = {task: (first, count) for task, first, count in index["spans"]}
        size = (sum(count for _, count in spans.values()), shape.without(images).width + 1)
        rows = np.memmap(entry / "rows.f32", dtype="<f4", mode="r", shape=size)
        pixels = np.memmap(entry / "pixels.u8", mode="r", shape=(len(rows), 2, pixel_count(images))) if images else None
        lengths, hashes = np.load(entry / "lengths.npy"), np.load(entry / "hashes.npy")
        with np.load(entry / "surveys.npz") as stored:
            surveys = dict(zip(spans, map(Survey, *(stored[key.name] for key in fields(Survey))), strict=True))
    except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
        return None
    firsts = np.searchsorted(lengths.cumsum(), [first for first, _ in spans.values()], side="right")
    episodes = dict(zip(spans, np.split(hashes, firsts[1:]), strict=True))
    return Table(
        np.asarray(rows), shape, images, pixels, spans, lengths, index["fingerprint"], episodes, surveys, index["flat"]
    )
