"""Pictures of how an agent behaves over a trial. Shapes: N tasks, E episodes, H steps each, T steps in all, C cells."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.family import TaskFamily
from lit_metarl.report.figures import panels, task_colours
from lit_metarl.report.style import SPLIT_COLOURS

_CURVES = {
    "mean": "latent mean",
    "variance": "latent variance",
    "kl": "KL of the ELBO",
    "reconstruction": "reconstruction error per step",
}
_MOST_COLUMNS, _MOST_PANELS = 16, 6


def paths(family: TaskFamily, split: str, tasks: Tensor, trials: TensorDict) -> Figure:
    """The (N, E, H) trials in the (N, P) tasks, a panel per episode, or for some evenly spaced ones."""
    shown = np.unique(np.linspace(0, trials.shape[1] - 1, _MOST_PANELS).round()).astype(int).tolist()
    figure = panels(len(shown), width=3.8)
    for index, axes in zip(shown, figure.axes, strict=True):
        family.draw(axes, tasks, trials[:, index], task_colours(tasks[:, 0].numpy()))
        axes.set_title(f"{split} tasks, episode {index + 1}")
    return figure


def episode_returns(returns: Mapping[str, Tensor], oracle: Mapping[str, float]) -> Figure:
    """Each split's (N, E) returns: their mean and its quartiles over tasks."""
    figure = panels(1)
    (axes,) = figure.axes
    for split, values in returns.items():
        episodes, colour = np.arange(values.shape[1]) + 1, SPLIT_COLOURS[split]
        axes.plot(episodes, values.mean(dim=0), color=colour, marker="o", label=split)
        axes.fill_between(episodes, *np.quantile(values, [0.25, 0.75], axis=0), color=colour, alpha=0.15, linewidth=0)
        if split in oracle:
            axes.axhline(oracle[split], color=colour, linestyle=":", label=f"{split} oracle")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(title="return per episode (mean and quartiles)", xlabel="episode", ylabel="return")
    axes.legend(fontsize="small")
    return figure


def posterior(explained: Mapping[str, Tensor], lengths: Tensor) -> Figure:
    """What `Method.explain` gives for one trial, whose episodes have these (E,) lengths."""
    names = [name for name in _CURVES if name in explained]
    figure = panels(len(names), width=3.8)
    for axes, name in zip(figure.axes, names, strict=True):
        axes.plot(explained[name], linewidth=1.2)
        for boundary in lengths.cumsum(dim=0)[:-1].tolist():
            axes.axvline(boundary, color="grey", linestyle=":")
        axes.set(title=_CURVES[name], xlabel="steps seen")
    return figure


def grid_steps(size: int, goal: Tensor, cells: Tensor, belief: Tensor | None) -> Figure:
    """One small grid per step of a trial, with the path so far, the (2,) goal and the (T + 1, C) belief.

    `cells` is (E, H): where each step ended. The grids are tiles of one image, since hundreds of axes are slow.
    """
    episodes, horizon = cells.shape
    columns = -(-(horizon + 1) // (lines := -(-(horizon + 1) // _MOST_COLUMNS)))
    across, down = size + 1, size + 2.5
    figure = Figure(figsize=(0.8 * columns + 1.5, 0.8 * down / across * lines * episodes + 0.5), layout="constrained")
    axes = figure.subplots()
    tiles = np.zeros((episodes * horizon + 1, size**2)) if belief is None else belief.numpy()
    walks = []
    for episode, step in np.ndindex(episodes, horizon + 1):
        corner = np.array([step % columns * across, -(episode * lines + step // columns) * down])
        extent = (corner[0] - 0.5, corner[0] + size - 0.5, corner[1] - 0.5, corner[1] + size - 0.5)
        # The square root lets a belief that is spread over many cells still be seen.
        tile = np.sqrt(tiles[episode * horizon + step]).reshape(size, size).T
        image = axes.imshow(tile, extent=extent, origin="lower", cmap="Blues", vmin=0, vmax=1)
        walks.append(corner + np.stack(np.divmod([0, *cells[episode, :step].tolist()], size), axis=1))
        axes.text(corner[0] - 0.5, corner[1] + size - 0.2, f"{episode + 1}: step {step}", fontsize=7)
    axes.add_collection(LineCollection(walks, colors="#D55E00", linewidths=1.2))
    goals, ends = np.array([walk[0] for walk in walks]) + goal.numpy(), np.array([walk[-1] for walk in walks])
    axes.scatter(goals[:, 0], goals[:, 1], marker="*", s=70, c="gold", edgecolors="black", linewidths=0.4)
    axes.scatter(ends[:, 0], ends[:, 1], s=8, c="#D55E00", zorder=3)
    axes.set(xlim=(-1, columns * across - 1), ylim=(-1 - (episodes * lines - 1) * down, size + 1))
    axes.set_axis_off()
    if belief is not None:
        chances = np.array([0, 0.05, 0.25, 0.5, 1])
        bar = figure.colorbar(image, label="believed chance of a reward", shrink=0.6, pad=0.01)
        bar.set_ticks(np.sqrt(chances).tolist(), labels=[f"{chance:g}" for chance in chances])
    return figure


def draw_goal_map(
    axes: Axes, size: int, goals: Mapping[str, Tensor], returns: Mapping[str, Tensor], top: float
) -> AxesImage:
    """Each split's (N,) trial returns at its (N, 2) goals, on a scale that ends at `top`."""
    values = np.full((size, size), np.nan)
    for split, cells in goals.items():
        for index, ((x, y), value) in enumerate(zip(cells.long().tolist(), returns[split].tolist(), strict=True)):
            values[y, x] = value
            axes.text(x, y, f"{value:.0f}", ha="center", va="center", color="white" if value > top / 2 else "black")
            frame = Rectangle((x - 0.44, y - 0.44), 0.88, 0.88, fill=False, edgecolor=SPLIT_COLOURS[split], linewidth=2)
            frame.set(
                linestyle="-" if split == "train" else "--",
                label=None if index else f"{split}: {returns[split].mean():.1f}",
            )
            axes.add_patch(frame)
    axes.set(xlabel="x", ylabel="y", xticks=range(size), yticks=range(size))
    axes.legend(loc="lower left", fontsize="small")
    return axes.imshow(values, origin="lower", cmap="Greys", vmin=0, vmax=top)


def goal_map(size: int, goals: Mapping[str, Tensor], returns: Mapping[str, Tensor], top: float) -> Figure:
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(draw_goal_map(axes, size, goals, returns, top), label="trial return")
    axes.set_title("trial return by goal cell")
    return figure
