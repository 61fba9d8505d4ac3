"""Where logs leave their meaning open, or contradict it. `fit` stops at the first doubt, and `inspect` lists all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lit_metarl.core.errors import listing
from lit_metarl.data.datasets.checks.survey import Chain, Survey, combined
from lit_metarl.data.datasets.files.episodes import Shape
from lit_metarl.data.datasets.manifest import Manifest
from lit_metarl.data.datasets.options import apparent_options
from lit_metarl.data.datasets.scaling import ActionBounds, Bounds

if TYPE_CHECKING:
    from lit_metarl.core.family import TaskFamily

#: Actions that never reach this far are unlikely to have been free in [-1, 1].
_LEAST_REACH = 0.25
#: From here on, float32 rounds by more than a hundredth.
_FAR = 1e5


@dataclass(frozen=True)
class Known:
    """What the user, a manifest or a family has said about logs. None stands for nothing."""

    action_bounds: Bounds | None = None
    action_size: int | None = None
    #: Whether an episode's length tells why it ended, or that plays no part.
    endings: bool = False
    #: Whether the actions are known to be choices.
    discrete: bool = False


def known_about(
    longest: int,
    family: TaskFamily | None,
    manifest: Manifest | None,
    action_bounds: Bounds | None,
    action_size: int | None,
    episode_limit: int | None,
    discrete: bool = False,
) -> Known:
    """From the user's settings, and what the family and the manifest add for logs with that longest episode."""
    ours = family is not None or bool(manifest and manifest.behaviour)
    limit = episode_limit or (manifest and manifest.episode_limit)
    return Known(
        action_bounds or ([-1, 1] if ours else None),
        action_size or (family.action_size if family and not discrete else None),
        endings=bool(limit) or (family is not None and (not family.terminates or family.horizon == longest)),
        discrete=discrete,
    )


def ambiguities(
    root: Path,
    surveys: Mapping[Path, Survey],
    shape: Shape,
    sample: np.ndarray,
    *,
    flat: bool,
    longest: int,
    known: Known,
) -> Iterator[str]:
    """From the survey of each task's or file's rows by its place, and a `sample` of all actions.

    `flat` files do not say where their columns part.
    """
    whole = combined(surveys.values())
    if known.action_size not in (None, shape.action_size):
        yield f"{root}: action_size is {known.action_size}, but the files have {shape}. Correct it, or the files."
    if flat and known.action_size is None and not known.discrete and (column := _flag_column(whole, shape)) is not None:
        yield (
            f"{root}: column {column} of its flat rows looks like a done flag, as it is 0 or 1 and the same on all "
            "steps but an episode's last. Remove it, since a row is observation, action, reward and next observation. "
            f"If it belongs to those, set action_size to {shape.action_size}."
        )

    if not known.discrete:
        if known.action_bounds is None and (options := apparent_options(sample)):
            yield (
                f"{root}: its actions take only a few values, as choices do. If they are choices, set action_choices "
                f"to {options}. If an agent may act in between, give the true action_bounds."
            )
        else:
            yield from _about_actions(root, surveys, shape, known.action_bounds)
    yield from _about_order(root, surveys, shape, longest, known.endings)
    if not known.endings and whole.shortest_unexplained < longest:
        yield (
            f"{root}: its episodes have {whole.shortest_unexplained:.0f} to {longest} steps, and nothing says which "
            "ended in a terminal state. Set episode_limit to the collector's time limit if all shorter ones did, or "
            "list those that did in each folder's terminals.json."
        )
    observed = shape.columns["observation"]
    size, spread = abs(whole.mean[observed]), whole.spread[observed]
    smooth = (whole.motion > 0) & (whole.motion < whole.squares[observed])
    for column in np.flatnonzero((size > _FAR) & (spread < 1e-6 * size) & smooth)[:1]:
        yield (
            f"{root}: entry {column} of its observations moves by about {spread[column]:.2g} around {size[column]:.0f}"
            ", which float32 cannot resolve. Subtract an origin from it."
        )


def _about_actions(root: Path, surveys: Mapping[Path, Survey], shape: Shape, stated: Bounds | None) -> Iterator[str]:
    extremes = np.array([own.extremes[:, shape.columns["action"]] for own in surveys.values()])  # (places, 2, A)
    low, high = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    bounds = ActionBounds(stated or [-1, 1], shape.action_size)
    if outside := [place for place, own in zip(surveys, extremes, strict=True) if not bounds.hold(own)]:
        yield (
            f"{listing(outside, 3)}: actions lie outside action_bounds {stated or [-1, 1]}, as they run from "
            f"{low.min():.4g} to {high.max():.4g}. Give the true action_bounds, or clip the actions as the "
            "environment did. If they are choices, give action_choices."
        )
    elif stated is None:
        # A round extreme that recurs is a bound at which actions were clipped.
        limits = np.stack([low, high])
        clipped = ((extremes == limits).sum(axis=0) > 2) & (abs(limits - limits.round(2)) < 1e-7) & (abs(limits) < 0.95)
        narrow = (low >= 0) | (high <= 0) | (np.maximum(-low, high) < _LEAST_REACH) | clipped.any(axis=0)
        for entry in np.flatnonzero(narrow & ((low < high) | (low == high).all()))[:1]:
            yield (
                f"{root}: its actions run only from {low[entry]:.4g} to {high[entry]:.4g} in entry {entry}, but an "
                "agent would act in all of [-1, 1]. Give the true action_bounds, even if they are [-1, 1]."
            )


def _about_order(
    root: Path, surveys: Mapping[Path, Survey], shape: Shape, longest: int, settled: bool
) -> Iterator[str]:
    """Rows in no order at all, as a shuffled replay's, are sound transitions and raise no doubt."""
    whole = combined(surveys.values())
    chain, frozen = Chain(*whole.chain), [place for place, own in surveys.items() if Chain(*own.chain).frozen]
    # Where only the chain marks the ends of episodes, such rows fall apart into an episode each.
    apart = chain.lone > whole.count / 2 and whole.spread[shape.columns["observation"]].any() and not whole.motion.any()
    if frozen or apart:
        yield (
            f"{listing(frozen or [root], 3)}: every next observation equals its own row's observation, or the "
            "episode's last, although those change from row to row. A logger may have kept an array that the "
            "environment then changed. Log copies."
        )
    elif chain.reversals > chain.links / 2:
        yield (
            f"{root}: each of its rows ends where the one before it began. Either observations and next observations "
            "are swapped, or episodes are stored last step first. Put them in order."
        )
    elif not settled and 0 < chain.breaks < chain.links / 2:
        broken = [place for place, own in surveys.items() if Chain(*own.chain).breaks]
        yield (
            f"{listing(broken, 3)}: some rows begin elsewhere than the one before them ended, as if a file held "
            f"several episodes. Let write_dataset part them, or set episode_limit to {longest} if each is one."
        )


def _flag_column(survey: Survey, shape: Shape) -> int | None:
    """One that would be taken for an action or the reward, counted from 0."""
    low, high = survey.inner_extremes
    flags = (low == high) & np.isin(low, (0, 1)) & np.isin(survey.extremes, (0, 1)).all(axis=0)
    between = range(shape.observation_size, shape.width - shape.observation_size)
    return next((column for column in between if flags[column]), None) if shape.action_size > 1 else None
