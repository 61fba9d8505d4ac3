"""The smallest family in which an agent must adapt. Shapes: N tasks."""

from types import MappingProxyType

import numpy as np
import torch
from tensordict import TensorDict

from lit_metarl.envs import TaskFamily


class Lever(TaskFamily):
    """Each step pays the action times a hidden gain in [-1, 1]. A task-blind policy earns 0 on average."""

    name = "lever"
    observation_size = action_size = task_size = 1
    task_count = 40
    task_lists = MappingProxyType({"even": lambda count: np.linspace(-1, 1, count)[:, None]})

    def __init__(self, horizon: int = 4):
        super().__init__(horizon)

    def reset(self, tasks, stream):
        self.state = {"gain": tasks}
        return torch.zeros_like(tasks)

    def step(self, action):
        reward = (action * self.state["gain"])[:, 0]
        never = torch.zeros_like(reward, dtype=torch.bool)
        outcome = {"next_observation": torch.zeros_like(action), "reward": reward}
        return TensorDict(outcome | {"terminated": never, "truncated": never}, batch_size=[len(action)])

    def oracle_action(self, tasks, observation):
        return tasks.sign()

    def oracle_return(self, tasks, starts):
        return self.horizon * tasks.abs()[:, 0]
