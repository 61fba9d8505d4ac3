"""How BOReL and PEARL search for a goal that pays only nearby, on `sparse-semicircle`.

python benchmarks/searching.py [--methods borel pearl] [--seeds 0 1 2] [--threads 2]

Each run is scored in the same test goals, and added to results/searching.csv. Where both methods have run with seed 0,
docs/searches.png is drawn from those runs.
"""

import argparse
import shutil
from pathlib import Path

import torch
from bounds import scored_tasks
from common import REFERENCE_RATES, add_result, command, timed_command
from matplotlib.figure import Figure

from lit_metarl.core.configs import read_config
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.evaluation.scores import score
from lit_metarl.methods import PEARL, BOReL
from lit_metarl.report.figures import task_colours

METHODS = {"borel": BOReL, "pearl": PEARL}
EPISODES = {"borel": 2, "pearl": 10}


def checkpoint(method, seed):
    return Path(f"runs/benchmarks/{method}/sparse-semicircle/{seed}/checkpoints/best.ckpt")


@torch.no_grad()
def trials_of(method, seed, repeats):
    """The family, the (N, 2) goals and the (N, E, T) trials. Neither method has trained on BOReL's test goals."""
    family, source, indices = scored_tasks(read_config("borel/sparse-semicircle"))
    agent = METHODS[method].load_from_checkpoint(checkpoint(method, seed)).eval()
    trials = Trials(agent, source, family, indices, repeats, EPISODES[method], greedy=True)
    return family, trials.tasks, trials.run("online")


def run(method, seed):
    config, folder = f"{method}/sparse-semicircle", checkpoint(method, seed).parents[1]
    shutil.rmtree(folder, ignore_errors=True)
    times = timed_command("fit", "-c", config, "--trainer.default_root_dir", folder, "--seed_everything", seed)
    scores = score(*trials_of(method, seed, repeats=10))
    names = "success_1", "success_2", "success", "episode_1", "episode_2", "return", "oracle_return"
    means = {name: round(float(scores[name].mean()), 3) for name in names}
    add_result("searching.csv", {"config": config, "seed": seed} | means | times)


def draw():
    figure = Figure(figsize=(10, 6), layout="constrained")
    for row, (method, kind) in zip(figure.subplots(2, 2), METHODS.items(), strict=True):
        family, goals, trials = trials_of(method, 0, repeats=1)
        for axes, episode in zip(row, (1, EPISODES[method]), strict=True):
            family.draw(axes, goals, trials[:, episode - 1], task_colours(goals[:, 0].numpy()))
            axes.set(title=f"{kind.__name__}, episode {episode}")
    figure.savefig("docs/searches.png", dpi=80)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=2, choices=REFERENCE_RATES)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if not Path("data/sparse-semicircle").exists():
        command("collect", "--config", "collect/sparse-semicircle")
    for method in options.methods:
        for seed in options.seeds:
            run(method, seed)
    if all(checkpoint(method, 0).exists() for method in METHODS):
        draw()


if __name__ == "__main__":
    main()
