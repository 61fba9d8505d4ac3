"""The progress bar."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from rich import progress

from lit_metarl.callbacks.base import find
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.core.process.console import console
from lit_metarl.evaluation.scores import Result


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> str:
        return f"{task.finished_speed or task.speed or 0:.1f}/s"


class Progress(ProgressBar):
    """Updates, their rate, the time left and the latest return. A log file gets a line per evaluation."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: progress.Progress | None = None
        self._shown: Result | None = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self._enabled:
            self._bar = progress.Progress(
                "Updates",
                progress.BarColumn(16),
                progress.MofNCompleteColumn(),
                _Rate(),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
                "{task.description}",
                console=console(stderr=True),
                refresh_per_second=2,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("", total=trainer.max_steps, completed=trainer.global_step)
            self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._bar is None:
            return
        self._bar.update(self._task, completed=trainer.global_step)
        evaluation = find(trainer, Evaluation)
        if evaluation and evaluation.latest and evaluation.latest is not self._shown:
            self._shown = evaluation.latest
            self._bar.update(self._task, description=_headline(self._shown.metrics))
            if not self._bar.console.is_terminal and trainer.global_step != trainer.max_steps:
                self._bar.console.print(self._bar)

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


def _headline(metrics: dict[str, float]) -> str:
    """The validation return if there is one, so that test scores do not tempt anyone to stop by them."""
    names = [name for name in metrics if name.endswith(("/return", "/action_error"))]
    name = min(
        names, key=lambda name: ["val", "train", "test", "generated", "ood"].index(name.split("/")[1]), default=None
    )
    if name is None:
        return ""
    return f"{name} {metrics[name]:.3g}"
