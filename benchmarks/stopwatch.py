"""Times updates inside an ordinary run: with its logs and checkpoints, and Lightning."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Trainer

from lit_metarl.acceleration.fast_path import first_fast_update
from lit_metarl.callbacks import Evaluation, Latents, Plots, standard_callbacks
from lit_metarl.callbacks.base import Periodic, find, parts
from lit_metarl.callbacks.logs import Logs
from lit_metarl.core.configs import General, read_config
from lit_metarl.core.process.console import quieten_lightning
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.workflows import collect
from lit_metarl.workflows.choosing import problem_of


def shipped(name):
    """A config's method and data, with any pretraining cut to one update. Logs are written here, by the script."""
    config = read_config(name)
    if isinstance(config, General):
        config = config.for_problem(problem_of(config["data"]), {})[0]
    model, data = config["model"]["init_args"], config["data"]["init_args"]
    if "pretraining_updates" in model:
        model["pretraining_updates"] = 1
    if name.startswith("corro/"):
        model["negatives"]["init_args"]["updates"] = model["encoder_updates"] = 1
    if name.startswith("borel/"):
        model["vae_updates"] = 1
    if "data_dir" in data:
        logs = Path(data["data_dir"]).name
        if not Path(logs).exists():
            collect(data["family"], logs, qualities=["expert"])
        data |= {"data_dir": logs, "cache_dir": "cache"}
    return rebuild(config["model"], Configurable), rebuild(config["data"], Configurable)


class Stopwatch(Periodic):
    """It notes each block's seconds: in all, on the processor, in sampling and in updates.

    `between` is called after each block, and is not timed. Being periodic, it does not shorten the run's strides.
    Unless it times `from_start`, it waits until the run is compiled.
    """

    section = "stopwatch"

    def __init__(self, block, repeats, from_start):
        super().__init__(block)
        self.repeats, self._from_start = repeats, from_start
        self.blocks, self.between, self._before = [], lambda: None, None

    def on_train_start(self, trainer, module):
        super().on_train_start(trainer, module)
        if self._from_start:
            self._before = _clocks(trainer)

    def run(self, trainer):
        if self._before is not None and len(self.blocks) < self.repeats:
            self.blocks.append(
                {name: (now - self._before[name]) / self.interval for name, now in _clocks(trainer).items()}
            )
            self.between()
        trainer.should_stop = len(self.blocks) == self.repeats
        if self._from_start or trainer.global_step > first_fast_update(*parts(trainer)) + 2:
            self._before = _clocks(trainer)


def _clocks(trainer):
    if trainer.lightning_module.on_gpu:
        torch.cuda.synchronize()
    spent = {"sampling": trainer.train_dataloader.seconds, "update": find(trainer, Logs).training_seconds}
    return spent | {"all": time.perf_counter(), "processor": time.process_time()}


def bare_fit(model, data, steps, extra, graphs=None, **settings):
    """Without evaluation and pictures."""
    quieten_lightning()
    off = {"evaluation": Evaluation(interval=None), "latents": Latents(interval=None), "plots": Plots(interval=None)}
    with TemporaryDirectory() as folder:
        trainer = Trainer(
            max_steps=steps,
            default_root_dir=folder,
            callbacks=[*standard_callbacks(**off, graphs=graphs, progress_bar=False), *extra],
            **{"accelerator": "cpu", "devices": 1, "logger": False} | settings,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(model, datamodule=data)
    return trainer


def timed_fit(model, data, *, block, repeats, between=lambda: None, from_start=False, extra=(), **settings):
    """Each block's seconds per update, and the trainer."""
    stopwatch = Stopwatch(block, repeats, from_start)
    stopwatch.between = between
    return stopwatch.blocks, bare_fit(model, data, 10**6, [*extra, stopwatch], **settings)


def spread(values, digits=2):
    """The median, with the least and the greatest."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
