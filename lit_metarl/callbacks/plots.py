"""Draws a run's pictures into `plots/`."""

from pathlib import Path

from pytorch_lightning import LightningModule, Trainer

from lit_metarl.callbacks.base import Periodic, find, parts
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.latents import encode_tasks
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.report.metrics import read_rows
from lit_metarl.runtime.runs import METRICS


class Plots(Periodic):
    """Redraws `learning_curve.png`, `latents.png` and `trajectories.png`. `test` adds `test_trajectories.png`.

    Args:
        interval: Updates between drawings. There is also one after the last. None draws nothing.
    """

    section = "plots"

    def __init__(self, *, interval: int | None = 10_000) -> None:
        super().__init__(interval)

    def run(self, trainer: Trainer) -> None:
        if not trainer.is_global_zero:
            return
        from lit_metarl.report import figures  # Matplotlib is slow to import.

        folder = run_folder(trainer)
        for logger in trainer.loggers:
            logger.save()
        figures.save(figures.learning_curves(read_rows(folder / METRICS)), folder / "plots/learning_curve.png")
        figures.save(figures.latent_space(encode_tasks(trainer, contexts=2)), folder / "plots/latents.png")
        _draw_trajectories(trainer, folder / "plots/trajectories.png")

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and self.interval is not None:
            _draw_trajectories(trainer, run_folder(trainer) / "plots/test_trajectories.png")


def _draw_trajectories(trainer: Trainer, path: Path) -> None:
    """From the latest evaluation, in its most held-out split."""
    from lit_metarl.report import figures

    data, evaluation = parts(trainer)[1], find(trainer, Evaluation)
    if not (evaluation and evaluation.latest and evaluation.latest.episodes):
        return
    result, family = evaluation.latest, evaluation.family or data.family
    assert family is not None
    assert data.tasks is not None
    split = min(result.rows, key=["test", "val", "train"].index)
    rows = result.rows[split]
    tasks = data.tasks[result.indices[rows]]
    episodes = {protocol: episode[rows] for protocol, episode in result.episodes.items()}
    figures.save(figures.trajectories(family, split, tasks, episodes), path)
