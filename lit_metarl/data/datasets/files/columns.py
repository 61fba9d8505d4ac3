"""Transitions that come as one array per key, with all episodes end to end. Shapes: R rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.core.spaces import Outline, are_bytes, as_bytes, flatten, images_in
from lit_metarl.data.datasets.files.episodes import Episode, Shape

NUMBERS = ("observation", "action", "reward", "next_observation")
#: The `NUMBERS` as (R, any) float32, and `terminated` and perhaps `truncated` as (R,) flags.
Columns = dict[str, np.ndarray]


def as_columns(owner: object, arrays: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Columns:
    """Refuse arrays that are not R transitions. Messages give their `owner`, and any other `names` of the keys."""
    columns: Columns = {}
    for key, given in arrays.items():
        values, name = np.asarray(given), (names or {}).get(key, key)
        rows, vector = len(columns.get("observation", np.atleast_1d(values))), key in NUMBERS and key != "reward"
        if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
            problem = f"has shape {values.shape} and type {values.dtype}, where (rows, size) numbers belong"
        elif len(values) != rows:
            problem = f"has {len(values):,} rows, but there are {rows:,} observations"
        elif not vector and values.size != rows:
            problem = f"has shape {values.shape}, where one number per row belongs"
        elif key == "next_observation" and values.size != columns["observation"].size:
            problem = f"has shape {values.shape}, but the observations have {columns['observation'].shape}"
        elif key not in NUMBERS and not np.isin(values, (0, 1)).all():
            problem = "holds values other than 0 and 1"
        else:
            with np.errstate(over="ignore"):
                columns[key] = values.reshape(rows, -1).astype(np.float32) if key in NUMBERS else values.ravel() != 0
            if (finite := np.isfinite(columns[key]).reshape(rows, -1).all(axis=1)).all():
                continue
            problem = f"holds a NaN or infinite value in row {finite.argmin()}"
        raise InputError(f"{owner}: {name} {problem}. Correct that, or leave the task out.")
    return columns


def flat_observations(owner: object, space: Outline, observations: Any) -> np.ndarray:
    """(R, S), from arrays that are nested as the space is, each with R rows."""
    try:
        first, part = observations, space
        while "parts" in part:
            first, part = first[part["keys"][0]], part["parts"][0]
        flat = flatten(owner, space, observations, (len(first),))
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{owner}: its observations are not arrays of {space} ({error!r}). Make them agree.") from None
    if not all(are_bytes(flat[:, image.span]) for image in as_bytes(images_in(space))):
        raise InputError(f"{owner}: has an image that is not of bytes, as its space is. Make them agree.")
    return flat


def follows(columns: Columns) -> np.ndarray:
    """(R - 1,): whether the next row begins where this one ended."""
    return np.all(columns["next_observation"][:-1] == columns["observation"][1:], axis=1)


def split_episodes(columns: Columns) -> list[Episode]:
    """An episode ends where it terminates or is truncated. Without `truncated`, where the next row does not follow."""
    cut = columns["truncated"][:-1] if "truncated" in columns else ~follows(columns)
    ends = (np.flatnonzero(cut | columns["terminated"][:-1]) + 1).tolist()
    return [as_episode(columns, slice(*span)) for span in pairwise([0, *ends, None])]


def as_episode(columns: Columns, rows: slice) -> Episode:
    shape = Shape(columns["observation"].shape[1], columns["action"].shape[1])
    return Episode(np.hstack([columns[key][rows] for key in NUMBERS]), shape, bool(columns["terminated"][rows][-1]))
