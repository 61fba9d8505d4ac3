"""`lit_metarl.evaluate`, with no Trainer."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tensordict import TensorDict

from lit_metarl import Agent, InputError, Memoryless, evaluate, load_agent
from lit_metarl.envs import Grid5x5, PointRobot
from lit_metarl.methods import Method
from tests.off_policy import Lever
from tests.on_policy import small_rollouts, small_varibad
from tests.spaces import panel
from tests.support import METHODS, data_for, fit, small_data, small_focal, small_trainer


class Constant(Memoryless):
    def __init__(self, *action):
        self.action = torch.tensor(action)

    def act(self, belief, observation, *, greedy, stream):
        return TensorDict({"action": self.action.expand(len(observation), -1)}, [len(observation)])


class WinStay(Agent):
    """Pushes the lever up, until that has cost it something."""

    def prior(self, count):
        return TensorDict({"side": torch.ones(count, 1)}, [count])

    def condition(self, context):
        return self.prior(len(context)).set("side", (context["reward"] * context["action"][..., 0]).sum(1, True).sign())

    def begin_episode(self, belief, mask, stream):
        return belief

    def act(self, belief, observation, *, greedy, stream):
        return TensorDict({"action": belief["side"]}, [len(observation)])

    def observe(self, belief, transition):
        return belief.copy().set("side", belief["side"] * transition["reward"].sign()[:, None])


def test_a_controller_gets_the_returns_that_can_be_worked_out_by_hand():
    scores = evaluate(WinStay(), Lever(), episodes=2, repeats=3)
    assert scores.tasks.tolist() == [[-1], [1]]
    assert scores.trials["episode_1"].tolist() == [[2] * 3, [4] * 3]
    assert (scores["episode_1"], scores["return"], scores["trial_return"], scores["episode_1_std"]) == (3, 4, 7, 1)
    assert scores.transitions.shape == (2, 3, 2, 4)
    assert evaluate(WinStay(), Lever(), protocol="non_prior", episodes=1)["return"] == 4
    assert evaluate(Constant(0.5), Lever(), parameters=[3, 5])["return"] == 8


def test_standing_still_in_t2das_test_tasks():
    scores = evaluate(Constant(0.0, 0.0), "t2da-point-robot", episodes=1, repeats=1)
    assert (scores["return"], scores["oracle_return"]) == pytest.approx((-17.50, -2.98), abs=0.005)


@pytest.mark.parametrize("protocol", ["offline", "online", "non_prior", "shifted"])
def test_a_controller_is_scored_under_the_protocols_of_logs(dataset, protocol):
    data, still = small_data(dataset), Constant(0.0, 0.0)
    scores = evaluate(still, "sparse-point-robot", data=data, protocol=protocol, tasks="train", episodes=1, repeats=2)
    assert torch.equal(scores.tasks, data.tasks[data.split["train"]].float())


@pytest.mark.parametrize(("name", "protocol"), [("focal", "offline"), ("focal", "online"), ("rl2", "online")])
def test_a_loaded_agent_gets_the_scores_of_test(dataset, trained, name, protocol):
    best = shutil.copytree(trained(name), Path("run")) / "checkpoints/best.ckpt"
    data = data_for(model := METHODS[name](), dataset)
    small_trainer().test(model, datamodule=data, ckpt_path=best, verbose=False)
    logs = data_for(model, dataset) if protocol == "offline" else None
    scores = evaluate(load_agent("run"), data.family.twin(), protocol=protocol, data=logs)
    expected = json.loads(Path("run/test.json").read_text())["metrics"]
    assert {name: expected[f"{protocol}/test/{name}"] for name in scores.metrics} == pytest.approx(scores.metrics)


def test_a_method_is_left_as_it_was_and_never_scored_on_tasks_that_it_trained_on(dataset, trained):
    method = Method.load_from_checkpoint(trained("focal") / "checkpoints/last.ckpt").train()
    evaluate(method, "sparse-point-robot", episodes=1, repeats=1)
    assert all(module.training for module in method.modules())
    with pytest.raises(InputError, match="task split is another"):
        evaluate(method, "sparse-point-robot", data=small_data(dataset, task_seed=5))
    for family, message in {"grid-5x5": "other observations or actions", "point-robot": "no sparse reward"}.items():
        with pytest.raises(InputError, match=message):
            evaluate(method, family)


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (lambda observation: observation, {}, "A function is no agent"),
        (small_focal(), {}, "untrained"),
        (Constant(0.0), {}, r"Constant.act gave actions of \(400, 1\).*\(400, 2\)"),
        (Constant(0.0, 0.0), {"protocol": "offline"}, "no contexts for these tasks.*online, non_prior"),
        (Constant(0.0, 0.0), {"protocol": "onlin"}, "Did you mean 'online'"),
        (Constant(0.0, 0.0), {"tasks": "tests"}, "Did you mean 'test'"),
        (Constant(0.0, 0.0), {"tasks": [200]}, "tasks names 200"),
        (Constant(0.0, 0.0), {"tasks": 3}, "list of task indices"),
        (Constant(0.0, torch.nan), {}, "action with NaN"),
        (Constant(0.0, 0.0), {"tasks": []}, "number of tasks"),
        (Constant(0.0, 0.0), {"parameters": [[1, 2, 3]]}, "Give 2 finite"),
        (Constant(0.0, 0.0), {"data": "logs"}, "Give a DataModule"),
        (Constant(0.0, 0.0), {"repeats": 10**9}, "repeats"),
    ],
    ids=range(13),
)
def test_mistakes_are_named(agent, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(agent, PointRobot(), **settings)


def test_success_is_given_for_each_episode():
    class UpAndThenStill(Constant):
        episodes = 0

        def begin_episode(self, belief, mask, stream):
            self.episodes += 1
            return belief

        def act(self, *arguments, **options):
            return super().act(*arguments, **options).apply(lambda action: action * (self.episodes == 1))

    goals = torch.tensor([[0.0, 1.0], [1.0, 0.0]])
    scores = evaluate(UpAndThenStill(0, 1), "sparse-semicircle", parameters=goals, episodes=2, repeats=1)
    assert [scores[name] for name in ("success_1", "success_2", "success")] == [0.5, 0, 0]


def test_a_discrete_action_must_be_one_hot():
    assert evaluate(Constant(0, 1, 0, 0, 0), "grid-5x5", tasks=torch.tensor([0]), episodes=1)["success"] == 1
    with pytest.raises(InputError, match="not one-hot"):
        evaluate(Constant(0, 1, 1, 0, 0), "grid-5x5")


def test_a_method_is_scored_only_where_its_observations_and_tasks_mean_the_same(trained):
    method = fit(None, model=small_varibad(), data=small_rollouts(Grid5x5(view="centred")), steps=1).model
    for agent in (method, load_agent("run")):
        scores = evaluate(agent, "grid-5x5")
        assert scores.transitions.shape[1:3] == (2, 2)
        assert scores.transitions["observation"][0, 0, 0, 0].tolist() == [-1, -1]
        with pytest.raises(InputError, match="view centred"):
            evaluate(agent, Grid5x5())
    with pytest.raises(InputError, match="another family than point-robot-wind"):
        evaluate(load_agent(trained("pearl")), "point-robot-wind")
    evaluate(load_agent(trained("pearl")), "point-robot-wind", parameters=[[0.01, 0]])
    on_switches = fit(None, "other", model=small_varibad(), data=small_rollouts(panel("MultiBinary")), steps=1).model
    family = panel("MultiBinary")
    family.own_spaces["observation"]["keys"].reverse()
    with pytest.raises(InputError, match="other spaces"):
        evaluate(on_switches, family)


def test_a_buffer_that_was_never_filled_is_not_scored(trained):
    data = data_for(METHODS["pearl"](), None)
    with pytest.raises(InputError, match="buffer has no contexts"):
        evaluate(load_agent(trained("pearl")), data.family, data=data, protocol="buffer", tasks="train")
