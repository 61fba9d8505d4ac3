from itertools import pairwise

import pytest
import torch
from torch.nn.functional import one_hot

from lit_metarl import InputError
from lit_metarl.core.agent import Agent
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return, run_episode
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.envs import Grid, Grid5x5, Grid7x7
from lit_metarl.methods import BeliefOracle
from tests.on_policy import built

ACTIONS = {(0, 0): 0, (0, 1): 1, (1, 0): 2, (0, -1): 3, (-1, 0): 4}
# The best search of the 5×5 grid, as xy.
SEARCH = ["00 10 20 30 40 41 42 43 33 32 31 21 22 23 13 12", "00 01 02 03 04 14 24 34 44"]


def act(*indices):
    return one_hot(torch.tensor(indices), 5).float()


@pytest.mark.parametrize(
    ("view", "observation"), [("position", [1, 2]), ("centred", [-0.5, 0]), ("one_hot", [0] * 7 + [1] + [0] * 17)]
)
def test_moves_walls_and_rewards(view, observation):
    grid = Grid5x5(horizon=6, view=view)
    grid.reset(torch.tensor([[1.0, 2.0]]), Stream(0))
    steps = [grid.step(act(action)) for action in (4, 3, 1, 1, 2, 0)]
    assert [int(step["cell"]) for step in steps] == [0, 0, 1, 2, 7, 7]
    assert [float(step["reward"]) for step in steps] == pytest.approx([-0.1] * 4 + [1, 1])
    assert [bool(step["truncated"]) for step in steps] == [False] * 5 + [True]
    assert not any(step["terminated"] for step in steps)
    assert steps[-1]["next_observation"].tolist() == [observation] == [grid.cell_observations()[7].tolist()]


def test_splits_and_oracle_returns():
    def goals(data, split):
        return data.tasks[data.split[split]]

    small, large = OnPolicyDataModule("grid-5x5"), OnPolicyDataModule("grid-7x7")
    assert small.split == {"train": list(range(21)), "val": [], "test": list(range(21))}
    assert sorted(goals(large, "train").amax(dim=1).tolist()) == [2] * 5 + [6] * 13
    assert sorted(goals(large, "test").amax(dim=1).tolist()) == [3] * 7 + [4] * 9 + [5] * 11
    for data, split, expected in ((small, "test", 11.071), (large, "test", 24.5), (large, "train", 23.278)):
        assert float(data.family.oracle_return(goals(data, split), None).mean()) == pytest.approx(expected, abs=1e-3)


def test_the_best_search_earns_the_limit():
    grid, total = Grid5x5(), 0.0
    for goal in grid.task_list("cells", 21).float():
        found = None
        for episode in range(4):
            cells = [] if found else [tuple(map(int, cell)) for cell in SEARCH[episode].split()]
            plan = [ACTIONS[x - u, y - v] for (u, v), (x, y) in pairwise(cells)]
            plan = [2] * found[0] + [1] * found[1] if found else plan
            grid.reset(goal[None], Stream(0))
            for _ in range(15):
                step = grid.step(act(plan.pop(0) if plan else 0))
                total += float(step["reward"])
                if step["reward"] > 0:
                    found, plan = divmod(int(step["cell"]), 5), []
    assert total / 21 == pytest.approx(37.214, abs=1e-3)


def test_the_posterior_is_uniform_over_unvisited_goals_until_the_goal_is_found():
    data = OnPolicyDataModule("grid-5x5")
    oracle: Agent = built(BeliefOracle(), data)
    tasks, stream = data.tasks.float().repeat(4, 1), Stream(0)
    belief, episodes = oracle.prior(len(tasks)), []
    for _ in range(3):
        episode, belief = run_episode(oracle, belief, data.family, tasks, greedy=False, stream=stream, starts=stream)
        episodes.append(episode)
    assert 0 < (episode_return(episodes[0]) > -1.4).sum() < len(tasks)
    goals = {int(5 * x + y) for x, y in data.tasks}
    for (x, y), trial, last in zip(tasks.long().tolist(), torch.cat(episodes, dim=1), belief["latent"], strict=True):
        for seen, posterior in enumerate([*trial["latent"], last]):
            visited = set(trial["cell"][:seen].tolist())
            possible = {5 * x + y} if 5 * x + y in visited else goals - visited
            assert posterior.tolist() == pytest.approx([(cell in possible) / len(possible) for cell in range(25)])


def test_restart_touches_only_the_masked_environments():
    grid, tasks = Grid7x7(), torch.tensor([[2.0, 0.0], [2.0, 0.0]])
    grid.reset(tasks, Stream(0))
    grid.step(act(2, 2))
    grid.restart(torch.tensor([[1.0, 0.0], [6.0, 6.0]]), torch.tensor([True, False]), Stream(0))
    step = grid.step(act(2, 2))
    assert step["next_observation"].tolist() == [[1, 0], [2, 0]]
    assert step["reward"].tolist() == [1, 1]


@pytest.mark.parametrize("rings", [([], [1]), ([1], [1]), ([0], []), ([1], [4])])
def test_bad_rings(rings):
    with pytest.raises(InputError, match="rings from 1 to 3"):
        Grid(size=4, horizon=5, train_rings=rings[0], test_rings=rings[1])
