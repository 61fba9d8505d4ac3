"""Between our vectors and a Gymnasium environment's actions and tasks. `name` is for messages."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_metarl.core.choices import Choices
from lit_metarl.core.errors import InputError
from lit_metarl.core.spaces import Outline, flatten, outline

MAX_OPTIONS = 10_000
# Tasks travel as float32.
_LARGEST_INTEGER = 2**24
# Beyond this, a bound only stands for "unbounded".
_LARGEST_BOUND = 1e9


def action_outline(space: spaces.Space) -> Outline:
    """Several choices also have the `shape` and `type` of the array that they are given in."""
    if isinstance(space, spaces.MultiBinary):
        switches = math.prod(space.shape)
        return outline(space) | {"choices": [2] * switches, "start": [0] * switches}
    several = {"shape": list(space.shape), "type": str(space.dtype)} if isinstance(space, spaces.MultiDiscrete) else {}
    return outline(space) | several


def action_size(name: str, space: spaces.Space) -> tuple[int, Choices]:
    """The size of our action, and its choices if it is discrete."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        choices = tuple(action_outline(space)["choices"])
        if sum(choices) > MAX_OPTIONS:
            raise InputError(f"{name}: its action space is past the limit of {MAX_OPTIONS:,} options. Use fewer.")
        return sum(choices), choices
    if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
        raise InputError(
            f"{name}: its action space {space} is not supported. "
            "Use Discrete, MultiDiscrete, MultiBinary, or a Box of floats."
        )
    largest = min(_LARGEST_BOUND, float(np.finfo(space.low.dtype).max))
    if not ((-largest < space.low) & (space.low < space.high) & (space.high < largest)).all():
        raise InputError(
            f"{name}: its action space {space} is not supported, since a policy spreads over all between the bounds. "
            f"Give the bounds that actions really have, apart from each other and within ±{largest:g}."
        )
    return spaces.flatdim(space), ()


def unusual_bounds(space: spaces.Space) -> list[list[float]] | None:
    if isinstance(space, spaces.Box) and ((space.low != -1) | (space.high != 1)).any():
        return [_as_typed(bound).tolist() for bound in (space.low, space.high)]
    return None


def _as_typed(values: np.ndarray) -> np.ndarray:
    """Flat, with the float32 nearest to 0.1 as 0.1."""
    return values.astype(np.float32).ravel().astype(str).astype(np.float64)


def action_decoder(space: Any) -> Callable[[np.ndarray], Iterable[Any]]:
    """What turns (N, A) actions, one-hot or in [-1, 1], into the N that the environment takes."""
    if isinstance(space, spaces.Discrete):
        return lambda vectors: (space.start + vectors.argmax(axis=1)).tolist()
    shape = (-1, *space.shape)
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        middle, reach = (high + low) / 2, (high - low) / 2

        def within_bounds(vectors: np.ndarray) -> np.ndarray:
            actions = middle + vectors.reshape(shape) * reach
            return np.minimum(np.maximum(actions, low), high).astype(space.dtype)  # `clip` is slower.

        return within_bounds
    own = action_outline(space)
    cuts = np.cumsum(own["choices"])[:-1]

    def chosen(vectors: np.ndarray) -> np.ndarray:
        indices = np.column_stack([part.argmax(axis=1) for part in np.split(vectors, cuts, axis=1)])
        return (indices + own["start"]).reshape(shape).astype(space.dtype)

    return chosen


def copy_of(space: Outline, observation: Any) -> Any:
    """An environment may hand out an array that it, or another instance, changes later."""
    if "parts" not in space:
        return np.array(observation)
    return {key: copy_of(part, observation[key]) for key, part in zip(space["keys"], space["parts"], strict=True)}


def flatten_all(name: str, space: Outline, observations: Sequence[Any]) -> np.ndarray:
    """(N, S), from the copies of N observations."""

    def columns(space: Outline, rows: Sequence[Any]) -> Any:
        if "parts" not in space:
            return np.array(rows)
        pairs = zip(space["keys"], space["parts"], strict=True)
        return {key: columns(part, [row[key] for row in rows]) for key, part in pairs}

    try:
        return flatten(name, space, columns(space, observations), (len(observations),))
    except (InputError, ValueError):  # They differ in shape, or one is at fault and must be named.
        return np.stack([flatten(name, space, observation) for observation in observations])


class TaskLayout:
    """Packs tasks like the `examples` into vectors, and unpacks them. A dict's entries lie in the first one's order.

    Args:
        keep_integers: Unpack an entry as integers, if it is that in every example. It may be an index.
    """

    def __init__(self, name: str, examples: Sequence[Any], *, keep_integers: bool) -> None:
        try:
            self.example = examples[0]
            self._columns = [np.array(column) for column in zip(*map(self._entries, examples), strict=True)]
            if not self._columns or any(column.dtype.kind not in "fiub" for column in self._columns):
                raise ValueError
        except (IndexError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{name}: its tasks are {str(examples)[:200]}. "
                "Make each a number, a list of numbers or a dict of those, all of one shape."
            ) from None
        if not keep_integers:
            self._columns = [column.astype(np.float64) for column in self._columns]
        if any(column.dtype.kind in "iu" and abs(column).max() > _LARGEST_INTEGER for column in self._columns):
            raise InputError(f"{name}: a task holds an integer above {_LARGEST_INTEGER:,}. Use smaller ones.")

    def _entries(self, task: Any) -> list[Any]:
        if not isinstance(self.example, Mapping):
            return [task]
        if len(task) != len(self.example):
            raise KeyError
        return [task[key] for key in self.example]

    def vectors(self, tasks: Sequence[Any]) -> np.ndarray:
        """(tasks, P)."""
        return np.array([np.concatenate([np.ravel(entry) for entry in self._entries(task)]) for task in tasks], float)

    def task(self, vector: np.ndarray) -> Any:
        entries, vector = [], _as_typed(vector)
        for column in self._columns:
            own, vector = vector[: column[0].size], vector[column[0].size :]
            entry = own.reshape(column.shape[1:]).astype(column.dtype)
            entries.append(entry if entry.ndim else entry.item())
        return dict(zip(self.example, entries, strict=True)) if isinstance(self.example, Mapping) else entries[0]
