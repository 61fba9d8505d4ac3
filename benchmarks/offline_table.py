"""Trains every offline method on one dataset with one learner, and prints the table of methods × protocols.

python benchmarks/offline_table.py {semicircle,cheetah-vel} [--seeds 0 1 2] [--threads 2] [--rows ROW...]

Each run is added to results/offline.csv, and one that is there already is not repeated. Delete its line for that.
"""

import argparse
import csv
import json
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from bounds import blind_return
from common import REFERENCE_RATES, add_result, command, timed_command

from lit_metarl.core.configs import read_config, shipped_names
from lit_metarl.data import OfflineDataModule

RESULTS = Path(__file__).parent / "results/offline.csv"
PROTOCOLS = ["offline", "online", "non_prior", "shifted"]
ROWS = {
    "FOCAL": "focal/{}-shared",
    "CSRO": "csro/{}",
    "CORRO": "corro/{}",
    "UNICORN": "unicorn/{}",
    "UNICORN, supervised": "unicorn/{}-supervised",
    "UNICORN, stepwise": "unicorn/{}-stepwise",
    "BOReL": "borel/{}",
    "Told the task (an oracle)": "offline-oracle/{}",
    "Told nothing": "offline-blind/{}",
}
SEEDS = {"semicircle": [0, 1, 2], "cheetah-vel": [0]}
MEASURES = [f"{protocol}/test/{name}" for name in ("return", "probe_neighbours") for protocol in PROTOCOLS]
MEASURES += [f"{protocol}/ood/return" for protocol in PROTOCOLS[1:]]


def finished():
    if not RESULTS.exists():
        return []
    with RESULTS.open() as file:
        return list(csv.DictReader(file))


def run(config, seed):
    folder = Path("runs/benchmarks", config, str(seed))
    shutil.rmtree(folder, ignore_errors=True)
    times = timed_command("fit", "-c", config, "--trainer.default_root_dir", folder, "--seed_everything", seed)
    flags = ["--evaluation.protocols", json.dumps(PROTOCOLS)]
    flags += ["--evaluation.probe", "true", "--evaluation.out_of_distribution", "true"]
    command("test", "--ckpt_path", folder / "checkpoints/best.ckpt", *flags)
    report = json.loads((folder / "test.json").read_text())
    scores = {name: round(report["metrics"][name], 3) if name in report["metrics"] else None for name in MEASURES}
    add_result(RESULTS.name, {"config": config, "seed": seed, "best_step": report["step"]} | scores | times)


def behaviour_return(settings):
    """The mean logged return in the test tasks."""
    data = OfflineDataModule(**settings)
    data.setup("test")
    table = data.sampler.table
    spans = (table.spans[task] for task in data.split["test"])
    rewards = [table.rows[first : first + count, table.shape.columns["reward"]] for first, count in spans]
    return np.concatenate(rewards).mean() * data.family.horizon, data


def print_table(family):
    settings = read_config(f"focal/{family}-shared")["data"]["init_args"]
    (logged, data), runs = behaviour_return(settings), defaultdict(list)
    for row in finished():
        runs[row["config"]].append(row)
    goals, limits = data.tasks[data.split["test"]], None
    if (oracle := data.family.oracle_return(goals, torch.zeros_like(goals))) is not None:
        limits = blind_return(data.family, goals, torch.zeros(1, 2)), oracle.mean().item()
        print("Best blind policy {:.2f}, oracle {:.2f}\n".format(*limits))

    def cell(values, digits, share=False):
        text = f"{np.mean(values):.{digits}f}" + (f" ± {np.std(values):.{digits}f}" if len(values) > 1 else "")
        return text + (f" ({(np.mean(values) - limits[0]) / (limits[1] - limits[0]):.0%})" if share and limits else "")

    def lines(names, digits, share=False):
        for title, config in ROWS.items():
            if (own := runs[config.format(family)]) and own[0][names[0]]:
                cells = [cell([float(row[name]) for row in own], digits, share) for name in names]
                times = [str(max(int(row[key]) for row in own)) for key in ("seconds", "reference_seconds")]
                print("|", " | ".join([title, *cells, *[" / ".join(times)] * share]), "|")

    digits = 2 if limits else 0
    print("| Return |", " | ".join(f"`{name}`" for name in PROTOCOLS), "| `fit`, s / scaled |\n" + "|---" * 6 + "|")
    lines(MEASURES[:4], digits, share=True)
    behaviours = {"The behaviour policy, as logged": logged}
    if "steps" not in settings:
        behaviours["Its last stage"] = behaviour_return(settings | {"steps": "last"})[0]
    for title, value in behaviours.items():
        print(f"| {title} | {cell([value], digits, share=True)} | | | | |")
    for title, names, places in (("Probe", MEASURES[4:8], 2), ("Out of distribution", MEASURES[8:], digits)):
        print(f"\n| {title} |", " | ".join(f"`{name.split('/')[0]}`" for name in names), "|")
        print("|---" * (len(names) + 1) + "|")
        lines(names, places)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("family", choices=SEEDS)
    parser.add_argument("--seeds", nargs="*", type=int)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if not Path("data", options.family).exists():
        command("collect", "--config", f"collect/{options.family}")
    for seed in SEEDS[options.family] if options.seeds is None else options.seeds:
        for config in (ROWS[row].format(options.family) for row in options.rows):
            done = {(row["config"], row["seed"]) for row in finished()}
            if config in shipped_names() and (config, str(seed)) not in done:
                run(config, seed)
    print_table(options.family)


if __name__ == "__main__":
    main()
