"""Trains every method with its general settings on the same families, for the guide to choosing one.

python benchmarks/choosing.py [METHOD...] [--families semicircle dark-room] [--seeds 0] [--data data]

All methods have the same tasks and split, and all that learn from logs the same logs, which are collected into `--data`
unless they are there. Each run is added to results/choosing.csv. Without a method, it prints the table.
"""

import argparse
import csv
import json
import statistics
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from common import add_result, command, timed_command

from lit_metarl.core import registry

#: The semicircle's split is that of its offline configs. The room's is the usual one.
FAMILIES = {
    "semicircle": {"task_count": 40, "val_tasks": [4, 12, 20, 28, 36], "test_tasks": list(range(2, 40, 4))},
    "dark-room": {},
}


def run(method, family, seed, data):
    settings = {"family": family} | FAMILIES[family]
    if "logs" in registry.methods()[method].takes:
        if not (logs := data / family).exists():
            command("collect", "--config", f"collect/{family}", "--out", logs)
        settings["data_dir"] = logs
    with TemporaryDirectory() as folder:
        flags = [f"--data.{key}={value}" for key, value in settings.items()]
        flags += [f"--trainer.default_root_dir={folder}", f"--seed_everything={seed}"]
        times = timed_command("fit", "--config", method, *flags)
        command("test", "--ckpt_path", f"{folder}/checkpoints/best.ckpt", "--plots.interval", "null")
        metrics = json.loads(Path(folder, "test.json").read_text())["metrics"]
        with Path(folder, "metrics.csv").open() as file:
            *_, last = csv.DictReader(file)
    scores = {name: round(metrics[f"online/test/{name}"], 3) for name in ("episode_1", "return", "oracle_return")}
    episodes = sum(name.startswith("online/test/episode_") and not name.endswith("_std") for name in metrics)
    counts = {"episodes": episodes, "frames": last["env_steps"]}
    return {"method": method, "family": family, "seed": seed, **scores, **counts, **times}


def print_table():
    runs = defaultdict(lambda: defaultdict(list))
    with (Path(__file__).parent / "results/choosing.csv").open() as file:
        for row in csv.DictReader(file):
            runs[row["method"]][row["family"]].append(row)
    for method, families in runs.items():
        rows = [row for own in families.values() for row in own]
        returns = (
            f"{statistics.mean(float(row[name]) for row in families[family]):.1f}" if families[family] else ""
            for family in FAMILIES
            for name in ("episode_1", "return")
        )
        most = {name: max(int(row[name]) for row in rows) for name in ("episodes", "frames", "seconds")}
        cells = [f"`{method}`", *returns, most["episodes"] - 1, f"{most['frames']:,}", f"{most['seconds'] / 60:.1f}"]
        print(f"| {' | '.join(map(str, cells))} |")


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--families", nargs="+", default=list(FAMILIES), choices=FAMILIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--data", type=Path, default=Path("data"))
    options = parser.parse_args()
    for method in options.methods:
        for family in options.families:
            for seed in options.seeds:
                print(row := run(method, family, seed, options.data), flush=True)
                add_result("choosing.csv", row)
    if not options.methods:
        print_table()


if __name__ == "__main__":
    main()
