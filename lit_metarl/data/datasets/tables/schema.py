"""How a table's columns became vectors. A checkpoint keeps this, so that an agent speaks the user's own terms."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from lit_metarl.core.errors import InputError, listing


def spelling(label: Any) -> str:
    """What two labels share if they are the same."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    return text.removesuffix(".") or text


@dataclass(frozen=True)
class Column:
    header: str
    #: If it holds texts or booleans: each once. A label's code is its place here.
    labels: list[Any] | None = None

    def code(self, value: Any) -> Any:
        if self.labels is None:
            return value
        known = [spelling(label) for label in self.labels]
        if (
            own := spelling(bool(value) if isinstance(self.labels[0], bool) and value in (0, 1) else value)
        ) not in known:
            raise InputError(
                f"{self.header} is {value!r}, but the logs had only {listing(self.labels)}. Give one of those."
            )
        return known.index(own)


@dataclass(frozen=True)
class Schema:
    observation: list[Column]
    action: list[Column]
    #: For continuous actions: the lowest and the highest of each column.
    action_bounds: list[list[float]] | None
    #: For discrete ones: each column's options, as values or as the codes of its labels.
    action_choices: list[list[float]] | None

    @classmethod
    def from_record(cls, stored: Mapping[str, Any]) -> Self:
        observation, action = ([Column(**column) for column in stored[role]] for role in ("observation", "action"))
        return cls(observation, action, stored["action_bounds"], stored["action_choices"])

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    def vectors(self, codes: np.ndarray) -> np.ndarray:
        """(..., columns) observations -> (..., S), with labels one-hot."""
        if not any(column.labels for column in self.observation):
            return codes
        parts = zip(self.observation, np.split(codes, len(self.observation), axis=-1), strict=True)
        return np.concatenate(
            [part == np.arange(len(column.labels)) if column.labels else part for column, part in parts],
            -1,
            dtype=np.float32,
        )

    def speaks_of(self, observation: Any) -> bool:
        """Whether it is given by the table's columns, and not as a simulator has it."""
        if hasattr(observation, "keys"):
            return bool(
                {spelling(column.header) for column in self.observation} & set(map(spelling, observation.keys()))
            )
        return np.size(np.array(observation, dtype=object)) == len(self.observation)

    def observation_vector(self, given: Any) -> np.ndarray:
        return self.vectors(_codes("observation", self.observation, given))

    def action_codes(self, given: Any) -> np.ndarray:
        return _codes("action", self.action, given)

    def action_of(self, values: np.ndarray) -> Any:
        """From each column's value or code. One column gives its label, and several a list."""
        pairs = zip(self.action, values.tolist(), strict=True)
        own = [column.labels[int(value)] if column.labels else value for column, value in pairs]
        return own if len(own) > 1 else own[0]


def as_rows(given: Any) -> Any:
    """A data frame, or any other mapping from headers to columns, as one mapping for each row."""
    if not hasattr(given, "keys"):
        return given
    keys = list(given.keys())
    return [dict(zip(keys, row, strict=True)) for row in zip(*(given[key] for key in keys), strict=True)]


def _codes(role: str, columns: Sequence[Column], given: Any) -> np.ndarray:
    """(columns,), from values by header or in the columns' order."""
    headers = [column.header for column in columns]
    if hasattr(given, "keys"):  # Also a data frame's row.
        by_name = {spelling(key): given[key] for key in given.keys()}  # noqa: SIM118
        if missing := [header for header in headers if spelling(header) not in by_name]:
            raise InputError(f"The {role} lacks {listing(missing)}. Give a value for each of {listing(headers)}.")
        given = [by_name[spelling(header)] for header in headers]
    values = np.ravel(np.array(given, dtype=object))
    if len(values) != len(columns):
        raise InputError(f"The {role} has {len(values)} value(s). Give one for each of {listing(headers)}.")
    codes = [column.code(value) for column, value in zip(columns, values, strict=True)]
    try:
        return np.array(codes, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"The {role} is {str(given)[:200]}, with text where the logs had numbers. Correct it."
        ) from None
