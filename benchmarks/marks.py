"""Checks that the short configs still reach their marks, with one seed.

python benchmarks/marks.py [CONFIG...] [--seed 0] [--threads 2]

Runs stay in runs/marks, and each is added to results/marks.csv.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import torch
from common import REFERENCE_RATES, add_result, command, timed_command

from lit_metarl.core.configs import read_config

#: 80% of the way from the best task-blind path to the oracle, in the semicircle's test tasks.
SEMICIRCLE = -15.13 + 0.8 * (15.13 - 3.86)
#: The metric, and its mark: a number, or a function of the oracle's return.
MARKS = {
    "focal/sparse-point-robot": ("offline/test/return", lambda oracle: 0.88 * oracle),
    "focal/point-robot": ("offline/test/return", lambda oracle: oracle - 1.5),
    "focal/semicircle": ("offline/test/return", lambda oracle: oracle - 1.5),
    "focal/point-robot-wind": ("offline/test/return", lambda oracle: oracle - 0.5),
    "varibad/grid-5x5": ("online/test/trial_return", 36),
    "rl2/grid-5x5": ("online/test/trial_return", 33),
    "belief-oracle/grid-5x5": ("online/test/trial_return", 36.5),
    "task-oracle/grid-5x5": ("online/test/trial_return", 44),
    "pearl/point-robot": ("online/test/return", lambda oracle: oracle - 1.3),
    "smac/point-robot": ("online/test/return", lambda oracle: oracle - 1.8),
    "mbpo/inverted-pendulum": ("online/test/return", 1000),
    "focal/semicircle-shared": ("offline/test/return", SEMICIRCLE),
    "csro/semicircle": ("non_prior/test/return", SEMICIRCLE),
    "corro/semicircle": ("offline/test/return", SEMICIRCLE),
    "unicorn/semicircle": ("non_prior/test/return", SEMICIRCLE),
    "unicorn/semicircle-supervised": ("offline/test/return", SEMICIRCLE),
    "borel/semicircle": ("online/test/return", SEMICIRCLE),
}


def run(config, seed):
    (metric, mark), folder = MARKS[config], Path("runs/marks", config, str(seed))
    if (logs := read_config(config)["data"]["init_args"].get("data_dir")) and not Path(logs).exists():
        command("collect", "--config", f"collect/{Path(logs).name}")
    shutil.rmtree(folder, ignore_errors=True)
    times = timed_command("fit", "-c", config, "--trainer.default_root_dir", folder, "--seed_everything", seed)
    protocol = metric.partition("/")[0]
    command("test", "--ckpt_path", folder / "checkpoints/best.ckpt", "--evaluation.protocols", f"[{protocol}]")
    scores = json.loads((folder / "test.json").read_text())["metrics"]
    mark = mark(scores[f"{protocol}/test/oracle_return"]) if callable(mark) else mark
    row = {"config": config, "seed": seed, "metric": metric, "score": round(scores[metric], 3), "mark": round(mark, 3)}
    add_result("marks.csv", row | times)
    print(row | times, "holds" if scores[metric] >= mark else "MISSED", flush=True)
    return scores[metric] >= mark


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="*", default=list(MARKS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    held = [run(config, options.seed) for config in options.configs]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
