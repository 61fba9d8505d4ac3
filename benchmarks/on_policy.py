"""Runs shipped on-policy configs at full length through the command line, and scores `best.ckpt`.

python benchmarks/on_policy.py CONFIG... [--seeds 0 1 2] [--threads 2] [--stage validate] [flags for fit]

Runs stay in runs/benchmarks. Each `test` run of an unchanged config is added to results/on_policy.csv.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

import torch
from common import REFERENCE_RATES, add_result, command, product_rate


def run(config, seed, stage, flags):
    folder, threads = Path("runs/benchmarks", config, str(seed)), torch.get_num_threads()
    shutil.rmtree(folder, ignore_errors=True)
    rate, started = product_rate(), time.perf_counter()
    command("fit", "--config", config, "--trainer.default_root_dir", folder, "--seed_everything", seed, *flags)
    seconds, rate = time.perf_counter() - started, (rate + product_rate()) / 2
    command(stage, "--ckpt_path", folder / "checkpoints/best.ckpt")
    report = json.loads((folder / f"{stage}.json").read_text())
    frames = torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["OnPolicyDataModule"]["env_steps"]
    split = "test" if stage == "test" else "val"
    scores = {name: report["metrics"][f"online/{split}/{name}"] for name in ("trial_return", "return", "oracle_return")}
    return {
        "config": config,
        "seed": seed,
        **{name: round(score, 3) for name, score in scores.items()},
        "best_step": report["step"],
        "frames": frames,
        "threads": threads,
        "seconds": round(seconds),
        "gflops": round(rate),
        "reference_seconds": round(seconds * rate / REFERENCE_RATES[threads]),
    }


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    parser.add_argument("--stage", default="test", choices=["validate", "test"])
    options, flags = parser.parse_known_args()
    torch.set_num_threads(options.threads)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    for config in options.configs:
        for seed in options.seeds:
            print(row := run(config, seed, options.stage, flags), flush=True)
            if options.stage == "test" and not flags:
                add_result("on_policy.csv", row)


if __name__ == "__main__":
    main()
