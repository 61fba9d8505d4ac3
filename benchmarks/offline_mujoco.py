"""Runs `collect/<family>` and `focal/<family>` at full length through the command line.

python benchmarks/offline_mujoco.py collect focal [--family cheetah-vel] [--seed 0] [--threads 2]

`collect` replaces data/<family> and its behaviour run. Each result is added to results/offline_mujoco.csv.
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from common import REFERENCE_RATES, add_result, command, timed_command


def collect(family, seed):
    """The mean return of the last stage's episodes."""
    shutil.rmtree(f"data/{family}-behaviour", ignore_errors=True)
    times = timed_command("collect", "--config", f"collect/{family}", "--seed", seed, "--overwrite")
    stage = json.loads(Path("data", family, "manifest.json").read_text())["behaviour"][-1]
    return {"return": round(stage["return"], 3), "online_return": None, "step": stage["step"], **times}


def focal(family, seed):
    """The test returns of `best.ckpt`. The run has a cache of its own, so the time includes the first load."""
    folder = Path("runs/benchmarks/focal", family, str(seed))
    for path in (folder, cache := Path(f"{folder}-cache")):
        shutil.rmtree(path, ignore_errors=True)
    places = ["--trainer.default_root_dir", folder, "--data.cache_dir", cache]
    times = timed_command("fit", "--config", f"focal/{family}", *places, "--seed_everything", seed)
    command("test", "--ckpt_path", folder / "checkpoints/best.ckpt")
    report = json.loads((folder / "test.json").read_text())
    offline, online = (round(report["metrics"][f"{protocol}/test/return"], 3) for protocol in ("offline", "online"))
    return {"return": offline, "online_return": online, "step": report["step"], **times}


def main():
    parts = {"collect": collect, "focal": focal}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--family", default="cheetah-vel")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    for part in options.parts:
        row = {"config": f"{part}/{options.family}", "seed": options.seed, **parts[part](options.family, options.seed)}
        print(row, flush=True)
        add_result("offline_mujoco.csv", row)


if __name__ == "__main__":
    main()
