"""What a table's columns stand for: which are choices, and the bounds of the other actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError, listing
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.scaling import ActionBounds
from lit_metarl.data.datasets.tables.cells import FEW_VALUES
from lit_metarl.data.datasets.tables.headers import Roles
from lit_metarl.data.datasets.tables.rows import Key, Rows
from lit_metarl.data.datasets.tables.schema import Column, Schema, spelling

_BOOLEANS = {"false": False, "true": True}
#: YAML reads these words as booleans, also where a user means them as labels.
_IN_YAML = {"false": ("off", "no"), "true": ("on", "yes")}


@dataclass(frozen=True)
class Stated:
    """What the user, a family or a trained agent says of the columns, in place of what their values suggest."""

    action_bounds: Any = None
    action_choices: Any = None
    schema: Schema | None = None
    #: The name of the family, if the bounds or choices are its own.
    by_family: str | None = None

    def headers(self) -> Roles:
        """In the order that a trained agent has them."""
        roles = {"observation": self.schema.observation, "action": self.schema.action} if self.schema else {}
        return {role: [column.header for column in own] for role, own in roles.items()}

    def labels(self) -> dict[Key, list[Any]]:
        if self.schema is not None:
            roles = {"observation": self.schema.observation, "action": self.schema.action}
            return {
                (role, at): each.labels for role, own in roles.items() for at, each in enumerate(own) if each.labels
            }
        choices = enumerate(self.action_choices if isinstance(self.action_choices, list | tuple) else ())
        lists = ((index, own) for index, own in choices if isinstance(own, list | tuple))
        return {
            ("action", index): list(own) for index, own in lists if any(isinstance(each, str | bool) for each in own)
        }


def interpret(rows: Rows, stated: Stated) -> Schema:
    """The schema of rows, whose labels then get their codes in it."""
    known = stated.labels()
    columns = {
        role: [Column(rows.headers[key], _labels(rows, key, known.get(key))) for key in rows.keys_of(role)]
        for role in ("observation", "action")
    }
    if (schema := stated.schema) is None:
        return Schema(columns["observation"], columns["action"], *_action_space(rows, columns["action"], stated))
    for role, own in (("observation", schema.observation), ("action", schema.action)):
        if [column.labels for column in columns[role]] != [column.labels for column in own]:
            raise InputError(
                f"{rows.paths[0]}: its {role} columns {listing(rows.roles[role])} are not of the kinds that the agent "
                f"learned from, which were {listing(column.header for column in own)}. Give those, in that order."
            )
    _check_choices(rows, schema.action_choices or [])
    return schema


def _labels(rows: Rows, key: Key, known: list[Any] | None) -> list[Any] | None:
    """Sorted, so that their codes do not depend on the order of the rows."""
    if key not in rows.labels:
        return None
    texts = list(rows.labels[key].codes)
    spelt = {spelling(text): text for text in reversed(texts)}
    if known is None:
        known = [False, True] if spelt.keys() <= _BOOLEANS.keys() else [spelt[name] for name in sorted(spelt)]
    words = [
        next((word for word in _IN_YAML.get(spelling(each), ()) if word in spelt), spelling(each)) for each in known
    ]
    known = [each if spelling(each) == word else spelt[word] for each, word in zip(known, words, strict=True)]
    codes = np.array(
        [*(words.index(spelling(text)) if spelling(text) in words else -2 for text in texts), -1], np.int32
    )
    for own in (key, ("next_observation", key[1])) if key[0] == "observation" else (key,):
        if (old := rows.values.get(own)) is not None:
            unknown = np.flatnonzero(codes[old] == -2)
            for text in (texts[code] for code in old[unknown[:1]]):
                rows.refuse(unknown, own, f"{text!r} is none of {listing(known)}. Correct it.")
            rows.values[own] = codes[old]
    return known


def _action_space(rows: Rows, columns: list[Column], stated: Stated) -> tuple[Any, Any]:
    """The bounds, or else the choices."""
    logged = [rows.values[key][~rows.blank(key)] for key in rows.keys_of("action")]
    for key in (key for key, values in zip(rows.keys_of("action"), logged, strict=True) if not len(values)):
        rows.refuse(np.arange(1), key, "is blank. Fill it in.")
    for column in (column for column in columns if stated.by_family and isinstance((column.labels or [0])[0], str)):
        raise InputError(
            f"{rows.paths[0]}: nothing tells which of {stated.by_family}'s actions the labels of {column.header!r} "
            f"are. List them in its order, as in action_choices: [[{listing(column.labels or ())}]]."
        )
    if stated.action_bounds is not None:
        return _stated_bounds(rows, columns, stated.action_bounds), None
    if (given := stated.action_choices) is not None:
        given = list(given) if isinstance(given, list | tuple) else [given]
        if len(given) != len(columns):
            raise InputError(
                f"action_choices has {len(given)} entries. Give one for each of {listing(rows.roles['action'])}."
            )
        choices = ActionOptions(
            [len(each.labels) if each.labels else own for each, own in zip(columns, given, strict=True)]
        )
        _check_choices(rows, choices.listed())
        return None, choices.listed()
    options = [
        list(range(len(each.labels))) if each.labels else _few(values)
        for each, values in zip(columns, logged, strict=True)
    ]
    if all(options):
        return None, options
    for column, own, values in zip(columns, options, logged, strict=True):
        if column.labels or (own and len(own) > 1):
            raise InputError(
                f"{rows.paths[0]}: the action {column.header!r} is a choice, and another is continuous, but an agent's "
                "actions are all of one kind. Give action_choices for all, or for numbers action_bounds."
            )
        if values.min() == values.max():
            raise InputError(
                f"{rows.paths[0]}: the action {column.header!r} never changes. Leave it out of columns.action."
            )
    return [[float(str(extreme(values))) for values in logged] for extreme in (np.min, np.max)], None


def _few(values: np.ndarray) -> list[float] | None:
    distinct = np.unique(values) if (values == values.round()).all() else None
    return distinct.tolist() if distinct is not None and len(distinct) <= FEW_VALUES else None


def _stated_bounds(rows: Rows, columns: list[Column], given: Any) -> list[list[float]]:
    ActionBounds(given, len(columns))
    low, high = (np.broadcast_to(np.asarray(bound, dtype=float), len(columns)) for bound in given)
    for key, column, least, most in zip(rows.keys_of("action"), columns, low, high, strict=True):
        rows.refuse(np.arange(bool(column.labels)), key, "holds labels, which have no bounds. Leave action_bounds out.")
        outside = abs(rows.values[key] - (least + most) / 2) > (most - least) * (0.5 + 4e-6)
        rows.refuse(
            np.flatnonzero(outside), key, f"lies outside the action_bounds {least:g} to {most:g}. Correct either."
        )
    return [low.tolist(), high.tolist()]


def _check_choices(rows: Rows, choices: list[list[float]]) -> None:
    for key, options in zip(rows.keys_of("action"), choices, strict=False):
        other = ~np.isin(rows.values[key], np.array(options, np.float32)) & ~rows.blank(key)
        rows.refuse(
            np.flatnonzero(other),
            key,
            f"is none of the options {listing(f'{each:g}' for each in options)}. Correct it, or action_choices.",
        )
