"""Runs shipped on-policy configs at full length through the command line, and scores `best.ckpt`.

python benchmarks/on_policy.py CONFIG... [--seeds 0 1 2] [--threads 2] [--stage validate] [flags for fit]

Runs stay in runs/benchmarks. Each `test` run of an unchanged config is added to results/on_policy.csv.
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from common import REFERENCE_RATES, add_result, command, timed_command


def run(config, seed, stage, flags):
    folder = Path("runs/benchmarks", config, str(seed))
    shutil.rmtree(folder, ignore_errors=True)
    times = timed_command("fit", "-c", config, "--trainer.default_root_dir", folder, "--seed_everything", seed, *flags)
    command(stage, "--ckpt_path", folder / "checkpoints/best.ckpt")
    report = json.loads((folder / f"{stage}.json").read_text())
    frames = torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["OnPolicyDataModule"]["env_steps"]
    split = "test" if stage == "test" else "val"
    names = ("trial_return", "return", "oracle_return")
    scores = {name: report["metrics"].get(f"online/{split}/{name}") for name in names}
    return {
        "config": config,
        "seed": seed,
        **{name: score and round(score, 3) for name, score in scores.items()},
        "best_step": report["step"],
        "frames": frames,
        **times,
    }


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    parser.add_argument("--stage", default="test", choices=["validate", "test"])
    options, flags = parser.parse_known_args()
    torch.set_num_threads(options.threads)
    for config in options.configs:
        for seed in options.seeds:
            print(row := run(config, seed, options.stage, flags), flush=True)
            if options.stage == "test" and not flags:
                add_result("on_policy.csv", row)


if __name__ == "__main__":
    main()
