import numpy as np
import pytest
import torch

from lit_metarl import InputError
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return, run_episode
from lit_metarl.envs import PointRobot, PointRobotWind, Semicircle, SparsePointRobot, SparseSemicircle
from lit_metarl.workflows.scripted import NoisyOracle


def roll(family, tasks, noise=0.0):
    agent = NoisyOracle(family, tasks, noise, random_share=0.0)
    belief = agent.prior(len(tasks))
    return run_episode(agent, belief, family, tasks, greedy=not noise, stream=Stream(0), starts=Stream(1))[0]


@pytest.mark.parametrize(
    ("family", "name", "count", "index", "expected"),
    [
        (PointRobot(), "focal", 100, 0, (-0.47595, -0.68263)),
        (PointRobot(), "gentle", 20, 0, (-0.47595, -0.68263)),
        (PointRobotWind(), "focal", 50, 0, (-0.02380, 0.03360)),
        (SparsePointRobot(), "focal", 100, 33, (0.5, 0.86603)),
        (Semicircle(), "csro", 40, 39, (-1, 0)),
    ],
)
def test_published_task_lists(family, name, count, index, expected):
    assert family.task_list(name, count)[index].tolist() == pytest.approx(expected, abs=1e-5)


def test_the_shuffled_list_is_the_authors_permutation():
    order = np.random.RandomState(1337).permutation(100)
    family = SparsePointRobot()
    assert torch.equal(family.task_list("focal-shuffled", 100), family.task_list("focal", 100)[order])


def test_an_unknown_list_is_refused():
    with pytest.raises(InputError, match="task_list for point-robot cannot be 'csro'"):
        PointRobot().task_list("csro", 10)


def test_one_step_by_hand():
    family = PointRobotWind(horizon=1)
    assert family.reset(torch.tensor([[0.02, -0.03]]), Stream(0)).tolist() == [[0, 0]]
    outcome = family.step(torch.tensor([[5.0, 0.5]]))
    assert outcome["next_observation"][0].tolist() == pytest.approx([0.12, 0.02])
    assert outcome["reward"].item() == pytest.approx(-np.hypot(0.88, 0.02))
    assert (outcome["terminated"].item(), outcome["truncated"].item()) == (False, True)


def test_the_sparse_reward():
    assert SparsePointRobot().sparse_reward(torch.tensor([0, -0.05, -0.2, -1])).tolist() == [1, 0.75, 0, 0]


@pytest.mark.parametrize(
    "family",
    [kind() for kind in (PointRobot, PointRobotWind, Semicircle, SparsePointRobot, SparseSemicircle)],
    ids=lambda family: family.name,
)
def test_the_oracle_return_is_reached_and_never_beaten(family):
    # Without the ends of the arc, where a step ends exactly on the rim of the sparse reward.
    tasks = family.task_list("focal", 200)[1:-1]
    exact, noisy = roll(family, tasks), roll(family, tasks, noise=0.3)
    oracle = family.oracle_return(tasks, exact["observation"][:, 0])
    torch.testing.assert_close(episode_return(exact), oracle)
    assert (episode_return(noisy) < oracle).all()
    assert family.mismatch(tasks, noisy).max() < 1e-9
    assert family.mismatch(tasks.roll(1, 0), noisy).amax(dim=1).min() > 1e-3


@pytest.mark.parametrize(
    ("family", "count", "expected", "tolerance"),
    [
        (SparsePointRobot(), 100, 12.47, 0.005),
        (SparseSemicircle(), 20_000, 93.382, 0.002),
        (Semicircle(), 20_000, -3.841, 0.001),
        (PointRobot(), 100_000, -5.19, 0.05),
        (PointRobotWind(), 100_000, -5.001, 0.02),
    ],
)
def test_mean_oracle_returns(family, count, expected, tolerance):
    tasks = family.task_list("focal", count)
    returns = family.oracle_return(tasks, family.reset(tasks, Stream(0)))
    assert returns.mean().item() == pytest.approx(expected, abs=tolerance)
