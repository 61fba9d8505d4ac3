"""The frames of one trial: the behaviour on the left, and the belief and the rewards beside it.

Axes and labels are drawn once. Each frame adds only what moves, which is several times as fast.
Shapes: E episodes of up to H steps, T steps in all, C cells, L the size of a latent.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import PowerNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import scored_reward
from lit_metarl.core.family import TaskFamily
from lit_metarl.report.style import COLOURS

#: From the number of steps taken so far to what it adds to a frame.
Panel = Callable[[int], Iterable[Artist]]
_MOST_ENTRIES = 5
_NOW, _EARLIER = to_rgba_array([COLOURS[1]]), to_rgba_array(["0.8"])


class Film:
    """Draws any moment of a finished trial.

    Args:
        task: (P,).
        episodes: The trial's (E, H) masked transitions.
        belief: (T + 1, ...) before each step and after the last: `goal` per cell, or `mean` and any `variance`.
        about: What to call the trial and its belief.
        picture: One that the family has rendered, if it can.
    """

    def __init__(
        self,
        family: TaskFamily,
        task: Tensor,
        episodes: TensorDict,
        belief: Mapping[str, Tensor],
        about: tuple[str, str],
        picture: np.ndarray | None,
    ) -> None:
        self._family, self._task, self._episodes = family, task[None], episodes
        self._lengths = episodes["mask"].sum(dim=1).tolist()
        self._starts = np.cumsum([0, *self._lengths])
        self._rewards = scored_reward(episodes)[episodes["mask"]].numpy()

        figure = self._figure = Figure(figsize=(9.6, 4.8), dpi=100, layout="constrained")
        self._canvas = FigureCanvasAgg(figure)
        layout = [["world", "belief"], ["world", "rewards"]] if belief else [["world", "rewards"]]
        heights = [1.8 if "goal" in belief else 1, 1][: len(layout)]
        axes = figure.subplot_mosaic(layout, width_ratios=[1.15, 1], height_ratios=heights)  # type: ignore[arg-type]
        figure.suptitle(about[0], parse_math=False)
        self._world = axes["world"]
        self._heading = self._world.set_title("episode", loc="left")
        self._panels = [self._reward_panel(axes["rewards"])]
        if belief:
            draw = self._goal_panel if "goal" in belief else self._latent_panel
            self._panels.append(draw(axes["belief"], {name: part.numpy() for name, part in belief.items()}, about[1]))
        self._set_stage(picture)

    def _set_stage(self, picture: np.ndarray | None) -> None:
        """Settle the layout and the limits on the whole trial, and keep what never moves."""
        if picture is None:
            whole = [part for index, length in enumerate(self._lengths) for part in self._path(index, length, _NOW)]
        else:
            self._screen = self._world.imshow(picture, interpolation="nearest")
            self._world.set_axis_off()
            whole = []
        self._canvas.draw()
        self._figure.set_layout_engine("none")
        self._world.set(autoscale_on=False, adjustable="box")
        for part in whole:
            part.remove()
        self._heading.set_text("")
        self._canvas.draw()
        self._stage = self._canvas.copy_from_bbox(self._figure.bbox)

    def frame(self, episode: int, step: int, picture: np.ndarray | None) -> np.ndarray:
        """(480, 960, 3) bytes, after so many steps of that episode."""
        first = self._starts[episode]
        self._canvas.restore_region(self._stage)
        earned = self._rewards[first : first + step].sum()
        self._heading.set_text(f"episode {episode + 1} of {len(self._lengths)}, step {step}, return {earned:.1f}")
        paths = []
        if picture is None:
            paths = [part for index in range(episode) for part in self._path(index, self._lengths[index], _EARLIER)]
            paths += (now := self._path(episode, step, _NOW))
            for line in (part for part in now if isinstance(part, Line2D)):
                line.set(marker="o", markersize=9, markevery=[-1], zorder=4)
        else:
            self._screen.set_data(picture)
            self._figure.draw_artist(self._screen)
        for part in (self._heading, *paths, *(part for panel in self._panels for part in panel(first + step))):
            self._figure.draw_artist(part)
        for part in paths:
            part.remove()
        return np.asarray(self._canvas.buffer_rgba())[..., :3].copy()

    # Panels

    def _path(self, episode: int, steps: int, colour: np.ndarray) -> list[Artist]:
        """Have the family draw the start of an episode, and say what that added."""
        before = set(self._world.get_children())
        self._family.draw(self._world, self._task, self._episodes[episode : episode + 1, :steps], colour)
        return [part for part in self._world.get_children() if part not in before]

    def _over_time(self, axes: Axes, **labels: str) -> None:
        for boundary in self._starts[1:-1]:
            axes.axvline(boundary, color="grey", linestyle=":", linewidth=1)
        axes.set(xlim=(0, self._starts[-1]), xlabel="steps", **labels)

    def _reward_panel(self, axes: Axes) -> Panel:
        steps = np.arange(len(self._rewards)) + 1
        (line,) = axes.plot(steps, self._rewards, color="black", linewidth=1.2, animated=True)
        self._over_time(axes, ylabel="reward")

        def show(seen: int) -> Iterable[Artist]:
            line.set_data(steps[:seen], self._rewards[:seen])
            yield line

        return show

    def _latent_panel(self, axes: Axes, belief: Mapping[str, np.ndarray], title: str) -> Panel:
        mean = belief["mean"]
        spread = np.sqrt(belief.get("variance", 0 * mean))
        entries = np.sort(np.argsort(-mean.std(axis=0), kind="stable")[:_MOST_ENTRIES])
        steps, low, high, drawn = np.arange(len(mean)), mean - spread, mean + spread, []
        for entry, colour in zip(entries, COLOURS, strict=False):
            band = axes.fill_between(steps, low[:, entry], high[:, entry], color=colour, alpha=0.15, animated=True)
            (line,) = axes.plot(mean[:, entry], color=colour, linewidth=1.4, animated=True)
            drawn.append((entry, band, line))
        shown = f", the {len(entries)} of {mean.shape[1]} that move most" * (len(entries) < mean.shape[1])
        axes.set_title(f"{title}{shown}", fontsize="medium")
        self._over_time(axes, ylabel="mean ± σ" if spread.any() else "value")

        def show(seen: int) -> Iterable[Artist]:
            for entry, band, line in drawn:
                edges = [np.c_[steps, edge[:, entry]][: seen + 1] for edge in (low, high)]
                band.set_verts([np.r_[edges[0], edges[1][::-1]]])
                line.set_data(steps[: seen + 1], mean[: seen + 1, entry])
                yield from (band, line)

        return show

    def _goal_panel(self, axes: Axes, belief: Mapping[str, np.ndarray], title: str) -> Panel:
        size = round(belief["goal"].shape[1] ** 0.5)
        maps = belief["goal"].reshape(-1, size, size).swapaxes(1, 2)
        # The square root lets a belief that is spread over many cells still be seen.
        image = axes.imshow(maps[0], origin="lower", cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
        self._figure.colorbar(image, label="chance of a reward", ticks=[0, 0.05, 0.25, 0.5, 1])
        axes.set(xlabel="x", ylabel="y", xticks=range(size), yticks=range(size))
        axes.set_title(title, fontsize="medium")

        def show(seen: int) -> Iterable[Artist]:
            image.set_data(maps[seen])
            yield from (image, *axes.spines.values())

        return show


def held_beliefs(steps: TensorDict) -> dict[str, Tensor]:
    """What (T,) steps were taken with, as `Film` wants it. The last is held once more."""
    mean = steps.get("mean", steps.get("latent", None))
    if mean is None or not mean.shape[1]:
        return {}
    belief = {"mean": mean, "variance": steps.get("variance", torch.zeros_like(mean))}
    return {name: torch.cat([values, values[-1:]]) for name, values in belief.items()}
