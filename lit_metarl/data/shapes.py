"""Holding all files of a dataset to one shape."""

from pathlib import Path

from lit_metarl.data.episodes import Episode, Shape, shapes_that_chain
from lit_metarl.runtime.errors import InputError


class CommonShape:
    """The shape of the files seen so far. Flat files give only their width, so theirs is worked out.

    Args:
        observation_size: Where the columns of flat files part, if the family or the user has said.
    """

    def __init__(self, observation_size: int | None = None) -> None:
        self._observation_size = observation_size
        self._first: tuple[Path, int] | None = None
        self._known: tuple[Path, Shape] | None = None

    def add(self, path: Path, episode: Episode) -> None:
        width = episode.rows.shape[1]
        first_path, first_width = self._first = self._first or (path, width)
        if self._known and episode.shape and episode.shape != self._known[1]:
            raise _differs(path, episode.shape, *self._known)
        if width != first_width:
            raise _differs(path, f"{width} numbers per row", first_path, first_width)
        if not self._known and (shape := episode.shape or self._flat_shape(episode)):
            self._known = (path, shape)

    def _flat_shape(self, episode: Episode) -> Shape | None:
        size, width = self._observation_size, episode.rows.shape[1]
        if size and width > 2 * size + 1:
            return Shape(size, width - 2 * size - 1)
        readings = shapes_that_chain(episode.rows)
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


def _differs(path: Path, found: object, other: Path, expected: object) -> InputError:
    return InputError(
        f"{path}: its shape differs from the other files': {found}, but {other} has {expected}. "
        "Keep one environment's files per dataset."
    )
