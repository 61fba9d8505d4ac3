"""The pictures of one run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.family import TaskFamily
from lit_metarl.core.storage.files import replacing
from lit_metarl.report.metrics import curve
from lit_metarl.report.style import SPLIT_COLOURS

_SPLIT_MARKERS = {"train": "o", "val": "s", "test": "*"}


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)


def panels(count: int, width: float = 4.8) -> Figure:
    figure = Figure(figsize=(width * count, 3.6), layout="constrained")
    figure.subplots(1, count)
    return figure


def task_colours(values: np.ndarray) -> np.ndarray:
    """(N,) -> (N, 4), by rank."""
    return colormaps["viridis"](values.argsort().argsort() / max(len(values) - 1, 1))


def learning_curves(rows: list[dict[str, str]]) -> Figure:
    """Return against updates, a panel per protocol. Without a simulator, the held-out losses instead."""
    names = [name.split("/") for name in dict.fromkeys(name for row in rows for name in row)]
    held_out = [parts for parts in names if len(parts) == 3 and parts[1] in SPLIT_COLOURS]
    shown = list(dict.fromkeys((group, name) for group, _, name in held_out if name == "return"))
    shown += [("online", "trial_return")] if shown == [("online", "return")] else []
    shown = shown or list(dict.fromkeys((group, name) for group, _, name in held_out))
    figure = panels(max(len(shown), 1))
    for axes, (group, name) in zip(figure.axes, shown, strict=False):
        for split, colour in SPLIT_COLOURS.items():
            steps, values = curve(rows, f"{group}/{split}/{name}")
            if steps:
                axes.plot(steps, values, color=colour, marker=".", label=split)
            if oracle := curve(rows, f"{group}/{split}/oracle_{name}")[1]:
                axes.axhline(oracle[-1], color=colour, linestyle=":", label=f"{split} oracle")
        title = f"held-out {name} loss" if group == "loss" else f"{group} protocol"
        axes.set(title=title, xlabel="updates", ylabel="loss" if group == "loss" else name.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend(fontsize="small")
    return figure


def latent_space(latents: Mapping[str, np.ndarray]) -> Figure:
    """Each task's mean latent, on the two directions along which the tasks differ most."""
    centred = latents["mean"] - latents["mean"].mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    points = np.zeros((len(centred), 2))
    points[:, : len(directions)] = centred @ directions.T
    known = "parameters" in latents
    values = latents["parameters"][:, 0] if known else latents["task"]

    figure = panels(1)
    (axes,) = figure.axes
    for split, marker in _SPLIT_MARKERS.items():
        if (chosen := latents["split"] == split).any():
            drawn = axes.scatter(
                points[chosen, 0],
                points[chosen, 1],
                c=values[chosen],
                vmin=values.min(),
                vmax=values.max(),
                marker=marker,
                s=90 if split == "test" else 25,
                edgecolors="none" if split == "train" else "black",
                linewidths=0.5,
                label=split,
            )
    figure.colorbar(drawn, label="first task parameter" if known else "task index")
    axes.set(title="latent space by task", xlabel="principal component 1", ylabel="principal component 2")
    axes.legend(fontsize="small")
    return figure


def trajectories(family: TaskFamily, split: str, tasks: Tensor, episodes: Mapping[str, TensorDict]) -> Figure:
    """The (N, T) scored episodes in the (N, P) tasks, a panel per protocol."""
    figure = panels(len(episodes))
    for axes, (protocol, episode) in zip(figure.axes, episodes.items(), strict=True):
        family.draw(axes, tasks, episode, task_colours(tasks[:, 0].numpy()))
        axes.set_title(f"{split} tasks, {protocol} protocol")
    return figure
