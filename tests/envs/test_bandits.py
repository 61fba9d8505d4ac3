"""Bandits, and the classical agents that play them."""

from functools import cache

import numpy as np
import pytest
import torch
from tensordict import TensorDict

from lit_metarl import InputError, evaluate
from lit_metarl.core.random import Stream
from lit_metarl.envs import BernoulliBandit, GaussianBandit, PointRobot
from lit_metarl.methods import UCB, Greedy, Thompson
from lit_metarl.workflows.scripted import best_blind_return


def mean_return(agent, family, tasks=2000):
    """On the arms' means, which takes the rewards' luck out."""
    scores = evaluate(agent, family, parameters=family.task_list(None, tasks), repeats=1)
    assert scores["return"] == scores["trial_return"]
    return family.horizon * 5 / 6 - scores["regret"]


@cache
def bayes_optimum(arms, pulls):
    """By dynamic programming over each arm's wins and losses."""
    if not pulls:
        return 0.0

    def worth(index):
        wins, losses = arms[index]
        chance, others = (wins + 1) / (wins + losses + 2), arms[:index] + arms[index + 1 :]
        won, lost = (tuple(sorted([*others, arm])) for arm in ((wins + 1, losses), (wins, losses + 1)))
        return chance * (1 + bayes_optimum(won, pulls - 1)) + (1 - chance) * bayes_optimum(lost, pulls - 1)

    return max(map(worth, range(len(arms))))


@pytest.mark.parametrize(("family", "spread"), [(BernoulliBandit(), 0.4), (GaussianBandit(noise=0.7), 0.7)])
def test_an_arm_pays_its_mean_with_new_luck_at_every_pull(family, spread):
    family.reset(torch.tensor([[0.1, 0.8, 0.3, 0.3, 0.3]]).repeat(20_000, 1), Stream(0))
    first, second = (family.step(torch.eye(5)[[1] * 20_000])["reward"] for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((0.8, spread), abs=0.015)
    assert torch.corrcoef(torch.stack([first, second]))[0, 1].abs() < 0.03


def test_greedy_play_is_nearly_optimal_over_ten_pulls():
    optimum, family = bayes_optimum(((0, 0),) * 5, 10), BernoulliBandit()
    assert optimum == pytest.approx(6.66, abs=0.005)
    assert optimum - 0.1 < mean_return(Greedy(family), family, 8000) < optimum + 0.03


def test_after_some_pulls_they_choose_as_the_beta_posteriors_say():
    family, wins, losses = BernoulliBandit(arms=3), np.array([1, 6, 0]), np.array([0, 3, 1])
    arms = torch.tensor([0, *[1] * 9, 2])
    steps = {"action": torch.eye(3)[arms], "reward": torch.tensor([1.0] * 7 + [0.0] * 4), "mask": arms >= 0}
    context = TensorDict(steps, [11]).expand(5000, 11)

    def shares(agent):
        return agent.act(agent.condition(context), None, greedy=True, stream=Stream(0))["action"].mean(dim=0).tolist()

    drawn = np.random.default_rng(0).beta(wins + 1, losses + 1, (100_000, 3)).argmax(axis=1)
    assert shares(Thompson(family)) == pytest.approx(np.bincount(drawn) / len(drawn), abs=0.02)
    assert shares(Greedy(family)) == [1, 0, 0]  # 2/3 against 7/11.


def test_ucb_tries_each_arm_and_then_follows_its_index():
    family = GaussianBandit(horizon=30)
    steps = evaluate(UCB(family, bonus=0.5), family, parameters=family.task_list(None, 20), repeats=1).transitions
    for actions, rewards in zip(steps["action"][:, 0, 0], steps["reward"][:, 0, 0], strict=True):
        assert actions[:5].sum(dim=0).tolist() == [1] * 5
        for step in range(5, 30):
            pulls = actions[:step].sum(dim=0)
            assert actions[step].argmax() == (rewards[:step] @ actions[:step] / pulls + 0.5 / pulls.sqrt()).argmax()


def test_the_oracle_the_blind_bound_and_the_regret():
    family, tasks = BernoulliBandit(arms=2, horizon=4), torch.tensor([[0.25, 0.75]])
    assert (family.oracle_return(tasks, None), best_blind_return(family, tasks)) == (3, 2)
    assert family.oracle_action(tasks, None).tolist() == [[0, 1]]
    assert family.measures(tasks, {"action": torch.eye(2)[None, [0, 1, 0, 0]]})["regret"] == 1.5


def test_what_is_no_bandit_is_refused():
    with pytest.raises(InputError, match="Thompson plays bandits"):
        Thompson(PointRobot())
    with pytest.raises(InputError, match=r"mean from 0 to 1"):
        BernoulliBandit(arms=2).as_tasks([[0.5, 1.5]])
