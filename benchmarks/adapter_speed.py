"""Steps per second of `GymnasiumFamily`: beside Gymnasium's `SyncVectorEnv`, and with two workers beside one.

python benchmarks/adapter_speed.py
"""

import statistics
import time

import gymnasium
import numpy as np
import torch
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from lit_metarl import Stream
from lit_metarl.envs import GymnasiumFamily

ROUNDS = 9


class SlowPendulum(PendulumEnv):
    """Computes for a millisecond in each step."""

    def step(self, action):
        until = time.process_time() + 1e-3
        while time.process_time() < until:
            pass
        return super().step(action)


class SlowerPendulum(SlowPendulum):
    """Takes as long in a step as one worker's eight."""

    def step(self, action):
        return [SlowPendulum.step(self, action) for _ in range(8)][-1]


def ours(env, count, **settings):
    """What runs one episode in each instance, its reset included."""
    family, actions = GymnasiumFamily(env, **settings), torch.zeros(count, 1)

    def episode():
        family.reset(torch.zeros(count, 1), Stream(0))
        for _ in range(family.horizon):
            family.step(actions)

    return episode


def theirs(envs, steps):
    actions = np.zeros((envs.num_envs, 1), np.float32)

    def episode():
        envs.reset(seed=0)
        for _ in range(steps):
            envs.step(actions)

    return episode


def compare(name, steps, first, second):
    def rate(episode):
        started = time.perf_counter()
        episode()
        return steps / (time.perf_counter() - started)

    rates = [(rate(first), rate(second)) for _ in range(1 + ROUNDS)][1:]
    ratios, (own, other) = [own / other for own, other in rates], map(statistics.median, zip(*rates, strict=True))
    print(
        f"{name}: {own:,.0f} and {other:,.0f}, {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for count in (4, 16, 32, 128):
        synchronous = theirs(gymnasium.make_vec("Pendulum-v1", count, "sync"), 200)
        compare(f"{count} pendulums, ours and SyncVectorEnv", 200 * count, ours("Pendulum-v1", count), synchronous)
    for count in (16, 32):
        two, one = (ours(SlowPendulum, count, horizon=50, workers=workers) for workers in (2, 1))
        compare(f"{count} of 1 ms a step, two workers and one", 50 * count, two, one)
    two, one = (kind([SlowerPendulum] * 2) for kind in (AsyncVectorEnv, SyncVectorEnv))
    compare("The same work, AsyncVectorEnv and SyncVectorEnv", 50 * 16, theirs(two, 50), theirs(one, 50))
    two.close()
