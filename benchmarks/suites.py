"""Trains and tests shipped configs on Meta-World, POPGym or MiniGrid, and adds each run to results/suites.csv.

python benchmarks/suites.py CONFIG... [--seeds 0] [--updates N]

Meta-World needs an environment of its own: see docs/benchmarks.md.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from common import add_result, command, timed_command


def run(config, seed, updates):
    with TemporaryDirectory() as folder:
        flags = ["--trainer.default_root_dir", folder, *(["--trainer.max_steps", updates] if updates else [])]
        times = timed_command("fit", "--config", config, "--seed_everything", seed, *flags)
        command("test", "--ckpt_path", Path(folder, "checkpoints/best.ckpt"))
        metrics = json.loads(Path(folder, "test.json").read_text())["metrics"]
    scores = {name: metrics.get(f"online/test/{name}") for name in ("return", "success")}
    scores = {name: value and round(value, 3) for name, value in scores.items()}
    return {"config": config, "updates": updates, "seed": seed, **scores, **times}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--updates", type=int, help="Cuts training short.")
    options = parser.parse_args()
    for config in options.configs:
        for seed in options.seeds:
            print(row := run(config, seed, options.updates), flush=True)
            add_result("suites.csv", row)
