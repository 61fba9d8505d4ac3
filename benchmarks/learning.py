"""Runs FOCAL's shipped configs at full length through the command line, and scores `best.ckpt`.

python benchmarks/learning.py [--cases ...] [--seeds 0 1 2] [--stage validate] [flags for fit]

Tune with `--stage validate`. Each `test` run of an unchanged config is added to results/learning.csv.
"""

import argparse
import json
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from common import add_result, command, timed_command, write_authors_folder

from lit_metarl.core.configs import shipped_names

CASES = ["sparse-point-robot", "authors-folder", "point-robot", "semicircle", "point-robot-wind"]
LONG = [name.removeprefix("focal/") for name in shipped_names() if name.startswith("focal/") and name.endswith("-long")]


def run(case, seed, stage, flags):
    config, family = "sparse-point-robot" if case == "authors-folder" else case, case.removesuffix("-long")
    # collect/semicircle itself trains SAC, and other benchmarks read its folder.
    data = Path("data", "semicircle-scripted" if family == "semicircle" else family)
    if not data.exists() and case == "authors-folder":
        write_authors_folder(data)
    elif not data.exists():
        command("collect", "--config", f"collect/{family}", "--policy", "scripted", "--out", data)
    with TemporaryDirectory() as folder:
        # A cache of its own, so that the time includes the first load.
        places = ["--data.data_dir", data, "--data.cache_dir", f"{folder}/cache", "--trainer.default_root_dir", folder]
        times = timed_command("fit", "--config", f"focal/{config}", *places, "--seed_everything", seed, *flags)
        command(stage, "--ckpt_path", f"{folder}/checkpoints/best.ckpt")
        report = json.loads(Path(folder, f"{stage}.json").read_text())
    split = "test" if stage == "test" else "val"
    return {
        "case": case,
        "seed": seed,
        "offline": round(report["metrics"][f"offline/{split}/return"], 3),
        "online": round(report["metrics"][f"online/{split}/return"], 3),
        "oracle": round(report["metrics"][f"offline/{split}/oracle_return"], 3),
        "best_step": report["step"],
        **{name: times[name] for name in ("seconds", "gflops", "reference_seconds")},
    }


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES + LONG)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--stage", default="test", choices=["validate", "test"])
    options, flags = parser.parse_known_args()
    for case in options.cases:
        rows = []
        for seed in options.seeds:
            rows.append(row := run(case, seed, options.stage, flags))
            print(row, flush=True)
            if options.stage == "test" and not flags:
                add_result("learning.csv", row)
        returns = [row["offline"] for row in rows]
        mean, oracle = statistics.mean(returns), rows[0]["oracle"]
        print(f"{case} {flags}: {mean:.2f} ± {statistics.pstdev(returns):.2f}, oracle {oracle:.2f}", flush=True)


if __name__ == "__main__":
    main()
