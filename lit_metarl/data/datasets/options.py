"""Discrete actions as users have them: for each of K choices, the value of the option that was taken.

Shapes: A is the number of options in all choices together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.manifest import Manifest

if TYPE_CHECKING:
    from lit_metarl.core.family import TaskFamily

#: A number of options, which are then 0, 1, ...; or for each choice that, or the values of its options.
Given = int | Sequence[int | Sequence[float]]
_MOST_OPTIONS = 10_000
#: Logs of at least so many rows, none of whose action columns takes more values than this, look like choices.
_LEAST_ROWS, _FEW_VALUES = 50, 8


class ActionOptions:
    """Maps between the (..., K) values of an action and its (..., A) one-hot vectors."""

    def __init__(self, given: Given) -> None:
        try:
            parts = list(given) if isinstance(given, Sequence) else [given]
            if not 0 < sum(len(part) if isinstance(part, Sequence) else part for part in parts) <= _MOST_OPTIONS:
                raise ValueError
            options = [np.array(part if isinstance(part, Sequence) else range(part), np.float64) for part in parts]
            if not all(own.ndim == 1 and 0 < len({*own[np.isfinite(own)]}) == len(own) for own in options):
                raise ValueError
        except (TypeError, ValueError):
            raise InputError(
                f"action_choices is {str(given)[:200]}. Give a number of options, or for each column of the action "
                f"that or a list of its distinct values. The limit is {_MOST_OPTIONS:,} options."
            ) from None
        self.choices = tuple(map(len, options))
        #: (A,) each: the choice that an option belongs to, and its value.
        self.columns, self.values = np.repeat(np.arange(len(options)), self.choices), np.concatenate(options)
        #: Where each choice's options begin.
        self.offsets = np.cumsum([0, *self.choices[:-1]])
        self.whole = bool((self.values == self.values.round()).all())

    @classmethod
    def of_space(cls, outline: Mapping[str, Any]) -> ActionOptions:
        pairs = zip(outline["start"], outline["choices"], strict=True)
        return cls([range(start, start + count) for start, count in pairs])

    @classmethod
    def of_family(cls, family: TaskFamily) -> ActionOptions:
        return cls.of_space(family.own_spaces["action"]) if family.own_spaces else cls(family.action_choices)

    def listed(self) -> list[list[float]]:
        """The values of each choice's options."""
        return [part.tolist() for part in np.split(self.values, self.offsets[1:])]

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(..., K) -> (..., A) flags. A value that is no option leaves its choice empty."""
        return values[..., self.columns].astype(np.float32) == self.values.astype(np.float32)

    def decode(self, one_hot: np.ndarray) -> np.ndarray:
        """(A,) -> (K,)."""
        values = self.values[one_hot > 0]
        return values.astype(np.int64) if self.whole else values

    def is_one_hot(self, logged_size: int) -> bool:
        return logged_size == len(self.values) != len(self.choices)

    def hold(self, logged: np.ndarray) -> np.ndarray:
        """(rows, K or A) -> (rows,): whether each takes exactly one option in every choice."""
        flags = logged if self.is_one_hot(logged.shape[1]) else self.encode(logged)
        taken = np.add.reduceat(flags.astype(np.float64), self.offsets, axis=1)
        return (taken == 1).all(axis=1) & np.isin(flags, (0, 1)).all(axis=1)


def logged_options(
    owner: object, given: Given | None, family: TaskFamily | None, manifest: Manifest | None, size: int
) -> ActionOptions | None:
    """For logs whose actions have `size` columns: as the user has given them, or else the family or the manifest."""
    if given is None and manifest is not None and not (family and family.discrete):
        given = manifest.action_choices
    known = family.action_choices if family else None
    if given is not None:
        options = ActionOptions(given)
        if family is not None and known != options.choices:
            has = f"choices of {list(known)} options" if known else "continuous actions"
            raise InputError(f"{owner}: action_choices is {given}, but {family.name} has {has}. Correct either.")
    elif family is not None and known:
        options = ActionOptions.of_family(family)
    else:
        return None
    if size not in (len(options.choices), len(options.values)):
        raise InputError(
            f"{owner}: its actions have {size} column(s), but choices of {list(options.choices)} options need "
            f"{len(options.choices)}, or as one-hot vectors {len(options.values)}. Correct action_choices or family."
        )
    return options


def check_options(owner: object, options: ActionOptions, logged: np.ndarray) -> None:
    """Of (rows, K or A) logged actions."""
    for action in logged[~options.hold(logged)][:1]:
        wanted = "one-hot" if options.is_one_hot(len(action)) else f"among the options {str(options.listed())[:200]}"
        raise InputError(
            f"{owner}: the action {action.tolist()} is not {wanted}. Correct action_choices, or the files."
        )


def apparent_options(logged: np.ndarray) -> Given | None:
    """What `action_choices` would be, if (rows, any) actions take so few values that they look like choices."""
    values = [np.unique(column) for column in logged.T]
    if len(logged) < _LEAST_ROWS or not 1 < max(map(len, values)) <= _FEW_VALUES:
        return None
    # One-hot vectors side by side: each ends at the column where all rows add up to the next whole number.
    totals = logged.cumsum(axis=1)
    same = np.flatnonzero((totals == totals[0]).all(axis=0) & (totals[0] > 0))
    ends = list({totals[0, column]: column for column in same}.values())
    counts = np.diff([-1, *ends]).tolist()
    if sum(counts) == len(values) > len(counts) and ActionOptions(counts).hold(logged).all():
        return counts if len(counts) > 1 else counts[0]
    return [[int(value) if value % 1 == 0 else float(str(value)) for value in own] for own in values]
