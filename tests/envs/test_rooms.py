"""The dark rooms, Key-to-Door and MAML's point."""

import pytest
import torch

from lit_metarl import evaluate
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return, run_episode
from lit_metarl.envs import DarkRoom, DPTDarkRoom, KeyToDoor, MAMLPoint
from lit_metarl.workflows.q_learning import QLearning
from lit_metarl.workflows.scripted import NoisyOracle


def walk(family, task, actions):
    family.reset(torch.tensor([task]).float(), Stream(0))
    return [family.step(torch.eye(5)[[action]]) for action in actions]


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        (DarkRoom(), 16.543),
        (DarkRoom(size=17, ends_on_goal=True), 1),
        (DarkRoom(size=5, horizon=2, ends_on_goal=True), 13 / 25),
        (DPTDarkRoom(), 91.99),
        (KeyToDoor(), 2),
        (KeyToDoor(size=4, horizon=4), None),
        (MAMLPoint(), None),
    ],
)
def test_the_controller_earns_the_oracles_return(family, mean):
    tasks = family.task_list().float()
    oracle = NoisyOracle(family, tasks, 0, 0)
    steps, _ = run_episode(
        oracle, oracle.prior(len(tasks)), family, tasks, greedy=True, stream=Stream(0), starts=Stream(1)
    )
    best = family.oracle_return(tasks, steps["observation"][:, 0])
    torch.testing.assert_close(episode_return(steps), best)
    assert mean is None or best.mean() == pytest.approx(mean, abs=1e-3)


def test_the_dark_room_starts_in_its_centre_and_has_walls():
    steps = walk(DarkRoom(view="one_hot"), [4, 8], [2, 2, 2, 2, 2, 0, 1])
    assert [int(step["next_observation"].argmax()) for step in steps] == [41, 42, 43, 44, 44, 44, 35]
    assert [float(step["reward"]) for step in steps] == [0, 0, 0, 1, 1, 1, 0]


def test_dpts_room_has_its_authors_test_goals_and_labels():
    family = DPTDarkRoom()
    test = family.task_list()[family.standard_split("cells", 100)["test"]].float()
    assert (len(test), test[:3].tolist()) == (20, [[2, 5], [3, 7], [8, 1]])
    starts = family.reset(test, Stream(0))
    assert family.oracle_return(test, starts).mean() == pytest.approx(90.9)
    assert family.oracle_action(test, starts)[0].tolist() == [1, 0, 0, 0, 0]  # First x, and then y.


def test_the_key_pays_once_and_the_door_only_after_it():
    family = KeyToDoor(size=2)
    # Up and left reach (0, 0) from anywhere. The door is at (0, 1), and the key at (1, 1).
    steps = walk(family, [1, 1, 0, 1], [1, 4, 2, 3, 0, 1])
    assert [float(step["reward"]) for step in steps] == [0, 0, 0, 1, 0, 1]
    assert [bool(step["terminated"]) for step in steps] == [False] * 5 + [True]
    assert len(KeyToDoor().task_list()) == 6480


@pytest.mark.parametrize("family", [KeyToDoor(size=3, horizon=4), DarkRoom(size=3, horizon=4)])
def test_no_fixed_walk_beats_the_blind_bound_and_one_reaches_it(family):
    tasks, walks = family.task_list().float(), torch.cartesian_prod(*[torch.arange(5)] * 4)
    family.reset(tasks.repeat(len(walks), 1), Stream(0))
    family.state["position"] = torch.ones_like(family.state["position"])
    earned, running = 0, True
    for actions in walks.repeat_interleave(len(tasks), dim=0).T:
        step = family.step(torch.eye(5)[actions])
        earned, running = earned + step["reward"] * running, ~step["terminated"] & running
    assert earned.view(len(walks), -1).mean(dim=1).max() == pytest.approx(family.blind_return())


def test_mamls_point_ends_at_its_goal():
    family = MAMLPoint()
    family.reset(torch.tensor([[0.1, 0.109], [0.1, 0.111]]), Stream(0))
    assert family.step(torch.ones(2, 2))["terminated"].tolist() == [True, False]
    assert family.task_list(None, 5000).norm(dim=1).mean() * family.horizon == pytest.approx(38.3, abs=0.4)


@pytest.mark.parametrize("family", [DarkRoom(size=5, horizon=8), KeyToDoor(size=4, horizon=12)])
def test_the_tabular_learner_goes_from_blind_to_optimal(family):
    scores = evaluate(QLearning(family), family, parameters=family.task_list(), episodes=8, repeats=1)
    assert scores["episode_1"] < 0.6 * scores["oracle_return"] < 0.97 * scores["oracle_return"] < scores["return"]
