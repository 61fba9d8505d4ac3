"""A family of your own: a cart on a rail must stop at a goal that it cannot see. N is the number of tasks."""

import numpy as np
import torch
from tensordict import TensorDict

from lit_metarl.envs import TaskFamily


class Cart(TaskFamily):
    """It observes its position and speed, is pushed by the action, and is paid minus its distance to the goal.

    Args:
        horizon: Steps per episode.
        metre: The length of a metre. With 1000, observations, rewards and goals are in millimetres.
    """

    name = "cart"
    observation_size, action_size, task_size = 2, 1, 1

    def __init__(self, horizon: int = 20, metre: float = 1.0):
        super().__init__(horizon)
        self.metre = metre
        self.task_lists = {"even": lambda count: metre * np.linspace(-1, 1, count)}

    def reset(self, tasks, stream):
        """(N, 1) goals -> (N, 2) observations. All randomness comes from `stream`, so that runs can be repeated."""
        position = self.metre * (stream.uniform(tasks) - 0.5)
        self.place(tasks, torch.cat([position, 0 * position], dim=1))
        return self.state["observation"]

    def place(self, tasks, observation):
        """Optional: go to the states behind logged observations, so that `inspect` can replay them."""
        # All that `step` needs lies in `state`, which is what a checkpoint saves.
        self.state = {"goal": tasks, "observation": observation, "steps": torch.zeros_like(tasks[:, 0])}
        return torch.ones_like(tasks[:, 0], dtype=torch.bool)

    def step(self, action):
        """(N, 1) actions in [-1, 1] -> what follows."""
        position, speed = self.state["observation"].chunk(2, dim=1)
        speed = 0.7 * speed + 0.1 * self.metre * action
        observation, steps = torch.cat([position + speed, speed], dim=1), self.state["steps"] + 1
        self.state = self.state | {"observation": observation, "steps": steps}
        outcome = {
            "next_observation": observation,
            "reward": -(position + speed - self.state["goal"]).abs()[:, 0],
            "terminated": torch.zeros_like(steps, dtype=torch.bool),
            "truncated": steps >= self.horizon,
        }
        return TensorDict(outcome, batch_size=[len(action)])
