"""Sums up results/*.csv in lit_metarl/cli/measured.csv, which `lit-metarl list` shows.

python benchmarks/measured.py
"""

import csv
import statistics
from collections import defaultdict
from pathlib import Path

from lit_metarl.core.configs import shipped_names

HERE = Path(__file__).parent
#: Per file: the metric, and the columns of its score and of the oracle's.
SOURCES = {
    "learning.csv": ("offline/test/return", "offline", "oracle"),
    "offline.csv": ("offline/test/return", "offline/test/return", None),
    "offline_mujoco.csv": ("offline/test/return", "return", None),
    "t2da.csv": ("offline/test/return", "offline", "oracle"),
    "off_policy.csv": ("online/test/return", "return", "oracle_return"),
    "on_policy.csv": ("online/test/return", "return", "oracle_return"),
    "spaces.csv": ("online/test/return", "return", "oracle"),
    "suites.csv": ("online/test/return", "return", None),
}
#: The cases of spaces.csv that are shipped configs.
CONFIGS = {
    "pixels": "rl2/pixel-point-robot",
    "pearl": "pearl/discrete-point-robot",
    "unicorn": "unicorn/discrete-point-robot",
}
WHOLE_TRIAL = ("online/test/trial_return", "trial_return", None)


def summary():
    found, shipped = defaultdict(list), shipped_names()
    for name, source in SOURCES.items():
        with (HERE / "results" / name).open() as file:
            for row in csv.DictReader(file):
                config = row.get("config") or CONFIGS.get(row["case"]) or f"focal/{row['case']}"
                if config in shipped:
                    metric, score, oracle = WHOLE_TRIAL if "/grid-" in config else source
                    metric = "offline/test/return" if row.get("case") == "unicorn" else metric
                    metric = "its last stage's return" if config.startswith("collect/") else metric
                    found[config].append((metric, float(row[score]), row.get(oracle), int(row["seconds"])))
    with (HERE / "results/adapting.csv").open() as file:
        for row in csv.DictReader(file):
            name, score = row["scores"].split()[0].split("=")
            # The oracle's return is that of one episode.
            oracle = row["oracle"] if name.endswith("/return") or "/bandit-" in row["config"] else None
            found[row["config"]].append((name.replace("/", "/test/"), float(score), oracle, int(row["seconds"])))
    lines = ["config,metric,score,oracle,seeds,seconds"]
    for config, rows in sorted(found.items()):
        metrics, scores, oracles, seconds = zip(*rows, strict=True)
        oracle = f"{float(oracles[0]):.1f}" if oracles[0] else ""
        lines.append(f"{config},{metrics[0]},{statistics.mean(scores):.1f},{oracle},{len(rows)},{max(seconds)}")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    (HERE.parent / "lit_metarl/cli/measured.csv").write_text(summary())
