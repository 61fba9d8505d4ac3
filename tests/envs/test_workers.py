"""A Gymnasium environment's steps are the same however its instances are run."""

import multiprocessing
import os
import random
import time

import gymnasium
import numpy as np
import pytest
import torch

from lit_metarl import InputError, Stream
from lit_metarl.core.rollout import Uniform, run_episode
from lit_metarl.envs import GymnasiumFamily

DRAWS = {"numpy": lambda: np.random.normal(), "python": random.random, "torch": lambda: torch.rand(()).item()}  # noqa: NPY002


class Drift(gymnasium.Env):
    """Beyond 3, which random actions do not reach, it does something odd. It hands out one array in all instances."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    shown, calls = np.zeros(1), 0

    def __init__(self, pace, odd=None, end=np.inf):
        self.pace, self.odd, self.end = pace, odd, end

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(0, 0.1), 0
        self.shown[:] = self.place
        return self.shown, {}

    def step(self, action):
        Drift.calls += 1
        self.place, self.steps = self.place + self.pace * (action[0] == 1), self.steps + 1
        if self.place > 3:
            faults = {"dies": lambda: os._exit(7), "hangs": lambda: time.sleep(60), "raises": lambda: 1 / 0}
            self.place += (DRAWS | faults).get(self.odd, float)()
        self.shown[:] = self.place
        return self.shown, self.pace, self.steps * self.pace >= self.end, False, {"pace": self.pace}


def drift(odd=None, end=np.inf, **settings):
    tasks = [{"pace": pace} for pace in (0.5, 1.0, 2.0)]
    return GymnasiumFamily(Drift, tasks=tasks, arguments={"odd": odd, "end": end}, horizon=8, **settings)


def push(family, rows=slice(None), steps=7):
    tasks = family.task_list()[rows]
    family.reset(tasks, Stream(0, share=(rows, 3)))
    return torch.stack([family.step(torch.ones(len(tasks), 1).double()) for _ in range(steps)], dim=1)


@pytest.mark.parametrize("odd", DRAWS)
def test_a_rare_global_draw_follows_the_episodes_seed_and_leaves_the_generators_alone(odd):
    def draw_after(work):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        torch.manual_seed(0)
        return work(), DRAWS[odd]()

    family = drift(odd)
    together, following = draw_after(lambda: push(family))
    assert following == draw_after(int)[1]
    assert (together["next_observation"][2, 1:].diff(dim=0) != 2).all()
    for row in range(3):
        assert (push(drift(odd), slice(row, row + 1)) == together[row : row + 1]).all()
    assert drift(odd).restore(family.task_list(), family.state)


@pytest.mark.parametrize("odd", [None, "numpy"])
def test_workers_change_no_step_and_end_with_the_family(odd):
    before, alone, shared = set(multiprocessing.active_children()), drift(odd, end=7), drift(odd, end=7, workers=2)
    assert (push(shared) == push(alone)).all()
    assert len(set(multiprocessing.active_children()) - before) == 2
    push(alone, steps=3)
    assert shared.restore(alone.task_list(), alone.state)
    shared.close()
    assert set(multiprocessing.active_children()) == before
    assert (shared.step(action := torch.ones(3, 1).double()) == alone.step(action)).all()
    shared.close()


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ("dies", "worker process has died with the exit code 7"),
        ("hangs", "worker process hangs.* 1 s.*raise worker_timeout"),
        ("raises", r"raised ZeroDivisionError.*test_workers.py, line \d+"),
    ],
)
def test_a_failing_worker_is_named_and_leaves_no_process(odd, message):
    before, family = (
        set(multiprocessing.active_children()),
        drift(odd, workers=2, worker_timeout=1 if odd == "hangs" else 60),
    )
    with pytest.raises(InputError, match=message):
        push(family)
    family.close()
    assert set(multiprocessing.active_children()) == before


def test_an_episode_that_has_ended_costs_no_steps_and_shifts_no_later_draw():
    class Counting(Uniform):
        calls = []  # noqa: RUF012

        def act(self, *arguments, **options):
            self.calls.append(1)
            return super().act(*arguments, **options)

    def two_episodes(rows):
        family = drift(end=2)
        agent, tasks, streams = Counting(family), family.task_list()[rows], {"stream": 1, "starts": 2}
        streams = {name: Stream(seed, share=(rows, 3)) for name, seed in streams.items()}
        Drift.calls, agent.calls[:] = 0, []
        return [run_episode(agent, agent.prior(len(tasks)), family, tasks, greedy=False, **streams)[0] for _ in "12"][1]

    together = two_episodes(slice(None))
    assert together["mask"].sum(dim=1).tolist() == [4, 2, 1]
    assert (together.shape, Drift.calls, len(Counting.calls)) == ((3, 8), 2 * 7, 2 * 4)
    assert two_episodes(slice(2, 3))["action"][0, 0] == together["action"][2, 0]
