"""Holding all files of a dataset to one shape."""

from pathlib import Path

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.files.episodes import Episode, Shape, shapes_that_chain


class CommonShape:
    """The shape of the files seen so far. Flat files give only their width, so theirs is worked out.

    Args:
        observation_size: Where the columns of flat files part, if the family or the user has said.
    """

    def __init__(self, observation_size: int | None = None) -> None:
        self.observation_size = observation_size
        self._first: tuple[Path, int] | None = None
        self._known: tuple[Path, Shape] | None = None
        #: Whether no file has said where its columns part.
        self.flat = True

    def add(self, path: Path, episode: Episode) -> None:
        width, self.flat = episode.rows.shape[1], self.flat and episode.shape is None
        first_path, first_width = self._first = self._first or (path, width)
        if self._known and episode.shape and episode.shape != self._known[1]:
            raise _differs(path, episode.shape, *self._known)
        if width != first_width:
            raise _differs(path, f"{width} numbers per row", first_path, first_width)
        if not self._known and (shape := episode.shape or self._flat_shape(path, episode)):
            self._known = (path, shape)

    def _flat_shape(self, path: Path, episode: Episode) -> Shape | None:
        rows, size, width = episode.rows, self.observation_size, episode.rows.shape[1]
        readings = shapes_that_chain(rows)
        if len(rows) > 2 and not readings and any(shapes_that_chain(rows[:, :-extra]) for extra in (1, 2)):
            raise InputError(
                f"{path}: its next observation is followed by another column, such as a done flag or the reward. "
                "Store each row as observation, action, reward and next observation."
            )
        if size and width > 2 * size + 1:
            shape = Shape(size, width - 2 * size - 1)
            if len(rows) > 2 and readings and shape not in readings:
                raise InputError(
                    f"{path}: its rows follow one another as {readings[-1]}, and not with the observation_size "
                    f"{size}. Correct that or the family."
                )
            if not readings and len(rows) > 2 and (start := _where_it_chains(rows, size)):
                raise InputError(
                    f"{path}: its next observation begins in column {start}, and not at the end of the row. "
                    "Store each row as observation, action, reward and next observation."
                )
            return shape
        return readings[0] if len(readings) == 1 else None

    @property
    def shape(self) -> Shape:
        if self._known:
            return self._known[1]
        assert self._first is not None
        raise InputError(
            f"{self._first[0]}: cannot tell which of its {self._first[1]} flat columns are the observation. "
            "Set observation_size or family."
        )


def _where_it_chains(rows: np.ndarray, size: int) -> int | None:
    """The first of the columns that hold each following row's observation, if that moves at all."""
    following = rows[1:, :size]
    starts = range(size, rows.shape[1] - size) if (following != following[0]).any() else ()
    return next((start for start in starts if np.array_equal(rows[:-1, start : start + size], following)), None)


def _differs(path: Path, found: object, other: Path, expected: object) -> InputError:
    return InputError(
        f"{path}: its shape differs from the other files': {found}, but {other} has {expected}. "
        "Keep one environment's files per dataset."
    )
