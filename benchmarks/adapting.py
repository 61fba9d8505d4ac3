"""Trains the tuned configs of the in-context and gradient methods, and tests `best.ckpt`.

python benchmarks/adapting.py [CONFIG...] [--seeds 0 1 2] [--data data]

Logs are collected into `--data` unless they are there. docs/formats.md says where to get T2DA's. Each run is added to
results/adapting.csv, with its curve in the validation tasks. Without a config, it prints the table.
"""

import argparse
import csv
import json
import statistics
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from common import add_result, command, timed_command

from lit_metarl.core.configs import read_config

#: By family or else by method, what is scored. The first also gives the curve.
SCORED = {
    "bandit-5x10": ["online/trial_return", "online/regret"],
    "bandit-5x100": ["online/trial_return", "online/regret"],
    "gaussian-bandit": ["online/regret"],
    "grid-5x5": ["online/trial_return"],
    "cheetah-vel": ["online/trial_return", "online/return"],
    "prompt-dt": ["offline/return", "online/return", "online/episode_1"],
    "ad": ["online/return", "online/episode_1", "online/episode_2", "online/episode_5"],
    "dpt": ["online/return", "online/episode_1", "online/episode_10"],
}


def after_updates(metrics, episodes):
    """The mean of the episodes that were played after 0, 1 and 2 steps of adaptation."""
    returns = [metrics[f"online/test/episode_{index + 1}"] for index in range(3 * episodes)]
    return {f"after_{step}": statistics.mean(returns[step * episodes :][:episodes]) for step in range(3)}


def run(config, seed, data):
    method, family = config.split("/")
    names = SCORED.get(family) or SCORED.get(method) or ["online/return"]
    with TemporaryDirectory() as folder:
        flags = ["--trainer.default_root_dir", folder, "--seed_everything", seed]
        if "data_dir" in read_config(config)["data"]["init_args"]:
            if not (logs := data / family).exists():
                command("collect", "--config", f"collect/{family}", "--out", logs)
            flags += ["--data.data_dir", logs]
        times = timed_command("fit", "--config", config, *flags)
        command("test", "--ckpt_path", f"{folder}/checkpoints/best.ckpt", "--plots.interval", "null")
        report, model = json.loads(Path(folder, "test.json").read_text()), read_config(f"{folder}/config.yaml")["model"]
        with Path(folder, "metrics.csv").open() as file:
            rows = list(csv.DictReader(file))
    scores = {name: report["metrics"][name.replace("/", "/test/")] for name in names}
    if episodes := model["init_args"].get("adapting_episodes"):
        scores |= after_updates(report["metrics"], episodes)
    watched = next(name for split in ("/val/", "/train/") if (name := names[0].replace("/", split)) in rows[0])
    clock = "env_steps" if int(rows[-1]["env_steps"]) else "step"
    return {
        "config": config,
        "seed": seed,
        "scores": " ".join(f"{name}={score:.3f}" for name, score in scores.items()),
        "oracle": round(report["metrics"].get("online/test/oracle_return", float("nan")), 3),
        "best_step": report["step"],
        "frames": rows[-1]["env_steps"],
        **times,
        "curve": " ".join(f"{row[clock]}:{float(row[watched]):.4g}" for row in rows if row[watched]),
    }


def read_results():
    """By config, its runs, each with its `scores` by name."""
    runs = defaultdict(list)
    with (Path(__file__).parent / "results/adapting.csv").open() as file:
        for row in csv.DictReader(file):
            pairs = (pair.split("=") for pair in row["scores"].split())
            runs[row["config"]].append(row | {"scores": {name: float(score) for name, score in pairs}})
    return runs


def print_table():
    for config, rows in sorted(read_results().items()):
        scores = {name: [row["scores"][name] for row in rows] for name in rows[0]["scores"]}
        cells = [f"{name} {statistics.mean(own):.2f} ± {statistics.pstdev(own):.2f}" for name, own in scores.items()]
        seconds = (max(int(row[name]) for row in rows) for name in ("seconds", "reference_seconds"))
        print(
            f"| `{config}` | {len(rows)} | {'; '.join(cells)} | {rows[0]['frames']} | {' / '.join(map(str, seconds))} |"
        )


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("configs", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--data", type=Path, default=Path("data"))
    options = parser.parse_args()
    for config in options.configs:
        for seed in options.seeds:
            print(row := run(config, seed, options.data), flush=True)
            add_result("adapting.csv", row)
    if not options.configs:
        print_table()


if __name__ == "__main__":
    main()
