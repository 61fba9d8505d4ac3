"""Gives the task-blind bound and the oracle's return in the test tasks of the configs that have a score.

python benchmarks/bounds.py [CONFIG...]

A task-blind agent is shown no reward. Where tasks differ only in their rewards, it can do no better than to be, at
every step, in the reachable place that pays most on average over the test tasks. On the cheetah that is a speed, with
no cost of control or of getting there. In the wind there is no such bound, so the figure is that of a controller that
steers for the goal as if there were none. Starts are those of `test`, and returns are per episode.

The cheetah has no known optimum. Its oracle is the SAC of `collect/cheetah-vel`, which is told the speed.
Collect first for that figure.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import torch
from tensordict import TensorDict

from lit_metarl import Memoryless, evaluate
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.configs import read_config
from lit_metarl.core.rollout import Uniform
from lit_metarl.data.simulated import TaskChoice
from lit_metarl.envs import CheetahVel, PointRobotWind
from lit_metarl.envs.families.board import GoalBoard
from lit_metarl.envs.families.point import SPEED
from lit_metarl.envs.registry import make_family
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.methods import SAC

#: Each with the episodes of its trial, which decide where the last one starts.
CONFIGS = {
    **dict.fromkeys(["focal/sparse-point-robot", "focal/point-robot", "focal/semicircle", "focal/point-robot-wind"], 4),
    **{"unicorn/semicircle": 2, "unicorn/t2da-point-robot": 2, "pearl/point-robot": 5, "smac/point-robot": 10},
    **dict.fromkeys(["varibad/sparse-semicircle", "maml/maml-point", "varibad/grid-5x5", "ldm/grid-7x7"], 1),
    **dict.fromkeys(["borel/sparse-semicircle", "pearl/sparse-semicircle"], 1),
    **dict.fromkeys(["ad/dark-room", "dpt/dpt-dark-room"], 1),
    **dict.fromkeys([f"{method}/cheetah-vel" for method in ("focal", "unicorn", "pearl", "varibad", "amago")], 1),
}


def scored_tasks(config):
    """The family, all tasks with their split, and the indices that `test` scores."""
    data, family = config["data"]["init_args"], make_family(config["data"]["init_args"]["family"])
    if "data_dir" in data:  # The folders that `collect` writes, split as logs are by default.
        collection = {} if "t2da" in family.name else read_config(f"collect/{family.name}")
        count = len(family.task_list(data.get("task_list"), collection.get("task_count", 100)))
        data = {"val_tasks": 0.1, "test_tasks": 0.2} | data | {"task_count": count}
    keys = "task_list", "task_count", "train_tasks", "val_tasks", "test_tasks"
    chosen = (None if data.get(key) == "standard" else data.get(key) for key in keys)
    tasks, split = TaskChoice(*chosen, data.get("shuffle_tasks", True), 0).resolve(family)
    source = SimpleNamespace(tasks=tasks, split=split, task_seed=0)
    return family, source, torch.tensor(Evaluation(**config["evaluation"]).chosen_tasks(source, ["test"])["test"])


class IgnoringWind(Memoryless):
    def act(self, belief, observation, *, greedy, stream):
        return TensorDict({"action": PointRobotWind().oracle_action(0 * observation, observation)}, [len(observation)])


def blind_return(family, tasks, starts):
    """From (K, P) tasks and (N, S) starts."""
    if isinstance(family, CheetahVel):
        return -family.horizon * float((tasks - tasks.median()).abs().mean())
    if isinstance(family, GoalBoard):
        places = torch.cartesian_prod(*2 * [torch.arange(float(family.size))])
        steps_to, seen = (places - torch.tensor(family.start)).abs().sum(dim=-1)[None], family.cell_observations()
    else:
        seen = places = torch.cartesian_prod(*2 * [torch.linspace(-1, 1, 201)])
        steps_to = torch.cdist(starts.unique(dim=0), places, p=torch.inf) / SPEED - 1e-4
    rows = {"next_observation": seen.expand(len(tasks), -1, -1), "reward": torch.zeros(len(tasks), len(seen))}
    paid = family.reward_of(tasks.float(), rows)
    paid = (family.sparse_reward(paid) if family.sparse else paid).mean(dim=0)
    return sum(float(paid.where(steps_to <= step + 1, -torch.inf).amax(dim=1).mean()) for step in range(family.horizon))


def trained_oracle_return(family, tasks):
    if (path := Path(f"data/{family.name}-behaviour/checkpoints/last.ckpt")).exists():
        return evaluate(SAC.load_from_checkpoint(path), family, parameters=tasks, episodes=1, repeats=2)["return"]
    return None


def bounds(name, episodes):
    config = read_config(name)
    family, source, indices = scored_tasks(config)
    if isinstance(family, CheetahVel):
        speeds = source.tasks[indices]
        return len(indices), blind_return(family, speeds, None), trained_oracle_return(family, speeds)
    repeats = config.get("evaluation", {}).get("repeats", 10)
    trials = Trials(Uniform(family), source, family, indices, repeats, episodes, greedy=True)
    starts = trials.run("online")["observation"][:, -1, 0]
    oracle = float(family.oracle_return(trials.tasks, starts).mean())
    if isinstance(family, PointRobotWind):
        blind = replace(trials, agent=IgnoringWind()).run("online")["reward"].sum(dim=-1).mean()
        return len(indices), float(blind), oracle
    return len(indices), blind_return(family, source.tasks[indices], starts), oracle


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("configs", nargs="*", default=list(CONFIGS))
    for name in parser.parse_args().configs:
        count, blind, oracle = bounds(name, CONFIGS.get(name, 1))
        print(f"{name}: {count} tasks, task-blind {blind:.2f}" + ("" if oracle is None else f", oracle {oracle:.3f}"))


if __name__ == "__main__":
    main()
