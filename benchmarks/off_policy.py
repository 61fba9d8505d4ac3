"""Runs shipped PEARL, SMAC, MBPO and SAC configs at full length through the command line, and scores `best.ckpt`.

python benchmarks/off_policy.py CONFIG... [--seeds 0 1 2] [--threads 2] [--narrow] [--variant NAME]

Each run is added to results/off_policy.csv, and its evaluations during training to results/off_policy_curves.csv.
`--narrow` gives SMAC a dataset of a few expert episodes per task. `--variant` changes a config as `VARIANTS` says.
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from common import REFERENCE_RATES, add_result, command, find_problems, timed_command

from lit_metarl.report.metrics import read_rows

SCORES = ["return", "oracle_return", "episode_3", "info_x_velocity"]
CURVES = ["online/{}/return", "offline/{}/return", "online/{}/info_x_velocity", "shift/{}/share"]
VARIANTS = {
    "no-model": ["--data.real_share", 1],
    "frozen": ["--model.online_encoder_rate", 0],
    "true-rewards": ["--data.class_path", "true_rewards.TrueRewards"],
}


def dataset(family, narrow):
    folder = Path("data", family + "-narrow" * narrow)
    if not folder.exists():
        flags = ["--qualities", "[expert]", "--episodes", 20] * narrow
        command("collect", "--config", f"collect/{family}", "--out", folder, *flags)
    return folder


def rounded(number):
    return None if number in (None, "") else round(float(number), 3)


def run(config, seed, narrow, variant):
    method, family = config.split("/")
    flags = ["--data.data_dir", dataset(family, narrow)] if method == "smac" else []
    flags += VARIANTS.get(variant, [])
    label = {"config": " ".join(filter(None, [config, "narrow" * narrow, variant])), "seed": seed}
    folder = Path("runs/benchmarks", label["config"], str(seed))
    shutil.rmtree(folder, ignore_errors=True)
    times = timed_command("fit", "-c", config, "--trainer.default_root_dir", folder, "--seed_everything", seed, *flags)
    command("test", "--ckpt_path", folder / "checkpoints/best.ckpt")
    report, rows = json.loads((folder / "test.json").read_text()), read_rows(folder / "metrics.csv")
    scores = {name: rounded(report["metrics"].get(f"online/test/{name}")) for name in SCORES}
    add_result(
        "off_policy.csv", label | scores | {"best_step": report["step"], "env_steps": rows[-1]["env_steps"]} | times
    )
    add_curves(label, rows)


def add_curves(label, rows):
    split = "test" if "online/test/return" in rows[0] else "train"
    for row in rows:
        if row.get(f"online/{split}/return"):
            curves = {name.replace("/{}", ""): rounded(row.get(name.format(split))) for name in CURVES}
            add_result("off_policy_curves.csv", label | {key: row[key] for key in ("step", "env_steps")} | curves)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    parser.add_argument("--narrow", action="store_true")
    parser.add_argument("--variant", choices=VARIANTS)
    options = parser.parse_args()
    find_problems()
    torch.set_num_threads(options.threads)
    for config in options.configs:
        for seed in options.seeds:
            run(config, seed, options.narrow, options.variant)


if __name__ == "__main__":
    main()
