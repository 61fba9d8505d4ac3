"""Times `--help`, `list`, a mistake, and a report of 100 copies of the given runs, with other seeds and settings.

python benchmarks/commands.py [RUN...]
"""

import itertools
import re
import shutil
import statistics
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

from common import command


def timed(label, *arguments):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        with suppress(CalledProcessError) if "misspelt" in label else nullcontext():
            command(*arguments)
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})", flush=True)


def main():
    timed("--help", "--help")
    timed("fit --help", "fit", "--help")
    timed("list", "list")
    timed("a misspelt key", "fit", "--config", "rl2/grid-5x5", "--model.learner.discont", 1)
    for seeds in (10, 2) if sys.argv[1:] else ():
        with TemporaryDirectory() as folder:
            for group, source in zip(range(100 // seeds), itertools.cycle(sys.argv[1:])):
                for seed in range(seeds):
                    config = shutil.copytree(source, Path(folder, "runs", f"{group}-{seed}")) / "config.yaml"
                    text = re.sub(r"seed_everything: \d+", f"seed_everything: {seed}", config.read_text())
                    config.write_text(re.sub(r"(?<= learning_rate: ).*", f"{(group + 1) / 1e4}", text))
            timed(f"report of {100 // seeds} groups", "report", f"{folder}/runs", "--out", f"{folder}/report")


if __name__ == "__main__":
    main()
