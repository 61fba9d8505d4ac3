"""Learning histories, optimal actions and demonstrations: how they are written, drawn and refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.core.needs import Demonstrations, Histories, LabelledSteps
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.data import OfflineDataModule, write_dataset
from lit_metarl.data.datasets.sequences import sequences_for
from lit_metarl.envs import DarkRoom, Semicircle
from lit_metarl.workflows import collect
from lit_metarl.workflows.scripted import Wanderer
from tests.sequence import small_ad, small_dpt, small_prompt_dt, small_transformer
from tests.support import as_cells, episode, fit, load, small_data

STEPS, LENGTHS = (0, 2, 10, 11, 300, 301), (3, 5, 4)


def opened(root, **settings):
    data = OfflineDataModule(root, **{"val_tasks": 1, "test_tasks": 1, "shuffle_tasks": False} | settings)
    data.setup()
    return data.dataset


@pytest.fixture(scope="module")
def learners(made_once):
    """Three in each task. A reward's digits are its task, its learner, the episode's place, and the step in it."""

    def write(root):
        for task, learner, place in np.ndindex(6, 3, len(STEPS)):
            rows = episode(LENGTHS[learner], seed=[task, learner, place])
            rows[:, 5] = 1000 * task + 100 * learner + 10 * place + np.arange(len(rows))
            (root / f"goal_idx{task}").mkdir(parents=True, exist_ok=True)
            np.save(root / f"goal_idx{task}/trj_evalsample{learner}_step{STEPS[place]}.npy", as_cells(rows))

    root = made_once("learners", write)
    return opened(root, episode_limit=5, cache_dir=root.with_name("cache"))


@given(st.integers(2, 40), st.integers(1, 4), st.integers(0, 99))
def test_a_window_is_a_piece_of_one_learners_history(learners, steps, every, seed):
    tasks = torch.arange(6).repeat(3)
    batch = sequences_for(learners, Histories(steps=steps, every=every)).batch(tasks, Stream(seed))["sequences"]
    for task, window in zip(tasks.tolist(), batch.unbind(0), strict=True):
        real = window[window["mask"]]
        rewards = real["reward"].long().tolist()
        learner, first = rewards[0] // 100 % 10, rewards[0] // 10 % 10 % every
        history = [
            1000 * task + 100 * learner + 10 * place + step
            for place in range(first, len(STEPS), every)
            for step in range(LENGTHS[learner])
        ]
        assert rewards == history[(start := history.index(rewards[0])) : start + steps]
        assert len(rewards) == min(steps, len(history))
        assert (real["terminated"] | real["truncated"]).tolist() == [
            own % 10 == LENGTHS[learner] - 1 for own in rewards
        ]


def test_the_target_return_is_the_mean_of_the_training_tasks_best(learners):
    batch = sequences_for(learners, Demonstrations(episodes=2)).batch(torch.tensor([5]), Stream(0))
    best = [max(sum(1000 * task + 100 * n + 50 + t for t in range(LENGTHS[n])) for n in range(3)) for task in range(4)]
    assert batch["target_return"].tolist() == [np.mean(best)]


def arrays(task, returns, **more):
    rows = np.concatenate([episode(4, seed=[task, number]) for number in range(len(returns))])
    ends = np.arange(len(rows)) % 4 == 3
    steps = {"observation": rows[:, :3], "action": rows[:, 3:5], "next_observation": rows[:, 6:]}
    steps |= {"reward": np.repeat(returns, 4), "terminated": ends & False, "truncated": ends}
    return steps | {key: change(steps) for key, change in more.items()}


@pytest.mark.parametrize("order", ["shuffled", "reversed", "level", "single"])
def test_ad_refuses_logs_in_no_order_of_learning(order):
    def returns(task):
        rising = np.arange(12.0)
        others = {"reversed": rising[::-1], "level": rising * 0 + 0.1 * task, "single": rising[:1]}
        return others.get(order, np.random.default_rng(task).permutation(rising))

    logs = write_dataset("logs", [arrays(task, returns(task)) for task in range(8)])
    with pytest.raises(InputError, match="has 1 episode" if order == "single" else "no order of learning"):
        fit(logs, model=small_ad())
    assert not list(Path().glob("run/checkpoints/*"))


def test_the_episodes_of_one_step_are_one_history():
    dataset = opened(write_dataset("logs", [arrays(task, np.arange(12.0)) for task in range(8)]))
    window = sequences_for(dataset, Histories(steps=48)).batch(torch.tensor([2]), Stream(0))["sequences"]
    assert window["reward"][0].tolist() == np.repeat(range(12), 4).tolist()


@pytest.mark.parametrize("short", [{"context_steps": 39}, {"transformer": small_transformer(window=39)}])
def test_ad_refuses_a_context_that_cannot_span_two_episodes(dataset, short):
    with pytest.raises(InputError, match=r"is 39, too short to span two episodes.*at least 40"):
        fit(dataset, model=small_ad(**short))


def test_own_labels_stay_with_their_steps_and_in_the_actions_units():
    wide = {"action": lambda steps: 10 * steps["action"], "optimal_action": lambda steps: -10 * steps["action"]}
    logs = write_dataset("logs", [arrays(task, np.arange(12.0), **wide) for task in range(5)])
    source = sequences_for(opened(logs, action_bounds=[-10, 10]), LabelledSteps(steps=9))
    steps = source.batch(torch.arange(4), Stream(0))["sequences"]
    torch.testing.assert_close(steps["optimal_action"], -steps["action"])
    assert "optimal_action" not in source.batch(torch.tensor([4]), Stream(0))["sequences"]
    with pytest.raises(InputError, match="optimal_action must be finite numbers of the shape of action"):
        write_dataset("other", [arrays(0, [1.0], optimal_action=lambda steps: steps["reward"])])


@pytest.mark.parametrize("policy", [{"policy": "wandering"}, {"policy": "q-learning", "stages": 2}, {}])
def test_collect_labels_each_observation_with_the_controllers_action(policy):
    family = DarkRoom(size=3, horizon=4)
    dataset = opened(collect(family, "logs", episodes=4, **policy), val_tasks=0, test_tasks="train")
    steps = sequences_for(dataset, LabelledSteps(steps=4)).batch(torch.arange(9), Stream(0))["sequences"]
    for step in steps.unbind(1):
        family.place(goals := dataset.tasks.float(), step["observation"])
        assert torch.equal(step["optimal_action"], family.oracle_action(goals, step["observation"]))


def test_a_wanderers_actions_tell_nothing_of_its_task():
    data = opened(collect("gaussian-bandit", "logs", policy="wandering", task_count=300, episodes=1))
    pulls = data.sampler.episodes(torch.arange(300), 1, Stream(0))["action"][:, 0].mean(dim=1)
    assert pulls.gather(1, data.tasks.argmax(dim=1, keepdim=True)).mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("margin", "reach"), [(0, 1), (0.25, 1.5)])
def test_a_margin_takes_a_wanderer_beyond_the_tasks(margin, reach):
    family = Semicircle(40)
    goals = family.as_tasks([[-1, 0], [1, 1]]).float().repeat(200, 1)
    agent, draws = Wanderer(family, goals, margin), {"stream": Stream(0), "starts": Stream(1)}
    episodes, _ = run_episode(agent, agent.prior(400), family, goals, greedy=False, **draws)
    assert episodes["observation"][..., 0].abs().amax(dim=1).quantile(0.95) == pytest.approx(reach, abs=0.15)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "has no optimal actions, which DPT learns to predict"),
        (lambda path: path.write_bytes(b"PK"), "not valid as optimal actions"),
        (lambda path: np.savez(path, other=[0]), "it has none for trj_evalsample0_step0.npy"),
        (lambda path: np.savez(path, **{key: own[1:] for key, own in dict(np.load(path)).items()}), "20 rows of 2"),
        (lambda path: np.savez(path, **{key: own + 3 for key, own in dict(np.load(path)).items()}), "not among"),
    ],
)
def test_dpt_refuses_logs_without_sound_labels(dataset, spoil, message):
    spoil(shutil.copytree(dataset, Path("logs")) / "goal_idx0/optimal_actions.npz")
    with pytest.raises(InputError, match=f"goal_idx0.*{message}"):
        fit(None, model=small_dpt(), data=small_data("logs", shuffle_tasks=False))


@pytest.mark.parametrize(
    ("name", "make", "privilege"),
    [("dpt", small_dpt, "optimal actions"), ("prompt-dt", small_prompt_dt, "target return")],
)
def test_privileges_are_declared_and_owe_nothing_to_the_test_tasks(dataset, trained, name, make, privilege):
    usual, logs = load(trained(name)), shutil.copytree(dataset, Path("logs"))
    for task in usual["lit_metarl"]["split"]["test"]:
        for path in [logs / f"goal_idx{task}/optimal_actions.npz", *logs.glob(f"goal_idx{task}/*step[24]*")]:
            path.unlink()
    trainer = fit(logs, model=make())
    torch.testing.assert_close(load("run")["state_dict"], usual["state_dict"], rtol=0, atol=0)
    trainer.test(datamodule=trainer.datamodule, ckpt_path="run/checkpoints/best.ckpt", verbose=False)
    assert json.loads(Path("run/test.json").read_text())["privileges"] == [privilege]
