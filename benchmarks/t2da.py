"""Trains the `<method>/t2da-point-robot` configs on the authors' files, and tests `best.ckpt`.

python benchmarks/t2da.py DIR [--methods unicorn borel] [--seeds 0 1 2]

docs/formats.md says where to get DIR. Each run is added to results/t2da.csv. Without `--methods`, it prints the table.
"""

import argparse
import csv
import json
import statistics
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from common import add_result, command, timed_command

SCORES = {"offline": "offline/test/return", "episode_1": "online/test/episode_1", "episode_2": "online/test/episode_2"}


def run(data, config, seed):
    with TemporaryDirectory() as folder:
        places = ["--data.data_dir", data, "--data.cache_dir", f"{folder}/cache", "--trainer.default_root_dir", folder]
        times = timed_command("fit", "--config", config, *places, "--seed_everything", seed)
        command("test", "--ckpt_path", f"{folder}/checkpoints/best.ckpt")
        report = json.loads(Path(folder, "test.json").read_text())
    metrics = SCORES | {"oracle": "online/test/oracle_return"}
    scores = {name: round(report["metrics"][metric], 3) for name, metric in metrics.items()}
    return {"config": config, "seed": seed, **scores, "best_step": report["step"], **times}


def print_table():
    runs = defaultdict(list)
    with (Path(__file__).parent / "results/t2da.csv").open() as file:
        for row in csv.DictReader(file):
            runs[row["config"]].append(row)
    for config, rows in runs.items():
        scores = ([float(row[name]) for row in rows] for name in SCORES)
        cells = [f"{statistics.mean(own):.2f} ± {statistics.pstdev(own):.2f}" for own in scores]
        seconds = (max(int(row[name]) for row in rows) for name in ("seconds", "reference_seconds"))
        print(f"| `{config}` | {' | '.join(cells)} | {' / '.join(map(str, seconds))} |")


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--methods", nargs="+", default=[], choices=["focal", "csro", "corro", "unicorn", "borel"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for method in options.methods:
        for seed in options.seeds:
            add_result("t2da.csv", run(options.data, f"{method}/t2da-point-robot", seed))
    print_table()


if __name__ == "__main__":
    main()
