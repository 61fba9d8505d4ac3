"""Times updates inside an ordinary run: with its logs and checkpoints, and Lightning."""

import functools
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Callback, Trainer

from lit_metarl.callbacks import Evaluation, Latents, Plots, standard_callbacks
from lit_metarl.core.configs import read_config
from lit_metarl.core.process.console import quieten_lightning
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.workflows import collect


def shipped(name):
    """A config's method and data, with any pretraining cut to one update. Logs are written here, by the script."""
    config = read_config(name)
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


class Stopwatch(Callback):
    """After `warm_up` updates, it notes each further block's seconds, in all and in sampling and in the method.

    `between` is called after each block, and is not timed.
    """

    def __init__(self, warm_up, block, between=lambda: None):
        self.warm_up, self.block, self.between = warm_up, block, between
        self.blocks, self._own = [], {"sampling": 0, "update": 0}

    def on_train_start(self, trainer, module):
        def timed(function, name):
            @functools.wraps(function)
            def call(*arguments):
                started = time.perf_counter()
                result = function(*arguments)
                if module.device.type == "cuda":
                    torch.cuda.synchronize()
                self._own[name] += time.perf_counter() - started
                return result

            return call

        self._started = time.perf_counter()
        module.training_step = timed(module.training_step, "update")
        loader = trainer.train_dataloader
        loader._batch_at = timed(loader._batch_at, "sampling")

    def on_train_batch_end(self, trainer, *_):
        done = trainer.global_step - self.warm_up
        if done >= 0 and done % self.block == 0:
            if done:
                self.blocks.append(self._own | {"all": time.perf_counter() - self._started})
                self.between()
            self._own, self._started = dict.fromkeys(self._own, 0), time.perf_counter()


def timed_fit(model, data, *, warm_up, block, repeats, between=lambda: None, graphs=None, extra=(), **settings):
    """Each block's seconds per update, and the trainer."""
    quieten_lightning()
    off = {"evaluation": Evaluation(interval=None), "latents": Latents(interval=None), "plots": Plots(interval=None)}
    stopwatch = Stopwatch(warm_up, block, between)
    with TemporaryDirectory() as folder:
        trainer = Trainer(
            max_steps=warm_up + block * repeats,
            default_root_dir=folder,
            callbacks=[*standard_callbacks(**off, graphs=graphs, progress_bar=False), *extra, stopwatch],
            **{"accelerator": "cpu", "devices": 1, "logger": False} | settings,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(model, datamodule=data)
    return [{name: seconds / block for name, seconds in own.items()} for own in stopwatch.blocks], trainer


def spread(values, digits=2):
    """The median, with the least and the greatest."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
