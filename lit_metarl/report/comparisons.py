"""Figures that compare groups, sized for one column of a paper. No line is told from another by colour alone."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from lit_metarl.core.process.console import printable
from lit_metarl.report.groups import Group
from lit_metarl.report.scores import Finals, learning_curves
from lit_metarl.report.statistics import Estimate, band
from lit_metarl.report.style import COLOURS

#: Matplotlib's settings while these are made and saved. A `$` in a label stays one, and journals refuse Type 3 fonts.
PAPER: dict[Any, Any] = {
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
}
COLUMN_INCHES = 3.3
CLOCK_NAMES = {"step": "updates", "env_steps": "environment steps", "seconds": "wall time (s)"}
_MARKERS = "osD^vPX*<>h"
_LINE_INCHES = 0.135


@dataclass(frozen=True)
class Reference:
    """A line to compare with."""

    label: str
    value: float
    is_oracle: bool

    @property
    def style(self) -> dict[str, Any]:
        colour, dashes = ("black", (0, (5, 2))) if self.is_oracle else ("0.45", "-.")
        return {"color": colour, "linestyle": dashes, "linewidth": 0.9, "label": self.label}


class Canvas:
    """Draws one family's groups, each always in the same colour and marker."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._looks: dict[Group, dict[str, Any]] = {
            group: {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
            for index, group in enumerate(groups)
        }

    def learning_curve(self, metric: str, clock: str, references: Sequence[Reference]) -> Figure | None:
        curves = {group: found for group in self._looks if (found := learning_curves(group, metric, clock))}
        if not curves:
            return None
        axes = _axes()
        for index, (group, (times, values)) in enumerate(curves.items()):
            self._line(axes, group, times, values, markevery=(0.04 * (index % 5), 0.2) if len(times) > 12 else None)
        axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
        return _finish(axes, CLOCK_NAMES[clock], metric, references)

    def adaptation(
        self, metric: str, unit: Literal["episodes", "steps"], finals: Sequence[Finals], references: Sequence[Reference]
    ) -> Figure | None:
        """Each episode's return, against how much of the task the agent had seen when that episode began."""
        curves = {}
        for own in finals:
            returns, used = own.by_episode(metric), own.steps_before(metric)
            if unit == "episodes":
                used = np.arange(returns.shape[1]) + (not metric.startswith("online/"))
            if returns.size and used is not None:
                curves[own.group] = used, returns
        if all(len(used) < 2 for used, _ in curves.values()):
            return None
        axes = _axes()
        for group, (used, returns) in curves.items():
            self._line(axes, group, used, returns, markevery=0.1 if len(used) > 12 else None)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        # One method may need one episode and another sixty.
        ends = [used[-1] for used, _ in curves.values() if used[-1] > 0]
        if max(ends) > 8 * min(ends):
            axes.set_xscale("symlog", linthresh=(linear := 10 ** np.floor(np.log10(min(ends)))), linscale=0.5)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.set_xlim(left=-0.1 * linear)
        return _finish(axes, f"{unit} that adaptation has used", metric, references)

    def tasks(self, metric: str, finals: Sequence[Finals]) -> Figure | None:
        finals = [own for own in finals if own.tasks and len(own.tasks) > 1 and "parameters" in own.tasks[0]]
        if not finals:
            return None
        parameters = [np.array([entry["parameters"] for entry in own.tasks or ()]) for own in finals]
        label, *places = _task_axis(parameters)
        axes, (protocol, _, name) = _axes(), metric.split("/")
        for index, (own, place) in enumerate(zip(finals, places, strict=True)):
            centre, low, high = band(own.scores)
            # Side by side, so that equal scores do not hide each other.
            place = place + (index - (len(finals) - 1) / 2) * np.ptp(place) * min(0.012, 0.04 / len(finals))
            axes.vlines(place, low, high, color=self._looks[own.group]["color"], linewidth=0.7)
            axes.plot(place, centre, linestyle="", markersize=2.8, label=own.group.label, **self._looks[own.group])
        best = [entry.get(f"{protocol}/oracle_{name}", np.nan) for entry in finals[0].tasks or ()]
        if np.isfinite(best).any():
            axes.plot(places[0], best, "k_", markersize=7, label="oracle")
        return _finish(axes, label, metric, ())

    def estimates(
        self, metric: str, estimates: Mapping[Group, Mapping[str, Estimate]], references: Sequence[Reference]
    ) -> Figure:
        """A panel for each statistic, and a row for each group."""
        labels = [_wrapped(group.label, 22) for group in estimates]
        lines = max(label.count("\n") + 1 for label in labels)
        figure = Figure(figsize=(COLUMN_INCHES, 0.7 + (0.1 + _LINE_INCHES * lines) * len(labels)), layout="constrained")
        names = list(next(iter(estimates.values())))
        for axes, name in zip(figure.subplots(1, len(names), sharex=True, sharey=True), names, strict=True):
            for row, (group, own) in enumerate(estimates.items()):
                axes.hlines(row, own[name].low, own[name].high, color=self._looks[group]["color"], linewidth=2)
                axes.plot(own[name].value, row, markeredgecolor="black", markeredgewidth=0.5, **self._looks[group])
            lines_drawn = [axes.axvline(reference.value, **reference.style) for reference in references]
            axes.set(title=name, ylim=(len(labels) - 0.5, -0.5))
            axes.set_yticks(range(len(labels)), labels, fontsize=7)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.tick_params(labelsize=7)
        if references:
            figure.set_figheight(figure.get_figheight() + 2 * _LINE_INCHES)
            figure.legend(handles=lines_drawn, loc="outside upper center", ncols=2, frameon=False)
        figure.supxlabel(_spoken(metric), fontsize=8)
        return figure

    def _line(self, axes: Axes, group: Group, places: np.ndarray, values: np.ndarray, **style: Any) -> None:
        """The mean of (R, X) values with its interval. It is dotted where some runs have no value."""
        centre, low, high = band(values)
        looks, whole = self._looks[group], np.isfinite(values).all(axis=0)
        axes.fill_between(places, low, high, color=looks["color"], alpha=0.2, linewidth=0)
        axes.plot(places, np.where(whole, centre, np.nan), label=f"{group.label} (n={len(values)})", **looks, **style)
        if not whole.all():
            axes.plot(places, centre, color=looks["color"], linestyle=":")


def _axes() -> Axes:
    axes = Figure(layout="constrained").subplots()
    axes.grid(color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def _finish(axes: Axes, across: str, metric: str, references: Sequence[Reference]) -> Figure:
    for reference in references:
        axes.axhline(reference.value, **reference.style)
    axes.set(xlabel=across, ylabel=_spoken(metric))
    handles = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    labels = [_wrapped(str(line.get_label()), 50) for line in handles]
    columns = 2 if max(map(len, labels)) <= 24 else 1
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_size_inches(COLUMN_INCHES, 2.25 + _LINE_INCHES * lines)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, labelspacing=0.3)
    return figure


def _wrapped(label: str, width: int) -> str:
    """The tables have it whole."""
    return textwrap.fill(printable(label), width, max_lines=4, placeholder="…")


def _spoken(metric: str) -> str:
    kind, split, name = [*metric.split("/"), "", ""][:3]
    return f"{name.replace('_', ' ')} ({kind}, {split} tasks)" if name else metric


def _task_axis(parameters: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """One number for each of some (K, P) tasks, after its name."""
    joined = np.concatenate(parameters)
    varying = np.flatnonzero(np.ptp(joined, axis=0))
    if len(varying) <= 1:
        return "task parameter", *(own[:, varying[0] if len(varying) else 0] for own in parameters)
    if joined.shape[1] == 2:  # A goal, a wind or a direction.
        if np.ptp(np.hypot(*joined.T)) < 1e-3:
            return "angle of the task (degrees)", *(np.degrees(np.arctan2(own[:, 1], own[:, 0])) for own in parameters)
        return "distance of the task from the origin", *(np.hypot(*own.T) for own in parameters)
    middle = joined.mean(axis=0)
    direction = np.linalg.svd(joined - middle, full_matrices=False).Vh[0]
    return "first principal component of the task", *((own - middle) @ direction for own in parameters)
