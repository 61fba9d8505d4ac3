"""POPGym and MiniGrid, and the trials of a benchmark that has its own protocol."""

import sys

import gymnasium
import numpy as np
import pytest
import torch
from tensordict import TensorDict

from lit_metarl import Agent, InputError, Stream, evaluate
from lit_metarl.core.family import Scoring
from lit_metarl.core.rollout import Uniform, random_actions
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.envs import MetaWorld, MiniGrid, PointRobot, POPGym
from lit_metarl.methods import RL2
from tests.support import fit


class Scripted(Agent):
    """Its belief is the latest four observations, and how many steps it has seen."""

    def __init__(self, size, script):
        self.size, self.script, self.calls = size, script, []

    def prior(self, count):
        return TensorDict({"seen": torch.zeros(count, 4, self.size), "steps": torch.zeros(count)}, [count])

    def condition(self, context):
        raise NotImplementedError

    def begin_episode(self, belief, mask, stream):
        return belief

    def act(self, belief, observation, *, greedy, stream):
        self.calls.append((int(belief["steps"][0]), greedy))
        return TensorDict({"action": self.script(belief, observation)}, [len(observation)])

    def observe(self, belief, transition):
        seen = torch.cat([belief["seen"][:, 1:], transition["observation"][:, None]], dim=1)
        return TensorDict({"seen": seen, "steps": belief["steps"] + 1}, [len(seen)])


def test_perfect_recall_earns_popgyms_best_return():
    def recall(belief, observation):
        return torch.eye(4)[belief["seen"][:, -3].argmax(dim=-1)]

    scores = evaluate(Scripted(4, recall), "popgym", episodes=1, repeats=3)
    assert (scores["return"], scores["length"]) == pytest.approx((1, 51))
    assert len(scores.transitions["observation"][0].unique(dim=0)) == 3, "each trial has its own deck"


@pytest.mark.parametrize(
    "game", ["AutoencodeEasy", "BattleshipEasy", "CountRecallEasy", "MineSweeperEasy", "PositionOnlyPendulumHard"]
)
def test_games_with_other_spaces_run_to_their_own_end(game):
    family = POPGym(game)
    scores = evaluate(Uniform(family), family, episodes=1, repeats=2)
    assert -1.001 <= scores["return"] <= 1


def test_a_room_is_seen_as_minigrids_own_one_hot_wrapper_shows_it():
    from minigrid.wrappers import OneHotPartialObsWrapper

    family, tasks = MiniGrid("MemoryS7"), torch.zeros(1, 1)
    assert (family.horizon, family.images) == (245, ())
    seen = family.reset(tasks, Stream(0))[0].numpy()
    theirs = OneHotPartialObsWrapper(gymnasium.make("MiniGrid-MemoryS7-v0")).reset(seed=int(family.state["seeds"]))[0]
    np.testing.assert_array_equal(seen, np.r_[np.eye(4)[theirs["direction"]], theirs["image"].ravel()])


def test_a_room_succeeds_when_it_pays_and_a_mission_is_kept_only_if_it_changes():
    family = MiniGrid("MemoryS7")
    trials = evaluate(Uniform(family), family, episodes=1, repeats=16).trials
    assert 0 < trials["success"].sum() < (trials["length"] < 245).sum()
    assert torch.equal(trials["success"] > 0, trials["return"] > 0)
    assert family.own_spaces["observation"]["keys"] == ["direction", "view"]
    assert "mission" in MiniGrid("Fetch-5x5-N2").own_spaces["observation"]["keys"]


@pytest.mark.parametrize("build", [lambda: POPGym("RepeatPreviousEasy"), lambda: MiniGrid("MemoryS7")])
def test_an_episode_is_restored_in_a_twin(build):
    family, tasks, stream = build(), torch.zeros(2, 1), Stream(0)
    family.reset(tasks, stream)
    family.step(random_actions(family, tasks, stream))
    twin, action = family.twin(), random_actions(family, tasks, stream)
    assert twin.restore(tasks, family.state)
    assert (twin.step(action) == family.step(action)).all()


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(InputError, match="RepeatPreviousEasy"):
        POPGym("RepeatPreviusEasy")
    with pytest.raises(InputError, match="MemoryS7"):
        MiniGrid("Memory7")
    monkeypatch.setitem(sys.modules, "metaworld", None)
    with pytest.raises(InputError, match=r'pip install "\.\[metaworld\]"'):
        MetaWorld("ML10", seed=123)


def test_a_benchmark_samples_while_it_adapts_and_scores_each_episode_from_there():
    class Benchmark(PointRobot):
        scoring = Scoring(adapting=2, scored=3)

    agent = Scripted(2, lambda belief, observation: torch.zeros_like(observation))
    scores = evaluate(agent, Benchmark(horizon=1), repeats=1)
    assert agent.calls == [(0, False), (1, False), (2, True), (2, True), (2, True)]
    assert scores["return"] == pytest.approx(np.mean([scores[f"episode_{k}"] for k in (3, 4, 5)]))
    assert scores["return"] != pytest.approx(scores["episode_5"])


def test_training_episodes_can_be_cut_short_while_evaluation_runs_whole_ones():
    model, data = RL2(), OnPolicyDataModule("point-robot", episode_steps=4, environments=2)
    fit(None, model=model, data=data, steps=1)
    assert data.collect(model).rollout["truncated"][0].tolist() == [False, False, False, True] * 2
    assert evaluate(model, "point-robot", repeats=1).transitions["mask"].sum(dim=-1).unique().tolist() == [20]
