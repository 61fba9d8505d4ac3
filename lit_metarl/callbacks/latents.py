"""Dumps where the encoder puts each task."""

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from lit_metarl.callbacks.base import Periodic, parts
from lit_metarl.callbacks.run_folder import run_folder
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.files import write_arrays
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.datasets.trials import learns_from_logged_trials
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.evaluation.protocols import Trials, evaluating
from lit_metarl.methods.base import Method

# A trial keeps the latent of every step, and may need a simulator of its own, so this bounds the memory.
_TRIALS_AT_ONCE = 128
_LEAST_TASKS = 8


def _from_logs(method: Method, data: OfflineDataModule, tasks: Tensor, contexts: int) -> Tensor:
    rows, draws = (Stream(data.task_seed, "latent rows"), Stream(data.task_seed, "latents", device=method.device))
    everywhere = torch.ones(len(tasks), dtype=torch.bool, device=method.device)
    samples, in_trials = [], learns_from_logged_trials(method)
    for _ in range(contexts):
        logs = data.logs(method, tasks, data.context_size, rows) if in_trials else data.contexts(tasks, rows)
        belief = method.condition(method.to_own_device(logs))
        samples.append(method.begin_episode(belief, everywhere, draws)["latent"])
    return torch.stack(samples, dim=1)


def _from_trials(method: Method, data: TaskDataModule, tasks: Tensor, contexts: int) -> Tensor:
    """The latent that the last step of each trial was taken with."""
    assert data.family is not None
    episodes = method.trial_episodes(data.spec)
    trials = Trials(method, data, data.family, tasks, repeats=contexts, episodes=episodes, greedy=False)
    return trials.run("online")["latent"][:, -1, -1].unflatten(0, (len(tasks), contexts)).clone()


def encode_tasks(trainer: Trainer, contexts: int, most_steps: int | None = None) -> dict[str, np.ndarray]:
    """Per task: its index, split and any parameters, and its latent's mean and variance over several contexts.

    If trials in all tasks would take more than `most_steps` of the simulator, evenly spaced ones stand for them.
    """
    method, data = parts(trainer)
    splits = {task: split for split, tasks in reversed(data.split.items()) for task in tasks}
    tasks = torch.tensor(sorted(splits))
    with evaluating(method):
        if not (method.privilege or method.prior(1)["latent"].numel()):  # An oracle is told its latent only later.
            samples = np.zeros((len(tasks), contexts, 0), np.float32)
        elif isinstance(data, OfflineDataModule) and not method.privilege:
            samples = _from_logs(method, data, tasks, contexts).cpu().numpy()
        else:
            if most_steps is not None:
                steps = contexts * method.trial_episodes(data.spec) * data.spec.horizon
                count = min(max(most_steps // steps, _LEAST_TASKS), len(tasks))
                tasks = tasks[torch.arange(count) * len(tasks) // count]
            pieces = tasks.split(max(1, _TRIALS_AT_ONCE // contexts))
            samples = torch.cat([_from_trials(method, data, piece, contexts) for piece in pieces]).cpu().numpy()
    dump = {"task": tasks.numpy(), "mean": samples.mean(axis=1), "variance": samples.var(axis=1)}
    dump["split"] = np.array([splits[task] for task in tasks.tolist()])
    if data.tasks is not None:
        dump["parameters"] = data.tasks[tasks].numpy()
    return dump


class Latents(Periodic):
    """Writes `latents/step-<n>.npz`, with `task`, `split`, `mean`, `variance` and any `parameters`.

    Args:
        interval: Updates between dumps. There is also one after the last.
        contexts: Contexts per task that the mean and variance are taken over: logged ones, or else trials.
    """

    section = "latents"

    def __init__(self, *, interval: int | None = 10_000, contexts: int = 8) -> None:
        super().__init__(interval)
        require_range(1, contexts=contexts)
        self.contexts = contexts

    def run(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            path = run_folder(trainer) / "latents" / f"step-{trainer.global_step}.npz"
            write_arrays(path, encode_tasks(trainer, self.contexts))
