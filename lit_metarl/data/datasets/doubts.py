"""Where logs leave their meaning open, or contradict it. `fit` stops at the first doubt, and `inspect` lists all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lit_metarl.data.datasets.survey import Survey, combined
from lit_metarl.data.episodes import Shape
from lit_metarl.data.manifest import Manifest
from lit_metarl.data.units import ActionBounds, Bounds
from lit_metarl.runtime.errors import listing

if TYPE_CHECKING:
    from lit_metarl.envs.family import TaskFamily

#: Actions that never reach this far are unlikely to have been free in [-1, 1].
_LEAST_REACH = 0.25


@dataclass(frozen=True)
class Known:
    """What the user, a manifest or a family has said about logs. None stands for nothing."""

    action_bounds: Bounds | None = None
    action_size: int | None = None
    #: Whether an episode's length tells why it ended, or that plays no part.
    endings: bool = False


def known_about(
    longest: int,
    family: TaskFamily | None,
    manifest: Manifest | None,
    action_bounds: Bounds | None,
    action_size: int | None,
    episode_limit: int | None,
) -> Known:
    """From the user's settings, and what the family and the manifest add for logs with that longest episode."""
    ours = family is not None or bool(manifest and manifest.behaviour)
    limit = episode_limit or (manifest and manifest.episode_limit)
    return Known(
        action_bounds or ([-1, 1] if ours else None),
        action_size or (family.action_size if family else None),
        endings=bool(limit) or (family is not None and (not family.terminates or family.horizon == longest)),
    )


def doubts(
    root: Path, surveys: Mapping[Path, Survey], shape: Shape, *, flat: bool, longest: int, known: Known
) -> Iterator[str]:
    """From the survey of each task's or file's rows, by its place. `flat` files do not say where their columns part."""
    whole, actions = combined(surveys.values()), shape.columns["action"]
    if known.action_size not in (None, shape.action_size):
        yield f"{root}: action_size is {known.action_size}, but the files have {shape}. Correct it, or the files."
    if flat and known.action_size is None and (column := _flag_column(whole, shape)) is not None:
        yield (
            f"{root}: column {column} of its flat rows looks like a done flag, as it is 0 or 1 and the same on all "
            "steps but an episode's last. Remove it, since a row is observation, action, reward and next observation. "
            f"If it belongs to those, set action_size to {shape.action_size}."
        )

    bounds = ActionBounds(known.action_bounds or [-1, 1], shape.action_size)
    low, high = whole.extremes[0, actions].min(), whole.extremes[1, actions].max()
    if outside := [place for place, own in surveys.items() if not bounds.hold(own.extremes[:, actions])]:
        yield (
            f"{listing(outside, 3)}: actions lie outside action_bounds {known.action_bounds or [-1, 1]}, as they run "
            f"from {low:.4g} to {high:.4g}. Give the true action_bounds, or clip the actions as the environment did."
        )
    elif known.action_bounds is None and (low >= 0 or high <= 0 or max(-low, high) < _LEAST_REACH):
        yield (
            f"{root}: its actions run only from {low:.4g} to {high:.4g}, but an agent would act in all of [-1, 1]. "
            "Give the true action_bounds, even if they are [-1, 1]."
        )

    if frozen := [place for place, own in surveys.items() if own.jumps and not own.motion.any()]:
        yield (
            f"{listing(frozen, 3)}: every next observation equals its own row's observation, although those change "
            "from row to row. A logger may have kept an array that the environment then changed. Log copies."
        )
    if not known.endings and whole.shortest_unexplained < longest:
        yield (
            f"{root}: its episodes have {whole.shortest_unexplained:.0f} to {longest} steps, and nothing says which "
            "ended in a terminal state. Set episode_limit to the collector's time limit if all shorter ones did, or "
            "list those that did in each folder's terminals.json."
        )


def _flag_column(survey: Survey, shape: Shape) -> int | None:
    """One that would be taken for an action or the reward, counted from 0."""
    low, high = survey.inner_extremes
    flags = (low == high) & np.isin(low, (0, 1)) & np.isin(survey.extremes, (0, 1)).all(axis=0)
    between = range(shape.observation_size, shape.width - shape.observation_size)
    return next((column for column in between if flags[column]), None) if shape.action_size > 1 else None
