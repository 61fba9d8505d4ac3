"""These run with `make test-metaworld`, in an environment that has Meta-World's MuJoCo."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from lit_metarl import InputError, Stream
from lit_metarl.cli import main
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.envs import CheetahVel, MetaWorld
from lit_metarl.envs.suites import metaworld as suite

metaworld = pytest.importorskip("metaworld")


def their_episode(kind, task, actions):
    env = kind()
    env.set_task(task)
    env.reset()
    return [env.step(action)[:2] for action in actions]


def test_ml1_has_the_benchmarks_split_and_steps_with_the_goal_hidden():
    theirs, data = metaworld.ML1("reach-v3", seed=0), OnPolicyDataModule("metaworld-ml1")
    goals = [pickle.loads(task.data)["rand_vec"] for task in theirs.test_tasks]
    np.testing.assert_array_equal(data.tasks[data.split["test"], 1:], goals)
    assert sorted(data.split["train"] + data.split["val"]) == list(range(50))

    actions = np.random.default_rng(0).uniform(-1, 1, (10, 4)).astype(np.float32)
    data.family.reset(data.tasks[-1:].float(), Stream(0))
    expected = their_episode(theirs.test_classes["reach-v3"], theirs.test_tasks[-1], actions)
    for action, (observation, reward) in zip(actions, expected, strict=True):
        step = data.family.step(torch.tensor(action)[None])
        np.testing.assert_allclose(step["next_observation"][0], observation, atol=1e-5)
        assert float(step["reward"]) == pytest.approx(reward, abs=1e-4)
        assert not step["next_observation"][0, -3:].any()


def test_ml10_holds_out_whole_classes_and_an_instance_changes_class():
    family = MetaWorld("ML10")
    tasks = family.task_list()
    test = family.standard_split(None, len(tasks))["test"]
    classes = [name.split()[0] for name in family.task_names(tasks)]
    held_out = {f"{name}-v3" for name in ("drawer-open", "door-close", "shelf-place", "sweep-into", "lever-pull")}
    assert sorted(classes[index] for index in test) == sorted([*held_out] * 40)
    assert (len(set(classes[: test[0]]) - held_out), test[0]) == (10, 500)

    twin, action = family.twin(), torch.ones(1, 4)
    for task in (tasks[:1], tasks[-2:-1], tasks[-1:]):
        family.reset(task, Stream(0))
        family.step(action)
    assert twin.restore(tasks[-1:], family.state)
    assert (twin.step(action) == family.step(action)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", range(50))
def test_no_class_carries_anything_over_from_another_task(kind):
    first, second = suite._tasks(list(suite._classes())[kind], 0)[0][:2]

    def episodes(*tasks):
        env = suite.Sawyer(kind)
        for task in tasks:
            env.set_task(task)
            steps = [env.reset()[0], *(np.r_[env.step(np.float32([1, 1, -1, 1]))[:2]] for _ in range(20))]
        return np.concatenate(steps)

    np.testing.assert_array_equal(episodes(first, second), episodes(second))


@pytest.mark.usefixtures("rough_units")
def test_a_run_is_tested_by_the_written_protocol():
    flags = "--data.family.horizon 4 --data.environments 8 --data.test_tasks [98,99] --data.val_tasks 1"
    main(["fit", "--config", "rl2/metaworld-ml1", "--trainer.max_steps=1", "--plots.interval=null", *flags.split()])
    main(["test", "--ckpt_path", "runs/0/checkpoints/best.ckpt"])
    report = json.loads(Path("runs/0/test.json").read_text())
    scored = [report["metrics"][f"online/test/episode_{k}"] for k in (11, 12, 13)]
    assert report["metrics"]["online/test/return"] == pytest.approx(np.mean(scored))
    assert report["metrics"]["online/test/success"] == 0, "no goal is within four steps"
    assert [task["name"] for task in report["tasks"]] == ["reach-v3 98", "reach-v3 99"]


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="not one of the benchmark's"):
        MetaWorld("reach-v3").as_tasks([[0.0] * 7])
    with pytest.raises(InputError, match="reach-v3"):
        MetaWorld("reach")
    with pytest.raises(InputError, match=r"needs MuJoCo 4\.2"):
        CheetahVel()
