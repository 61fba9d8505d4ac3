"""Trains on pixels, discrete actions and a Dict observation, and places each score between task-blind and oracle.

python benchmarks/spaces.py [CASE...] [--seeds 0 1 2] [--split test]

Each run in the test tasks is added to results/spaces.csv.
"""

import argparse
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from common import add_result, command, timed_command
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from tensordict import TensorDict

from lit_metarl import Memoryless, evaluate
from lit_metarl.core.settings import Configurable, rebuild
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint


class DictRobot(gymnasium.Env):
    """`discrete-point-robot` as a plain Gymnasium environment, which also tells the quadrant that it is in."""

    observation_space = Dict(position=Box(-4, 4, (2,)), quadrant=Discrete(4))
    action_space = MultiDiscrete([3, 3], start=[-1, -1])

    def set_goal(self, goal):
        self.goal = goal

    def seen(self):
        return {"position": self.position.astype(np.float32), "quadrant": int((self.position > 0) @ [1, 2])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.seen(), {}

    def step(self, action):
        self.position = self.position + 0.1 * action
        return self.seen(), -np.linalg.norm(self.position - self.goal), False, False, {}


class Walker(Memoryless):
    """Walks to a fixed point."""

    def __init__(self, family, point=None):
        self.family, self.point = family, point

    def act(self, belief, observation, *, greedy, stream):
        goal = belief["latent"] if self.privilege else self.point
        if self.family.images:  # Both are told where the robot is, which makes the share harder to earn.
            return TensorDict(
                {"action": self.family.oracle_action(goal.expand(len(observation), 2), observation)}, [len(observation)]
            )
        gap = goal - observation[:, :2]
        move = (10 * gap).clamp(-1, 1).round().long() + 1
        return TensorDict({"action": torch.eye(3)[move].flatten(1)}, [len(move)])


class Oracle(Walker):
    """Walks to the true goal."""

    privilege = "task"


ROBOT = {"env": "spaces:DictRobot", "task_setter": "set_goal", "task_bounds": [[-1, -1], [1, 1]], "horizon": 20}
FAMILY = json.dumps({"class_path": "lit_metarl.envs.GymnasiumFamily", "init_args": ROBOT})
# Stepping Gymnasium is most of its time, so RL² gets less than its general length.
SHORTER = ["--trainer.max_steps", 240, "--model.learner.decay_updates", 240, "--evaluation.repeats", 2]
AS_GIVEN = ["--data.standardise", "[]"]  # As for the other cases, whose families are our own.
#: The protocol that each is scored by, and the arguments of its `fit`.
CASES = {
    "pixels": ("online", ["--config", "rl2/pixel-point-robot"]),
    "pearl": ("online", ["--config", "pearl/discrete-point-robot"]),
    "unicorn": ("offline", ["--config", "unicorn/discrete-point-robot"]),
    "rl2": (
        "online",
        [
            "--config",
            "rl2/discrete-point-robot",
            "--data.family",
            FAMILY,
            "--data.task_count",
            200,
            *SHORTER,
            *AS_GIVEN,
        ],
    ),
}


def bounds(checkpoint, split, episodes):
    """The returns of the best of 25 fixed points and the tasks' mean, and of the oracle, from the agent's starts."""
    data = rebuild(read_checkpoint(checkpoint)[RECORD]["config"]["data"], Configurable)
    data.setup("test")

    def score(agent):
        return evaluate(agent, data.family, data=data, tasks=split, episodes=episodes)["return"]

    axis = torch.linspace(-0.4, 0.4, 5)
    points = [data.tasks[data.split[split]].mean(dim=0).float(), *torch.cartesian_prod(axis, axis)]
    return max(score(Walker(data.family, point)) for point in points), score(Oracle(data.family))


def run(case, seed, split, flags):
    (protocol, arguments), stage = CASES[case], "test" if split == "test" else "validate"
    with TemporaryDirectory() as folder:
        if protocol == "offline":
            command("collect", "--config", "collect/discrete-point-robot", "--out", f"{folder}/logs")
            arguments = [*arguments, "--data.data_dir", f"{folder}/logs", "--data.cache_dir", f"{folder}/cache"]
        place = ["--trainer.default_root_dir", f"{folder}/run", "--evaluation.splits", "[val]"]
        times = timed_command("fit", *arguments, *place, "--seed_everything", seed, *flags)
        command(stage, "--ckpt_path", best := Path(folder, "run/checkpoints/best.ckpt"), "--evaluation.repeats", 10)
        metrics = json.loads(Path(folder, f"run/{stage}.json").read_text())["metrics"]
        episodes = sum(bool(re.fullmatch(rf"{protocol}/{split}/episode_\d+", name)) for name in metrics)
        found, (blind, oracle) = metrics[f"{protocol}/{split}/return"], bounds(best, split, episodes)
    scores = {"return": found, "blind": blind, "oracle": oracle, "share": (found - blind) / (oracle - blind)}
    return {"case": case, "seed": seed, **{name: round(value, 3) for name, value in scores.items()}, **times}


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False, epilog="With --split val, other flags go to fit.")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options, flags = parser.parse_known_args()
    if flags and options.split == "test":
        parser.error("Other settings are tried on the validation tasks.")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])])
    for case in options.cases:
        for seed in options.seeds:
            print(row := run(case, seed, options.split, flags), flush=True)
            if options.split == "test":
                add_result("spaces.csv", row)


if __name__ == "__main__":
    main()
