"""Errors that end a command with a message instead of a traceback, and helpers that word them."""

import difflib
import math
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the user's input. The message names the file or key, the cause and the remedy."""


class TrainingDiverged(RuntimeError):
    """A loss or a weight stopped being finite. No checkpoint holds the spoiled state."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them all."""
    choices = sorted(set(known))
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listing(choices, 20)}."


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def require_range(low: float, high: float = math.inf, /, **settings: float | None) -> None:
    """Refuse any of the named settings that is given and lies outside [low, high]."""
    for key, value in settings.items():
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            wanted = f"of at least {low}" if high == math.inf else f"between {low} and {high}"
            raise InputError(f"{key} is {value}, which is out of range. Give a number {wanted}.")


def require_choice(key: str, value: str, known: Iterable[str]) -> None:
    choices = list(known)
    if value not in choices:
        raise InputError(f"{key} cannot be {value!r}. {suggest(value, choices)}")
