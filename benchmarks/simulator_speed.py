"""Environment steps per second of 16 robots under uniform actions: ours, and Gymnasium's vector environments.

python benchmarks/simulator_speed.py

All take turns at episodes of 200 steps, resets included. No ant's episode ends early.
"""

import statistics
import time

import gymnasium
import numpy as np
import torch

from lit_metarl.core.random import Stream
from lit_metarl.envs import AntGoal, CheetahVel
from lit_metarl.envs.families.mujoco.simulator import keep_no_log_file

ROBOTS, STEPS, REPEATS = 16, 200, 9


def ours(family):
    tasks = family.task_list(count=ROBOTS).float()

    def episode(actions):
        family.reset(tasks, Stream(0))
        for action in torch.from_numpy(actions):
            family.step(action)

    return episode


def theirs(name, mode, arguments):
    environments = gymnasium.make_vec(name, ROBOTS, vectorization_mode=mode, **arguments)

    def episode(actions):
        environments.reset(seed=0)
        for action in actions:
            environments.step(action)

    return episode


def compare(family, name, **arguments):
    # The processes are forked before our threads exist.
    runners = {"async": theirs(name, "async", arguments), "sync": theirs(name, "sync", arguments), "ours": ours(family)}
    rates, generator = {label: [] for label in runners}, np.random.default_rng(0)
    for _ in range(1 + REPEATS):
        actions = generator.uniform(-1, 1, (STEPS, ROBOTS, family.action_size)).astype(np.float32)
        for label, episode in runners.items():
            started = time.perf_counter()
            episode(actions)
            rates[label].append(ROBOTS * STEPS / (time.perf_counter() - started))
    print(f"{family.name} and {name}, {torch.get_num_threads()} threads: median steps/s, and over sync (range)")
    for label, values in rates.items():
        ratios = np.divide(values, rates["sync"])[1:]
        spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        print(f"  {label:5} {statistics.median(values[1:]):7,.0f}  {spread}")


if __name__ == "__main__":
    keep_no_log_file()
    compare(CheetahVel(), "HalfCheetah-v5")
    compare(AntGoal(), "Ant-v5", terminate_when_unhealthy=False)
