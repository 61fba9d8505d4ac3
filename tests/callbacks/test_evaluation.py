import json
from pathlib import Path

import numpy as np
import pytest

from lit_metarl import InputError
from lit_metarl.callbacks import Evaluation
from lit_metarl.envs import SparsePointRobot
from lit_metarl.workflows import collect
from tests.processes import warm_command
from tests.support import fit, metric_rows, small_data, small_trainer, write_logs


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    """Random starts, and three test tasks."""
    return collect("point-robot", tmp_path_factory.mktemp("data") / "points", task_count=15, episodes=2)


def score(data_dir, model=None, **settings):
    """Test a briefly trained model, and return its report."""
    model = model or fit(data_dir, "trained", steps=1).model
    data = small_data(data_dir, standardise=["observations", "rewards"] if model.spec.reward_scale else [])
    small_trainer("scored", evaluation=Evaluation(**settings)).test(model, datamodule=data, verbose=False)
    return json.loads(Path("scored/test.json").read_text())


def saved(protocol):
    return np.load(f"scored/trajectories/{protocol}-test-step-1.npz")


def test_metrics_equal_sums_over_the_saved_trajectories(points):
    report = score(points, repeats=4, episodes=3, save_trajectories=True)
    goals = np.array([task["parameters"] for task in report["tasks"]])[:, None, None, None]
    for protocol in ("offline", "online"):
        episodes = saved(protocol)
        assert episodes["task"].tolist() == [task["task"] for task in report["tasks"]]
        returns = -np.linalg.norm(episodes["next_observation"] - goals, axis=-1).sum(axis=-1)
        assert returns.shape == (3, 4, 3)
        gaps = abs(goals - episodes["observation"][:, :, -1:, :1]) - 0.1 * np.arange(1, 21)[:, None]
        expected = {
            "return": returns[..., 2].mean(),
            "return_std": returns[..., 2].mean(axis=1).std(),
            "episode_1": returns[..., 0].mean(),
            "trial_return": returns.sum(axis=-1).mean(),
            "oracle_return": -np.linalg.norm(gaps.clip(min=0), axis=-1).sum(axis=-1).mean(),
        }
        assert {name: report["metrics"][f"{protocol}/test/{name}"] for name in expected} == pytest.approx(
            expected, 1e-5
        )
        assert report["tasks"][1][f"{protocol}/return_std"] == pytest.approx(returns[1, :, 2].std(), 1e-4)
        assert len(np.unique(episodes["observation"][:, :, :, 0, 0])) == 3 * 4 * 3


def test_a_sparse_family_is_scored_by_its_sparse_reward_in_the_chosen_environment(dataset):
    report = score(dataset, family=SparsePointRobot(horizon=7, radius=2), save_trajectories=True)
    rewards = saved("offline")["reward"][:, :, -1]
    assert rewards.shape[-1] == 7
    assert report["metrics"]["offline/test/return"] == pytest.approx((1 + rewards / 2).sum(axis=-1).mean(), 1e-5)
    assert report["metrics"]["offline/test/success"] == 1


@pytest.mark.parametrize(
    ("protocol", "settings", "sizes"),
    [
        ("offline", {}, [20, 40, 60, 80]),
        ("offline", {"context_rows": 5, "prior_episodes": 1}, [0, 10, 15, 20]),
        ("online", {}, [0, 20, 40, 60]),
        ("online", {"prior_episodes": 1}, [0, 20, 40, 60]),
        ("online", {"prior_episodes": 2}, [0, 0, 40, 60]),
    ],
)
def test_where_each_episodes_context_comes_from(points, protocol, settings, sizes):
    model, contexts = fit(points, steps=1, data=small_data(points, standardise=[])).model, []
    begin = model.begin_episode
    model.begin_episode = lambda belief, *rest: contexts.append(belief["features"]) or begin(belief, *rest)
    report = score(points, model, protocols=[protocol], episodes=4, repeats=1, save_trajectories=True, **settings)
    assert [context.shape[1] for context in contexts] == sizes
    for row, task in enumerate(report["tasks"]):
        seen = contexts[-1][row, :, -1].numpy()
        if protocol == "online":
            np.testing.assert_array_equal(seen, saved(protocol)["reward"][row, 0, :3].ravel())
        else:
            files = (points / f"goal_idx{task['task']}").glob("*.npy")
            assert set(seen.tolist()) <= {cell for path in files for cell in np.load(path, allow_pickle=True)[:, 2]}


def test_a_task_scores_the_same_whichever_others_are_scored(points):
    model = fit(points, steps=1).model
    *_, last = score(points, model, greedy=False)["tasks"]
    (alone,) = score(points, model, greedy=False, tasks=[last["task"]])["tasks"]
    assert alone["online/return"] == pytest.approx(last["online/return"], 1e-5)
    assert alone["online/return"] != pytest.approx(score(points, model)["tasks"][-1]["online/return"], 1e-3)
    assert len(score(points, model, tasks=2)["tasks"]) == 2


def test_more_ranks_than_tasks(points):
    fit(points, steps=2)
    arguments = ("validate", "--ckpt_path", "run/checkpoints/last.ckpt", "--evaluation.tasks", 1)
    done = warm_command(*arguments, "--trainer.strategy", "ddp", "--trainer.devices", 2, "--trainer.accelerator", "cpu")
    assert done.returncode == 0, done.stderr
    assert len(json.loads(Path("run/validate.json").read_text())["tasks"]) == 1


def test_without_a_simulator_there_are_held_out_losses():
    fit(write_logs("logs"))
    names = set(metric_rows("run")[0])
    assert {"loss/val/action_error", "loss/val/encoder", "loss/test/critics"} <= names
    assert not any("return" in name for name in names)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": [99]}, "evaluation.tasks names 99"),
        ({"splits": []}, "task is left to score"),
        ({"family": "semicircle"}, "has no sparse reward"),
    ],
)
def test_settings_that_cannot_work(dataset, settings, message):
    with pytest.raises(InputError, match=message):
        fit(dataset, evaluation=Evaluation(**settings))
    assert not Path("run").exists()
