"""Learns from a CSV of a problem's logs, with no simulator, and then checks the agent and its estimate in one.

python benchmarks/tables.py [PROBLEM...] [--method unicorn] [--seeds 0] [--random 0.5] [--updates N] [--units plain]

The logs are of the told controller, which acts at random on some share of its steps. The agent is then deployed in 50
tasks that the table lacks, each with five logged episodes. Each run is added to results/tables.csv, and
`--summary` compares all their estimates with the true returns.
"""

import argparse
import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
from common import add_result, command, find_problems, timed_command
from general import UNITS, family_of
from problems import PROBLEMS, TUNING, UNTOUCHED, InOtherUnits
from scipy.stats import spearmanr

from lit_metarl import load_agent
from lit_metarl.evaluation.estimates import MOST_STRAYING

LOGGED_TASKS, NEW_TASKS, GIVEN_EPISODES = 100, 50, 5
ESTIMATED = ("return", "return_low", "return_high", "straying")


def in_units(name, units):
    """The problem as a class like it, whose controller is given observations in those units."""
    if UNITS[units] is None:
        return PROBLEMS[name]
    plain, (factor, shift, _) = PROBLEMS[name], UNITS[units]

    class Converted(InOtherUnits):
        horizon, bounds, action_space = plain.horizon, plain.bounds, plain.action_space

        def __init__(self):
            super().__init__(name, *UNITS[units])

        @staticmethod
        def told(task, seen):
            return plain.told(task, seen / factor - shift)

    return Converted


def episode(problem, task, act, seed, observe=None):
    """Its steps, as (observation, action, reward, next observation, terminated)."""
    env = gymnasium.wrappers.FlattenObservation(problem())
    env.unwrapped.set_task(task)
    seen, steps = env.reset(seed=seed)[0], []
    while len(steps) < problem.horizon and not (steps and steps[-1][-1]):
        following, reward, terminated, *_ = env.step(action := act(seen))
        steps.append((seen, action, reward, following, terminated))
        if observe is not None:
            observe(following, reward, terminated, len(steps) == problem.horizon)
        seen = following
    return steps


def controller(problem, task, random_share=0.0, generator=None):
    space = problem.action_space

    def act(seen):
        at_random = random_share and generator.random() < random_share
        if isinstance(space, gymnasium.spaces.Discrete):
            return int(generator.integers(space.n)) if at_random else problem.told(task, seen)
        return (
            generator.uniform(space.low, space.high)
            if at_random
            else np.clip(problem.told(task, seen), space.low, space.high)
        )

    return act


def logs(problem, task, episodes, random_share, generator):
    act = controller(problem, task, random_share, generator)
    return [episode(problem, task, act, int(generator.integers(2**31))) for _ in range(episodes)]


def write_table(path, problem, tasks, episodes, random_share, generator):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        for index, task in enumerate(tasks):
            for number, steps in enumerate(logs(problem, task, episodes, random_share, generator)):
                for seen, action, reward, _, terminated in steps:
                    if not file.tell():
                        sizes = {"observation": len(seen), "action": np.size(action)}
                        headers = [f"{role}_{entry}" for role, size in sizes.items() for entry in range(size)]
                        writer.writerow(["task", "episode", *headers, "reward", "terminated"])
                    writer.writerow([f"site {index}", number, *seen, *np.ravel(action), reward, terminated])


def mean_return(problem, task, act, observe=None, episodes=3):
    return np.mean([sum(step[2] for step in episode(problem, task, act, seed, observe)) for seed in range(episodes)])


def deployed_return(agent, problem, task, given, episodes=3):
    """Each episode begins from the given ones alone."""
    *columns, terminated = zip(*(step for steps in given for step in steps), strict=True)
    returns = []
    for seed in range(episodes):
        agent.condition(*columns, terminated=terminated)
        returns.append(sum(step[2] for step in episode(problem, task, agent.act, seed, agent.observe)))
    return np.mean(returns)


def marks(problem, tasks):
    """The returns of the task-blind controller, which gets the best guess for these very tasks, and of the told one."""

    def told(guess):
        return np.mean([mean_return(problem, task, controller(problem, guess or task)) for task in tasks])

    return max(map(told, [np.mean(problem.bounds, axis=0).tolist(), *tasks[:10]])), told(None)


def share_in_new_tasks(agent, problem, random_share):
    generator = np.random.default_rng(1000)
    tasks = generator.uniform(*problem.bounds, (NEW_TASKS, len(problem.bounds[0]))).tolist()
    given = [logs(problem, task, GIVEN_EPISODES, random_share, generator) for task in tasks]
    found = np.mean([deployed_return(agent, problem, *pair) for pair in zip(tasks, given, strict=True)])
    blind, told = marks(problem, tasks)
    return float((found - blind) / (told - blind))


def summary():
    """Problems differ in their units, which alone would rank them. So returns are first turned into shares."""
    with (Path(__file__).parent / "results/tables.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["return"] and row["units"] == "plain"]
    keys = "true", "return", "return_low", "return_high", "blind", "told", "straying"
    true, estimate, low, high, blind, told, straying = (np.array([float(row[key]) for row in rows]) for key in keys)
    held, (true, estimate) = (
        (low <= true) & (true <= high),
        ((own - blind) / (told - blind) for own in (true, estimate)),
    )
    judged = straying <= MOST_STRAYING
    for name, own in {"all": judged | ~judged, "judged": judged, "said to stray": ~judged}.items():
        if own.sum() > 2:
            print(
                f"{name}: {own.sum()} pairs, rank correlation {spearmanr(true[own], estimate[own]).statistic:.2f}, "
                f"median error {np.median(abs(true - estimate)[own]):.1%}, the interval held {held[own].sum()}"
            )


def run(name, method, seed, random_share, episodes, updates, units, flags):
    flags = [*flags, *(["--trainer.max_steps", updates] if updates else [])]
    problem, generator = in_units(name, units), np.random.default_rng(seed)
    tasks = generator.uniform(*problem.bounds, (LOGGED_TASKS, len(problem.bounds[0]))).tolist()
    with TemporaryDirectory() as folder:
        write_table(table := Path(folder, "logs.csv"), problem, tasks, episodes, random_share, generator)
        places = [
            "--data.data_dir",
            table,
            "--data.cache_dir",
            f"{folder}/cache",
            "--trainer.default_root_dir",
            f"{folder}/run",
        ]
        if method == "smac":  # Its second phase needs the simulator, so there is nothing to estimate.
            named = json.dumps({f"site {index}": task for index, task in enumerate(tasks)})
            places += ["--data.family", json.dumps(family_of(name)), "--data.task_parameters", named]
        times = timed_command("fit", "--config", method, *places, "--seed_everything", seed, *flags)
        command("test", "--ckpt_path", f"{folder}/run/checkpoints/best.ckpt")
        agent, tested = load_agent(f"{folder}/run"), json.loads(Path(folder, "run/test.json").read_text())
    held_out = [tasks[int(entry["name"].split()[1])] for entry in tested["tasks"]]
    given = [logs(problem, task, GIVEN_EPISODES, random_share, generator) for task in held_out]
    true = np.mean([deployed_return(agent, problem, *pair, episodes=10) for pair in zip(held_out, given, strict=True)])
    figures = {"share": share_in_new_tasks(agent, problem, random_share), "true": true}
    figures |= dict(zip(("blind", "told"), marks(problem, held_out), strict=True))
    figures |= {name: tested["metrics"].get(f"estimate/test/{name}") for name in ESTIMATED}
    case = {
        "method": method,
        "problem": name,
        "random": random_share,
        "episodes": episodes,
        "updates": updates,
        "units": units,
        "seed": seed,
    }
    return case | {key: value and float(f"{value:.6g}") for key, value in figures.items()} | times


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False, epilog="Other flags go to fit, and nothing is then recorded.")
    parser.add_argument("problems", nargs="*", default=[problem.__name__.lower() for problem in UNTOUCHED])
    parser.add_argument("--method", default="unicorn")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--random", type=float, default=0.5)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--updates", type=int, help="Cuts training short, for a worse policy to estimate.")
    parser.add_argument("--units", choices=list(UNITS), default="plain")
    parser.add_argument("--summary", action="store_true")
    options, flags = parser.parse_known_args()
    if options.summary:
        return summary()
    if flags and not all(PROBLEMS[name] in TUNING for name in options.problems):
        parser.error("Other settings are tried only on the problems for tuning.")
    find_problems()
    case = options.random, options.episodes, options.updates, options.units
    for name in options.problems:
        for seed in options.seeds:
            print(row := run(name, options.method, seed, *case, flags), flush=True)
            if not flags:
                add_result("tables.csv", row)


if __name__ == "__main__":
    main()
