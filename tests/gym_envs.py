"""Gymnasium environments as users write them, with their habits and their mistakes."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces

legacy = np.random  # The global generator, which old environments use.


class Walk(gymnasium.Env):
    """Starts and steps are noisy. The episode terminates at the goal, and actions must lie within [0, 4]."""

    def __init__(self, goal=1.0, fault=None):
        legacy.seed(1337)
        self.goal, self.fault, self.drift = goal, fault, legacy.normal() / 100
        self.action_space = spaces.Box(0, 4, (1,))
        self.observation_space = spaces.Dict(position=spaces.Box(-np.inf, np.inf, (1,)), side=spaces.Discrete(2))
        if fault == "text":
            self.observation_space = spaces.Text(5)
        if fault == "unbounded":
            self.action_space = spaces.Box(0, np.inf, (1,))

    def sample_task(self):
        return {"goal": legacy.uniform(0.3, 1)}

    def sample_tasks(self, count):
        return [self.sample_task() for _ in range(count)]

    def same_task(self):
        legacy.seed(0)
        return self.sample_task()

    def one_of_three(self):
        return {"goal": random.choice([0.4, 0.6, 0.8])}

    def unrepeatable_task(self):
        return {"goal": np.random.default_rng().random()}

    def set_task(self, task):
        if self.fault != "deaf":
            self.goal = task["goal"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = legacy.uniform(-0.1, 0.1), 0
        if self.fault == "entropy":
            self.position += int.from_bytes(os.urandom(2)) / 1e6
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        assert self.position < self.goal or not self.steps, "stepped after its end"
        self.position += 0.1 * float(action[0]) + self.drift + self.np_random.normal() / 100 + legacy.normal() / 100
        self.steps += 1
        arrived = self.position >= self.goal
        reward = np.nan if self.fault == "nan reward" else -abs(self.position - self.goal)
        return self._observe(), reward, arrived, False, {"success": True} if arrived else {}

    def _observe(self):
        position = {"shape": [0, 0], "nan": [np.nan if self.steps == 2 else self.position]}.get(
            self.fault, [self.position]
        )
        return {"position": np.array(position), "side": int(self.position > 0)}
