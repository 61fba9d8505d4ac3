"""Draws a run's pictures into `plots/`. Matplotlib is slow to import, so it loads at the first drawing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import torch
from pytorch_lightning import LightningModule, Trainer
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.callbacks.base import Periodic, find, parts
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.latents import encode_tasks
from lit_metarl.callbacks.media import send_picture
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return
from lit_metarl.core.storage.runs import METRICS
from lit_metarl.envs.families.board import GoalBoard
from lit_metarl.envs.families.grid import Grid
from lit_metarl.evaluation.protocols import evaluating
from lit_metarl.methods.base import Method
from lit_metarl.report.metrics import read_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pictures = Iterator[tuple[str, "Figure"]]
_MOST_HELD_OUT = ["test", "val", "train"]
_MOST_EPISODES_DRAWN = 6
_PATHS_DRAWN = 6
# In all tasks of a slow simulator, the picture of the latents could take longer than the training.
_STEPS_FOR_LATENTS = 50_000


class Plots(Periodic):
    """Redraws the learning curve, the latent space and the agent's behaviour. `test` draws the last as `test_*`.

    Args:
        interval: Updates between drawings. There is also one after the last. None draws nothing.
    """

    section = "plots"

    def __init__(self, *, interval: int | None = 10_000) -> None:
        super().__init__(interval)

    def run(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            _save(trainer, "", _training(trainer))
            _save(trainer, "", _behaviour(trainer, ()))

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and self.interval is not None:
            written = getattr(find(trainer, Evaluation), "written", None)
            _save(trainer, f"{written.stem if written else 'test'}_", _behaviour(trainer, ["test"]))


def _save(trainer: Trainer, prefix: str, pictures: Pictures) -> None:
    from lit_metarl.report import figures

    with evaluating(parts(trainer)[0]):
        for name, figure in pictures:
            figures.save(figure, path := run_folder(trainer) / "plots" / f"{prefix}{name}.png")
            send_picture(trainer, path)


def _training(trainer: Trainer) -> Pictures:
    from lit_metarl.report import figures

    for logger in trainer.loggers:
        logger.save()
    yield "learning_curve", figures.learning_curves(read_rows(run_folder(trainer) / METRICS))
    latents = encode_tasks(trainer, contexts=2, most_steps=_STEPS_FOR_LATENTS)
    if latents["mean"].size:
        yield "latents", figures.latent_space(latents)


def _behaviour(trainer: Trainer, further_splits: Sequence[str]) -> Pictures:
    data, evaluation = parts(trainer)[1], find(trainer, Evaluation)
    if evaluation is not None and data.family and (data.spec.episodes or _adapts_slowly(evaluation)):
        yield from _whole_trials(trainer, evaluation, [*evaluation.splits, *further_splits])
    elif evaluation is not None:
        yield from _scored_episodes(trainer, evaluation)


def _adapts_slowly(evaluation: Evaluation) -> bool:
    return evaluation.protocols == ["online"] and evaluation.episodes > _MOST_EPISODES_DRAWN


def _scored_episodes(trainer: Trainer, evaluation: Evaluation) -> Pictures:
    """From the latest evaluation, in its most held-out split."""
    from lit_metarl.report import figures

    data, result = parts(trainer)[1], evaluation.latest
    if not (result and result.episodes):
        return
    family = evaluation.family or data.family
    assert family is not None
    assert data.tasks is not None
    split = min(result.rows, key=_MOST_HELD_OUT.index)
    rows = result.rows[split]
    episodes = {protocol: episode[rows] for protocol, episode in result.episodes.items()}
    yield "trajectories", figures.trajectories(family, split, data.tasks[result.indices[rows]], episodes)


def _whole_trials(trainer: Trainer, evaluation: Evaluation, splits: Sequence[str]) -> Pictures:
    """From one trial in each evaluated task. Single trials are those of the most held-out split."""
    from lit_metarl.report import trial_figures

    method, data = parts(trainer)
    chosen = evaluation.chosen_tasks(data, splits)
    if "test" in chosen and data.split["test"] == data.split["train"]:  # Nothing is held out.
        chosen["train"] = chosen.pop("test")
    tasks, trials, returns, oracle = {}, {}, {}, {}
    for split, indices in chosen.items():
        batch = evaluation.trials(trainer, torch.tensor(indices), repeats=1)
        family, tasks[split], trials[split] = batch.family, batch.tasks.cpu(), batch.run("online").cpu()
        returns[split] = episode_return(trials[split])
        if (best := family.oracle_return(tasks[split], trials[split]["observation"][:, -1, 0])) is not None:
            oracle[split] = float(best.mean())
    yield "episode_returns", trial_figures.episode_returns(returns, oracle)
    if isinstance(family, GoalBoard):
        totals = {split: values.sum(dim=1) for split, values in returns.items()}
        yield "goal_map", trial_figures.goal_map(family.size, tasks, totals, evaluation.episodes * family.horizon)

    split = min(chosen, key=_MOST_HELD_OUT.index)
    few = torch.linspace(0, len(chosen[split]) - 1, _PATHS_DRAWN).long().unique()
    yield "trajectories", trial_figures.paths(family, split, tasks[split][few], trials[split][few])
    one = few[len(few) // 2]
    yield from _one_trial(method, family, tasks[split][one], trials[split][one])


def _one_trial(method: Method, family: TaskFamily, task: Tensor, episodes: TensorDict) -> Pictures:
    from lit_metarl.report import trial_figures

    cells = family.cell_observations()
    explained = method.explain(
        episodes[episodes["mask"]].to(method.device),
        None if cells is None else cells.to(method.device, method.dtype),
        Stream(0, "explain", device=method.device),
    )
    explained = {name: values.cpu() for name, values in explained.items()}
    if "mean" in explained:
        yield "posterior", trial_figures.posterior(explained, episodes["mask"].sum(dim=1))
    if isinstance(family, Grid) and len(episodes) <= _MOST_EPISODES_DRAWN:
        yield "grid", trial_figures.grid_steps(family.size, task, episodes["cell"], explained.get("goal"))
