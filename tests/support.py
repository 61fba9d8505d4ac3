"""What several test files share."""

import csv
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback, Trainer, seed_everything
from torch import nn

from lit_metarl.callbacks import Checkpoints, Evaluation, Plots, standard_callbacks
from lit_metarl.core.settings import describe
from lit_metarl.data import OfflineDataModule
from lit_metarl.learners import BRAC, TD3BC
from lit_metarl.methods import FOCAL
from lit_metarl.nn import ContextEncoder, EncoderLoss, MeanEncoder
from tests import guide_method
from tests.off_policy import OFF_POLICY, small_labelling, small_models, small_replay, small_rounds
from tests.offline import OFFLINE
from tests.on_policy import ON_POLICY, rollouts_for
from tests.sequence import SEQUENCE, small_adaptations

ROOT = Path(__file__).parents[1]


def small_focal(mode="value", **settings):
    learner = BRAC(mode=mode, hidden_sizes=[16, 16], alpha=1.0, learning_rate=3e-3, decay_updates=30)
    return FOCAL(**{"encoder": MeanEncoder(3, [16]), "learner": learner} | settings)


def small_predictor():
    return guide_method.RewardPredictor(MeanEncoder(3, [8]), TD3BC(hidden_sizes=[8]), width=8)


#: Every method, small. The contract tests run over these.
METHODS = {"focal": small_focal, "the guide's": small_predictor} | OFFLINE | ON_POLICY | OFF_POLICY | SEQUENCE


def small_data(data_dir, **settings):
    return OfflineDataModule(data_dir, **{"tasks_per_batch": 4, "rows_per_task": 8, "context_size": 8} | settings)


def data_for(model, data_dir):
    makers = {
        "OfflineDataModule": lambda: small_data(data_dir),
        "SelfLabellingDataModule": lambda: small_labelling(data_dir),
        "OnPolicyDataModule": lambda: rollouts_for(model),
        "OffPolicyDataModule": small_replay,
        "ContextReplayDataModule": small_rounds,
        "ModelBasedDataModule": small_models,
        "AdaptationDataModule": small_adaptations,
    }
    return makers[model.needs.data_module]()


def small_trainer(run="run", steps=12, extra=(), precision="32-true", devices=1, accelerator="cpu", **callbacks):
    defaults = {
        "evaluation": Evaluation(interval=4, repeats=2, episodes=2),
        "checkpoints": Checkpoints(interval=5),
        "plots": Plots(interval=None),
    }
    return Trainer(
        max_steps=steps,
        default_root_dir=run,
        callbacks=[*standard_callbacks(**defaults | callbacks, progress_bar=False), *extra],
        accelerator=accelerator,
        devices=devices,
        precision=precision,
        logger=False,
        log_every_n_steps=2,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def fit(data_dir, run="run", *, model=None, data=None, seed=0, ckpt_path=None, **trainer_settings):
    seed_everything(seed, verbose=False)
    trainer = small_trainer(run, **trainer_settings)
    model = model or small_focal()
    trainer.fit(model, datamodule=data or data_for(model, data_dir), ckpt_path=ckpt_path)
    return trainer


def write_config(path, data_dir, model=None, steps=12, data=None):
    model = model or small_focal()
    config = {
        "model": describe(model),
        "data": describe(data or data_for(model, data_dir)),
        "trainer": {"max_steps": steps, "log_every_n_steps": 2, "accelerator": "cpu"},
        "evaluation": {"interval": 4, "repeats": 2, "episodes": 2},
        "plots": {"interval": None},
    }
    Path(path).write_text(yaml.safe_dump(config))
    return str(path)


def load(run, name="last"):
    return torch.load(Path(run, "checkpoints", f"{name}.ckpt"), "cpu", weights_only=True)


def metric_rows(run):
    """Without times and memory."""
    with Path(run, "metrics.csv").open() as file:
        return [
            {name: cell for name, cell in row.items() if not name.startswith(("seconds", "time/", "memory/"))}
            for row in csv.DictReader(file)
        ]


def data_state(checkpoint):
    return next((state for key, state in checkpoint.items() if key.endswith("DataModule")), None)


def assert_same_run(first, second):
    for name in ("last", "best"):
        ours, theirs = load(first, name), load(second, name)
        assert ours["global_step"] == theirs["global_step"]
        torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
        for one, other in zip(ours["optimizer_states"], theirs["optimizer_states"], strict=True):
            torch.testing.assert_close(one["state"], other["state"], rtol=0, atol=0)
            assert one["param_groups"] == other["param_groups"]
        torch.testing.assert_close(data_state(ours), data_state(theirs), rtol=0, atol=0)
    assert metric_rows(first) == metric_rows(second)


def snapshot(folder):
    """Every file's content, to show that nothing changed. Locks hold nothing."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"}


def episode(length=5, observation_size=3, action_size=2, seed=0):
    """Rows that chain, as float32."""
    generator = np.random.default_rng(seed)
    observations = generator.normal(size=(length + 1, observation_size))
    parts = [generator.uniform(-1, 1, (length, action_size)), generator.normal(size=(length, 1))]
    return np.hstack([observations[:-1], *parts, observations[1:]]).astype(np.float32)


def as_cells(rows, observation_size=3):
    """As the authors' collector stores an episode."""
    cells = np.empty((len(rows), 4), dtype=object)
    for index, row in enumerate(rows):
        parts = np.split(row, [observation_size, -observation_size - 1, -observation_size])
        for column, cell in enumerate([parts[0].astype("f8"), parts[1], np.float64(parts[2][0]), parts[3]]):
            cells[index, column] = cell
    return cells


def write_logs(root, tasks=5, steps=(100,), files=2, flat=False, lengths=(5,)):
    """Logs of no known family, written by NumPy alone. A reward names its task, step and file."""
    for task in range(tasks):
        folder = Path(root, f"goal_idx{task}")
        folder.mkdir(parents=True)
        for step in steps:
            for number in range(files):
                rows = episode(lengths[number % len(lengths)], seed=[task, step, number])
                rows[:, 5] = task * 100_000 + step * 100 + number
                np.save(folder / f"trj_evalsample{number}_step{step}.npy", rows if flat else as_cells(rows))
    return Path(root)


class Crash(Callback):
    """Ends training before an update, with no chance to save."""

    def __init__(self, step: int):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            raise ZeroDivisionError


class CopyRun(Callback):
    """Copies the run's folder before an update, as a kill there would leave it."""

    def __init__(self, step: int, copy: str):
        self.step, self.copy = step, copy

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            shutil.copytree(trainer.default_root_dir, self.copy)


class SendSignal(Callback):
    """Signals one rank before an update, as $SIGNAL says: "<name> <update> <rank>"."""

    def on_train_batch_start(self, trainer, *_):
        name, step, rank = os.environ.get("SIGNAL", "none -1 0").split()
        if (trainer.global_step, trainer.global_rank) == (int(step), int(rank)):
            if name == "SIGKILL":
                os.killpg(0, signal.SIGKILL)
            os.kill(os.getpid(), getattr(signal, name))


class StopSweep(Callback):
    """Sends SIGTERM to the parent process before update $STOP_SWEEP_AT, and waits until it is passed on."""

    def on_train_batch_start(self, trainer, *_):
        if str(trainer.global_step) == os.environ.get("STOP_SWEEP_AT"):
            os.kill(os.getppid(), signal.SIGTERM)
            while not trainer.checkpoint_callback._trap.received:
                time.sleep(0.01)


class SaveEachRank(Callback):
    def on_train_end(self, trainer, module):
        torch.save(module.state_dict(), f"rank-{trainer.global_rank}.pt")


class MaxEncoder(ContextEncoder):
    """A user's encoder, with dropout, which draws from torch's global generator."""

    def __init__(self, latent_size: int = 2, dropout: float = 0.2):
        super().__init__(latent_size)
        self.dropout = dropout

    def build(self, feature_size):
        self.network = nn.Sequential(nn.Dropout(self.dropout), nn.Linear(feature_size, self.latent_size))

    def forward(self, context, mask):
        return self.network(context).masked_fill(~mask[..., None], -torch.inf).amax(dim=1)


class SpreadLoss(EncoderLoss):
    """A user's loss, without an `__init__`."""

    def forward(self, latents, tasks):
        return -latents.var(dim=0).mean()
