"""One episode file of a goal_idx folder. In memory an episode is (T, 2S + A + 1) float32 rows:
observation, action, reward, next observation.
"""

import gc
import io
import math
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from lit_metarl.core.errors import InputError
from lit_metarl.core.spaces import Images, Outline, only_bytes, pixel_count, pixel_mask
from lit_metarl.data.datasets.files.inert_pickle import ForeignPickle, cell_outline, load_cells, stack_cells

MAX_FILE_BYTES = 64 * 2**20
_REMEDY = "Replace the file, or remove it."


class Shape(NamedTuple):
    observation_size: int
    action_size: int

    @property
    def width(self) -> int:
        return 2 * self.observation_size + self.action_size + 1

    @property
    def columns(self) -> dict[str, slice | int]:
        """Where each part of a transition lies in a row."""
        reward = self.observation_size + self.action_size
        return {
            "observation": slice(0, self.observation_size),
            "action": slice(self.observation_size, reward),
            "reward": reward,
            "next_observation": slice(reward + 1, self.width),
        }

    def without(self, images: Images) -> "Shape":
        return Shape(self.observation_size - pixel_count(images), self.action_size) if images else self

    def pixel_columns(self, images: Images) -> np.ndarray:
        """(width,): which columns belong to those images."""
        pixels = pixel_mask(images, self.observation_size)
        return np.concatenate([pixels, np.zeros(self.action_size + 1, dtype=bool), pixels])

    def __str__(self) -> str:
        return f"observations of size {self.observation_size} and actions of size {self.action_size}"


class Episode(NamedTuple):
    rows: np.ndarray
    #: None for a flat file, which does not say where its columns part.
    shape: Shape | None
    #: Whether it ended in a terminal state. None if only its length can tell.
    terminal: bool | None = None
    #: The shape and type of its observations, if its file holds them as arrays of several axes.
    space: Outline | None = None


def read_episode(path: Path) -> Episode:
    """Read either layout. Nothing in the file is run."""
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: {size / 2**20:,.0f} MiB is past the limit of {MAX_FILE_BYTES // 2**20} MiB per file. "
                "Store one episode per file."
            )
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {_REMEDY}") from None
    try:
        # Overflow is reported below, as an infinity.
        with warnings.catch_warnings(action="ignore"), _collector_paused():
            episode = _parse(content)
    except ForeignPickle as error:
        raise InputError(f"{path}: not read, because {error}. {_REMEDY}") from None
    except _WrongLayout as error:
        raise InputError(
            f"{path}: holds {error}, where an episode is T rows of observation, action, reward and "
            f"next observation. {_REMEDY}"
        ) from None
    except Exception:  # Damage surfaces as almost any error type.
        raise InputError(f"{path}: truncated, damaged or not a NumPy file. {_REMEDY}") from None
    finite = np.isfinite(episode.rows).all(axis=1)
    if not finite.all():
        raise InputError(f"{path}: row {finite.argmin()} holds a NaN or infinite value. {_REMEDY}")
    return episode


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A pickle's thousands of short-lived objects would set the garbage collector off, and double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _WrongLayout(ValueError):
    pass


def _parse(content: bytes) -> Episode:
    file = io.BytesIO(content)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    is_table = len(shape) == 2 and shape[0] >= 1

    if is_table and dtype.kind in "fiu" and shape[1] >= 4:
        values = np.frombuffer(content, dtype, count=math.prod(shape), offset=file.tell())
        return Episode(values.reshape(shape, order="F" if fortran_order else "C").astype(np.float32), None)
    if not (is_table and dtype.kind == "O" and shape[1] == 4):
        raise _WrongLayout(f"an array of shape {shape} and type {dtype}")

    cells = load_cells(file.read())
    if len(cells) != math.prod(shape):
        raise ForeignPickle("its contents do not fill its shape")
    columns = [stack_cells(cells[column::4], MAX_FILE_BYTES // 4) for column in range(4)]
    observation, action, reward, next_observation = sizes = [column.shape[1] for column in columns]
    if reward != 1 or observation != next_observation:
        raise _WrongLayout(f"cells of sizes {sizes}")
    rows = np.concatenate(columns, axis=1, dtype=np.float32)
    return Episode(rows, Shape(observation, action), space=cell_outline(cells[0]))


def shapes_that_chain(rows: np.ndarray) -> list[Shape]:
    """The readings of flat rows in which each next observation is the following row's observation."""
    width = rows.shape[1]
    return [
        Shape(size, width - 2 * size - 1)
        for size in range(1, width // 2)
        if np.array_equal(rows[:-1, -size:], rows[1:, :size])
    ]


def episode_bytes(rows: np.ndarray, shape: Shape, images: Images = ()) -> bytes:
    """An episode file in the standard layout, which NumPy 1 and 2 both load. Observations of bytes stay bytes."""
    cells = np.empty((len(rows), 4), dtype=object)
    as_bytes = ("observation", "next_observation") if only_bytes(images, shape.observation_size) else ()
    for index, (name, where) in enumerate(shape.columns.items()):
        column = rows[:, where].astype(np.uint8) if name in as_bytes else rows[:, where]
        cells[:, index] = np.fromiter(column if column.ndim == 2 else column.tolist(), object, len(rows))
    file = io.BytesIO()
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(cells))
    # The original loaders run on NumPy 1.19, which has only the old module name. NumPy 2 knows both.
    file.write(pickle.dumps(cells, protocol=3).replace(b"numpy._core.multiarray", b"numpy.core.multiarray", 1))
    return file.getvalue()
