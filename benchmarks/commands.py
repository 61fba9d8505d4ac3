"""Times `--help`, `list`, and a report of 100 runs that are copies of the given ones with other seeds and settings.

python benchmarks/commands.py RUN...
"""

import itertools
import re
import shutil
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import command


def timed(label, *arguments):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        command(*arguments)
        seconds.append(time.perf_counter() - started)
    print(f"{label}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})", flush=True)


def main():
    timed("--help", "--help")
    timed("list", "list")
    for seeds in (10, 2):
        with TemporaryDirectory() as folder:
            for group, source in zip(range(100 // seeds), itertools.cycle(sys.argv[1:])):
                for seed in range(seeds):
                    config = shutil.copytree(source, Path(folder, "runs", f"{group}-{seed}")) / "config.yaml"
                    text = re.sub(r"seed_everything: \d+", f"seed_everything: {seed}", config.read_text())
                    config.write_text(re.sub(r"(?<= learning_rate: ).*", f"{(group + 1) / 1e4}", text))
            timed(f"report of {100 // seeds} groups", "report", f"{folder}/runs", "--out", f"{folder}/report")


if __name__ == "__main__":
    main()
