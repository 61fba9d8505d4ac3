"""A Gymnasium environment whose observation has every kind of part, with any kind of action."""

import gymnasium
import numpy as np
from gymnasium import spaces

from lit_metarl.envs import GymnasiumFamily

ACTIONS = {
    "Box": spaces.Box(0, 4, (1, 2)),
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([3, 2], start=[-1, 5]),
    "MultiBinary": spaces.MultiBinary(2),
}


class Panel(gymnasium.Env):
    """The action's first entry moves a needle, which is paid for being near the task."""

    observation_space = spaces.Dict(
        needle=spaces.Box(-9, 9, (2, 2)),
        dial=spaces.Discrete(3, start=1),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    )

    def __init__(self, actions, target=0.0):
        self.action_space, self.target = ACTIONS[actions], target

    def seen(self):
        rest = self.np_random.integers([2, 3]), self.np_random.integers(2, size=2).astype(np.int8)
        return {"needle": np.full((2, 2), self.needle, np.float32), "dial": 1 + self.steps % 3, "rest": rest}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.needle, self.steps = self.np_random.uniform(-1, 1), 0
        return self.seen(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.needle, self.steps = self.needle + 0.3 * float(np.ravel(action)[0]), self.steps + 1
        return self.seen(), -abs(self.needle - self.target), False, False, {}


def panel(actions, tasks=6):
    targets = [{"target": target} for target in np.linspace(-1, 1, tasks).tolist()]
    return GymnasiumFamily(Panel, arguments={"actions": actions}, tasks=targets, horizon=3, termination="never")
