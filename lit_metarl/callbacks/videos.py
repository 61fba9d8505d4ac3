"""Films a trial, during training or for `play`. Matplotlib is slow to import, so it loads at the first frame."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.callbacks.base import Periodic, find, parts
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.media import send_video
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.core.distributed import decided_by_rank_zero
from lit_metarl.core.errors import InputError, listing, require_choice
from lit_metarl.core.random import Stream
from lit_metarl.data.base import TaskDataModule
from lit_metarl.evaluation.protocols import ProtocolName, Trials, evaluating
from lit_metarl.methods.base import Method
from lit_metarl.report.video import check_format, write_video

_MOST_FRAMES_PER_SECOND = 25


def choose_task(data: TaskDataModule, task: int | None, splits: Sequence[str]) -> int:
    """That index, or else the middle task of the first of the splits that has any."""
    if task is None:
        tasks = next(data.split[split] for split in splits if data.split[split])
        return tasks[len(tasks) // 2]
    if not any(task in tasks for tasks in data.split.values()):
        known = "; ".join(f"{split}: {listing(tasks)}" for split, tasks in data.split.items() if tasks)
        raise InputError(f"This run has no task {task}. Choose one of its own ({known}).")
    return task


@dataclass(frozen=True)
class Recording:
    """The first of some trials, as frames."""

    trials: Trials
    protocol: ProtocolName

    @property
    def _method(self) -> Method:
        assert isinstance(self.trials.agent, Method)
        return self.trials.agent

    @property
    def _steps_per_frame(self) -> int:
        return math.ceil(1 / (self.trials.family.step_seconds * _MOST_FRAMES_PER_SECOND))

    @property
    def rate(self) -> int:
        """Frames per second."""
        return max(round(1 / (self.trials.family.step_seconds * self._steps_per_frame)), 1)

    def frames(self) -> Iterator[np.ndarray]:
        from lit_metarl.report.film import Film

        trials = replace(self.trials, keep_posterior=True)
        with evaluating(self._method):
            episodes = trials.run(self.protocol)
            belief, own = self._belief(episodes[0][episodes[0]["mask"]]), episodes[0].cpu()
        # The trial is over, so its whole belief is known. Its actions now lead a twin through the same states.
        tasks, starts, film = trials.tasks, trials.stream("starts"), None
        with contextlib.closing(trials.family.twin()) as family:
            for episode, length in enumerate(own["mask"].sum(dim=1).tolist()):
                family.reset(tasks, starts)
                film = film or Film(family, tasks[0].cpu(), own, belief, self._captions(), family.render())
                for step in range(1, length + 1):
                    family.step(episodes["action"][:, episode, step - 1])
                    if step % self._steps_per_frame == 0 or step == length:
                        yield (frame := film.frame(episode, step, family.render()))
                yield from [frame] * (self.rate // 2)

    def _belief(self, steps: TensorDict) -> dict[str, Tensor]:
        from lit_metarl.report.film import held_beliefs

        method, cells = self._method, self.trials.family.cell_observations()
        cells = None if cells is None else cells.to(method.device, method.dtype)
        # `explain` starts from the prior, so it knows nothing of any other context.
        from_prior = self.protocol == "online" and self.trials.prior_episodes < 2
        explained = method.explain(steps, cells, Stream(0, "explain", device=method.device)) if from_prior else {}
        return {name: values.cpu() for name, values in (explained or held_beliefs(steps)).items()}

    def _captions(self) -> tuple[str, str]:
        trials, index = self.trials, int(self.trials.indices[0])
        splits = [split for split, tasks in trials.data.split.items() if index in tasks and trials.table is None]
        parameters = listing((f"{value:.3g}" for value in trials.tasks[0].tolist()), 3)
        task = f"{splits[0]} task {index} ({parameters})" if splits else f"task ({parameters})"
        title = f"{type(self._method).__name__} in {trials.family.name}, {task}, {self.protocol} protocol"
        told = {None: "belief", "task": "the task, as told to an oracle", "posterior": "the exact belief, an oracle's"}
        return title, told[self._method.privilege]


class Videos(Periodic):
    """Films one trial into `videos/step-<n>.mp4`, under the first protocol that the run evaluates.

    Args:
        interval: Updates between videos. There is also one after the last. None films nothing.
        task: Its index. By default the middle validation task, or else training task.
        format: mp4 or gif.
    """

    section = "videos"

    def __init__(
        self, *, interval: int | None = None, task: int | None = None, format: Literal["mp4", "gif"] = "mp4"
    ) -> None:
        super().__init__(interval)
        require_choice("videos.format", format, ("mp4", "gif"))
        self.task, self.format = task, format

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        """What is missing must show now, and not hours into the run."""
        if self.interval is not None:
            decided_by_rank_zero(lambda: self._check(trainer))

    def _check(self, trainer: Trainer) -> None:
        check_format(Path(f"video.{self.format}"))
        trials = self._recording(trainer).trials
        with contextlib.closing(trials.family.twin()) as family:
            family.reset(trials.tasks, trials.stream("starts"))
            family.render()

    def _recording(self, trainer: Trainer) -> Recording:
        data, evaluation = parts(trainer)[1], find(trainer, Evaluation)
        if evaluation is None or (evaluation.family or data.family) is None:
            raise InputError("videos.interval is set, but this run has no simulator. Set data.family, or film nothing.")
        task = choose_task(data, self.task, ["val", "train"])
        protocol: ProtocolName = next((name for name in evaluation.protocols if name != "buffer"), "online")
        return Recording(evaluation.trials(trainer, torch.tensor([task]), repeats=1), protocol)

    def run(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            recording = self._recording(trainer)
            path = run_folder(trainer) / "videos" / f"step-{trainer.global_step}.{self.format}"
            write_video(path, recording.frames(), recording.rate)
            send_video(trainer, path)
