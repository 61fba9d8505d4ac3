"""What depends on the number of an update: its schedules and its random streams.

Both can be extended to other types of number, since a recorded update must be told how they follow from it.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

from lit_metarl.core.random import Stream

_FINAL_FACTOR = 0.02


@singledispatch
def value_at(update: Any, schedule: Callable[[int], float]) -> Any:
    return schedule(update)


@singledispatch
def stream_at(update: Any, streams: Callable[[int], Stream]) -> Stream:
    return streams(update)


def decayed(update: int, decay_updates: int | None) -> Any:
    """A factor that falls linearly from 1 to 0.02 over `decay_updates`, and stays there."""
    return value_at(update, lambda number: max(1 - number / decay_updates, _FINAL_FACTOR) if decay_updates else 1)
