"""A Gymnasium environment with any kind of observation, and any kind of action."""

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
PARTS = {
    "needle": spaces.Box(-9, 9, (2, 2)),
    "dial": spaces.Discrete(3, start=1),
    "rest": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
}
OBSERVATIONS = {
    "nested": spaces.Dict(PARTS),
    "image": spaces.Box(0, 255, (8, 11, 3), np.uint8),
    # In alphabetical order, its two images lie between its other parts.
    "mixed": spaces.Dict(
        PARTS | {"frames": spaces.Box(0, 255, (2, 9, 8), np.uint8), "photo": spaces.Box(-9, 9, (8, 8, 1))}
    ),
}


class Panel(gymnasium.Env):
    """The action's first entry moves a needle, which is paid for being near the task."""

    def __init__(self, actions, observations="nested", target=0.0):
        self.action_space, self.observation_space, self.target = ACTIONS[actions], OBSERVATIONS[observations], target

    def picture(self, shape):
        return (self.np_random.integers(20, size=shape) + 100 + 20 * self.needle).astype(np.uint8)

    def seen(self):
        if isinstance(space := self.observation_space, spaces.Box):
            return self.picture(space.shape)
        parts = {
            "needle": np.full((2, 2), self.needle, np.float32),
            "dial": 1 + self.steps % 3,
            "rest": (self.np_random.integers([2, 3]), self.np_random.integers(2, size=2).astype(np.int8)),
            "frames": self.picture((2, 9, 8)),
            "photo": self.picture((8, 8, 1)).astype(np.float32) / 77,
        }
        return {key: parts[key] for key in space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.needle, self.steps = self.np_random.uniform(-1, 1), 0
        return self.seen(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.needle, self.steps = self.needle + 0.3 * float(np.ravel(action)[0]), self.steps + 1
        return self.seen(), -abs(self.needle - self.target), False, False, {}


def panel(actions, observations="nested", tasks=6, **settings):
    targets = [{"target": target} for target in np.linspace(-1, 1, tasks).tolist()]
    arguments = {"actions": actions, "observations": observations}
    return GymnasiumFamily(Panel, arguments=arguments, tasks=targets, horizon=3, termination="never", **settings)


def play(agent, env):
    """The steps of one episode. The environment checks that each action lies in its space."""
    (observation, _), steps = env.reset(seed=0), []
    for _ in range(3):
        steps.append((observation, action := agent.act(observation), outcome := env.step(action)))
        agent.observe(*outcome)
        observation = outcome[0]
    return steps
