"""Trains with general settings on the problems of problems.py, and gives each score as a share.

python benchmarks/general.py METHOD [PROBLEM...] [--seeds 0] [--units plain] [--split test]

The share is how far the mean return after a trial's first episode lies from the task-blind controller's towards the
told one's, from the same starts. Each run in the test tasks is added to results/general.csv.
"""

import argparse
import csv
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from common import add_result, find_problems, timed_command
from problems import PROBLEMS, TUNING, UNTOUCHED
from tensordict import TensorDict

from lit_metarl import Memoryless, evaluate
from lit_metarl.envs.registry import make_family
from lit_metarl.methods import Method

#: What observations are multiplied by, after a shift, and what rewards are.
UNITS = {"plain": None, "large": (1000, 30, 0.001), "small": (0.001, -30, 1000)}
REPEATS, GUESSES = 3, 20


def family_of(name, units="plain"):
    problem = PROBLEMS[name]
    settings = {"env": f"problems:{problem.__name__}", "task_setter": "set_task", "task_bounds": list(problem.bounds)}
    if UNITS[units]:
        factors = dict(zip(("observations", "shift", "rewards"), UNITS[units], strict=True))
        settings |= {"env": "problems:InOtherUnits", "arguments": {"problem": name, **factors}}
    settings |= {"horizon": problem.horizon, "check_tasks": False}
    return {"class_path": "lit_metarl.envs.GymnasiumFamily", "init_args": settings}


class Told(Memoryless):
    """An oracle: the problem's controller, told the true task unless it is given a `guess` for all."""

    privilege = "task"

    def __init__(self, problem, guess=None):
        self.problem, self.guess = problem, guess

    def act(self, belief, observation, *, greedy, stream):
        tasks = belief["latent"].tolist() if self.guess is None else [self.guess] * len(observation)
        actions, space = (
            np.array([*map(self.problem.told, tasks, observation.double().numpy())]),
            self.problem.action_space,
        )
        if isinstance(space, gymnasium.spaces.Discrete):
            return TensorDict({"action": torch.eye(space.n)[actions]}, [len(actions)])
        scaled = (2 * (actions - space.low) / (space.high - space.low) - 1).clip(-1, 1)
        return TensorDict({"action": torch.tensor(scaled)}, [len(actions)])


def later_return(scores):
    later = [value for name, value in scores.metrics.items() if re.fullmatch(r"episode_([2-9]|\d\d)", name)]
    return float(np.mean(later))


def marks(name, tasks, episodes):
    """The returns of the task-blind and the told controller. The first gets the best guess for these very tasks."""
    problem, family = PROBLEMS[name], make_family(family_of(name))

    def score(guess, **trials):
        return evaluate(Told(problem, guess), family, parameters=tasks, **trials)

    guesses = [np.mean(problem.bounds, axis=0).tolist(), *tasks[:GUESSES].tolist()]
    best = max(guesses, key=lambda guess: score(guess, episodes=1, repeats=1)["return"])
    return [later_return(score(guess, episodes=episodes, repeats=REPEATS)) for guess in (best, None)]


def share_of(checkpoint, name, units, split):
    method = Method.load_from_checkpoint(checkpoint)
    tasks = method.lineage.latest["tasks"][method.lineage.latest["split"][split]]
    episodes = max(method.lineage.evaluation["episodes"] or method.trial_episodes(method.spec), 2)
    scores = evaluate(method, family_of(name, units), parameters=tasks, episodes=episodes, repeats=REPEATS)
    found, (blind, told) = later_return(scores) / (UNITS[units] or [1])[-1], marks(name, tasks, episodes)
    figures = {"return": found, "blind": blind, "told": told}
    return {key: float(f"{value:.5g}") for key, value in figures.items()} | {
        "share": round((found - blind) / (told - blind), 3)
    }


def run(method, name, seed, units, split, flags):
    with TemporaryDirectory() as folder:
        given = ["--config", method, "--data.family", json.dumps(family_of(name, units)), *flags]
        times = timed_command("fit", *given, "--trainer.default_root_dir", folder, "--seed_everything", seed)
        if split == "val":
            with Path(folder, "metrics.csv").open() as file:
                curve = [row["online/val/return"] for row in csv.DictReader(file) if row["online/val/return"]]
            print(*(f"{float(value):.4g}" for value in curve))
        scores = share_of(Path(folder, "checkpoints/best.ckpt"), name, units, split)
    return {"method": method, "problem": name, "units": units, "seed": seed, **scores, **times}


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False, epilog="With --split val, other flags go to fit.")
    parser.add_argument("method")
    parser.add_argument("problems", nargs="*", help="By default the untouched ones, or with --split val the others.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--units", choices=list(UNITS), default="plain")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options, flags = parser.parse_known_args()
    tuning = options.split == "val"
    names = options.problems or [problem.__name__.lower() for problem in (TUNING if tuning else UNTOUCHED)]
    if (flags and not tuning) or (tuning and any(PROBLEMS[name] in UNTOUCHED for name in names)):
        parser.error("Other settings are tried only on the validation tasks of the problems for tuning.")
    find_problems()
    for name in names:
        for seed in options.seeds:
            print(row := run(options.method, name, seed, options.units, options.split, flags), flush=True)
            if not tuning:
                add_result("general.csv", row)


if __name__ == "__main__":
    main()
