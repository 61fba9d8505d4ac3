"""Two ranks of one thread against one, and what they send each other.

python benchmarks/ranks.py [CONFIG] [--repeats 5]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Callback
from speed import Work
from stopwatch import shipped, spread, timed_fit

#: Ranks and parts. The last exchanges nothing and waits for nobody, so it shows what the machine's cores allow.
SHAPES = {"One rank": (1, 1), "Two ranks": (2, 1), "Two halves, unconnected": (1, 2)}


class Traffic(Callback):
    """The size of each collective from the start of update 5 to that of the next."""

    def __init__(self):
        self.sizes, self._counting = [], False

    def on_train_start(self, *_, **__):
        self._plain = {name: getattr(torch.distributed, name) for name in ("all_reduce", "broadcast", "all_gather")}

        def counted(collective, place):
            def call(*arguments, **settings):
                self.sizes += [arguments[place].nbytes] * self._counting
                return collective(*arguments, **settings)

            return call

        for name, place in {"all_reduce": 0, "broadcast": 0, "all_gather": 1}.items():
            setattr(torch.distributed, name, counted(getattr(torch.distributed, name), place))

    def on_train_batch_start(self, trainer, *_):
        self._counting = trainer.global_step == 4
        if trainer.global_step == 5:  # A recording must meet the real ones.
            vars(torch.distributed).update(self._plain)


def measure(config, ranks, parts, out):
    traffic, work, devices = Traffic(), Work(), {"devices": ranks, "strategy": "ddp" if ranks > 1 else "auto"}
    model, data = shipped(config)
    data.tasks_per_batch //= parts
    (block,), trainer = timed_fit(model, data, block=15, repeats=1, extra=[traffic, work], **devices)
    if trainer.is_global_zero:
        Path(out).write_text(json.dumps([block["all"], traffic.sizes, work.per_update]))


def measured(config, ranks, parts=1):
    """Seconds, collectives and FLOP per update, of the slowest of `parts` unconnected runs that split the batch."""
    command = [sys.executable, Path(__file__).resolve(), config, "--ranks", str(ranks), "--parts", str(parts)]
    files, one_thread = [Path(f"{part}.json") for part in range(parts)], os.environ | {"OMP_NUM_THREADS": "1"}
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(lambda file: subprocess.run([*command, "--out", file], env=one_thread, check=True), files))
    return max(json.loads(file.read_text()) for file in files)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("config", nargs="?", default="focal/sparse-point-robot-paper")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--ranks", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--parts", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--out", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.ranks:
        return measure(options.config, options.ranks, options.parts, options.out)
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        rounds = [[measured(options.config, *shape) for shape in SHAPES.values()] for _ in range(options.repeats)]
    for name, runs in zip(SHAPES, zip(*rounds, strict=True), strict=True):
        gains = [alone[0] / run[0] for (alone, *_), run in zip(rounds, runs, strict=True)]
        print(f"{name}: {statistics.median(run[0] for run in runs):.3f} s per update, speed-up {spread(gains)}")
    (_, _, flop), (_, sizes, _), _ = rounds[0]
    print(f"Per update: {flop / 1e9:.1f} GFLOP, and {len(sizes)} collectives of {sum(sizes):,} bytes: {sizes}")


if __name__ == "__main__":
    main()
