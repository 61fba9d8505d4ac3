"""Seconds per update of a config, beside this machine's matrix-product rate at the same moments.

python benchmarks/update_speed.py [focal/sparse-point-robot-paper [DATASET]]

Without a dataset, the family's scripted controller writes one.
"""

import statistics
import sys
import time
from tempfile import TemporaryDirectory

import torch
from common import REFERENCE_RATES, product_rate
from pytorch_lightning import Callback, Trainer

from lit_metarl.runtime.configs import read_config
from lit_metarl.runtime.settings import Configurable, rebuild
from lit_metarl.workflows import collect


class Stopwatch(Callback):
    """Times all that lies between two updates' ends: sampling, Lightning and the update."""

    def __init__(self):
        self.seconds, self.rates, self.started = [], [], None

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step > 5:
            self.seconds.append(time.perf_counter() - self.started)
            self.rates.append(product_rate(repeats=15))
        self.started = time.perf_counter()


def main(name="focal/sparse-point-robot-paper", dataset=None):
    config, stopwatch = read_config(name), Stopwatch()
    with TemporaryDirectory() as folder:
        data = config["data"]["init_args"]
        if "data_dir" in data:
            data["data_dir"] = dataset or collect(data["family"], f"{folder}/data", qualities=["expert"])
            data["cache_dir"] = f"{folder}/cache"
        trainer = Trainer(max_steps=85, callbacks=[stopwatch], accelerator="cpu", barebones=True)
        trainer.fit(rebuild(config["model"], Configurable), datamodule=rebuild(config["data"], Configurable))
    reference = REFERENCE_RATES[torch.get_num_threads()]
    scaled = [seconds * rate / reference for seconds, rate in zip(stopwatch.seconds, stopwatch.rates, strict=True)]
    print(f"{name}: {len(scaled)} updates on {torch.get_num_threads()} threads; median (quartiles)")
    for label, values in (("s", stopwatch.seconds), ("GFLOP/s", stopwatch.rates), ("s at the reference rate", scaled)):
        low, middle, high = statistics.quantiles(values)
        print(f"  {middle:.3f} ({low:.3f} to {high:.3f}) {label}")


if __name__ == "__main__":
    main(*sys.argv[1:])
