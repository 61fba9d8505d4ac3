"""Logs that we did not write: their tasks, their units, and whether the simulator agrees with them."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console
from tensordict import TensorDict

from lit_metarl import InputError, Spec
from lit_metarl.core.random import Stream
from lit_metarl.data.datasets.checks.dynamics import replay_logs
from lit_metarl.envs import AntGoal, CheetahDir, CheetahVel, GymnasiumFamily, HopperParams
from lit_metarl.methods import FOCAL
from lit_metarl.nn.normalisers import DatasetScale
from lit_metarl.workflows import inspect
from tests.envs.test_mujoco import KINDS, episode
from tests.families import FAMILIES
from tests.support import fit, small_data, small_focal

SPLIT = {"train_tasks": [0, 1, 2], "val_tasks": [3], "test_tasks": [4]}


def write(root, family, tasks, change=lambda rows, task: rows):
    """Flat files of a random policy, without a manifest."""
    steps = episode(family, tasks)
    rows = torch.cat(
        [steps[key].reshape(*steps.shape, -1) for key in ("observation", "action", "reward", "next_observation")], -1
    )
    for task, own in enumerate(rows):
        Path(root, f"goal_idx{task}").mkdir(parents=True)
        np.save(Path(root, f"goal_idx{task}/trj_evalsample0_step1.npy"), change(own[steps["mask"][task]].numpy(), task))
    return root


def write_points(root, change=lambda rows, task: rows):
    family = FAMILIES["point-robot"]()
    return write(root, family, family.task_list(count=5), change)


def opened(root, **settings):
    data = small_data(root, **settings)
    data.setup("fit")
    return data


def printed(report):
    console = Console(width=500, record=True)
    console.print(report)
    return console.export_text()


def test_the_units_of_the_logs_change_nothing_that_is_learned():
    def in_other_units(rows, task):
        return rows * [1024, 0.5, 8, 2, 1000, 1024, 0.5] + [5000, 0, 8, -3, 0, 5000, 0]

    settings = SPLIT
    for run, data in (
        ("plain", small_data(write_points("a"), **settings)),
        ("other", small_data(write_points("b", in_other_units), action_bounds=[[0, -5], [16, -1]], **settings)),
    ):
        fit(None, run, model=small_focal("none"), data=data, steps=4)
    plain, other = (FOCAL.load_from_checkpoint(f"{run}/checkpoints/last.ckpt") for run in ("plain", "other"))
    torch.testing.assert_close(list(plain.parameters()), list(other.parameters()), atol=2e-4, rtol=0)
    live = torch.tensor([[0.3, -0.2]])
    actions = [
        agent.act(agent.prior(1), observation, greedy=True, stream=Stream(0))["action"]
        for agent, observation in ((plain, live), (other, live * torch.tensor([1024, 0.5]) + torch.tensor([5000, 0])))
    ]
    torch.testing.assert_close(*actions, atol=1e-4, rtol=0)


def test_only_training_tasks_give_the_moments_and_a_constant_stays_finite():
    root = write_points(
        "logs", lambda rows, task: rows * [100**task, 0, 1, 1, 1, 100**task, 0] + [0, 0.1, 0, 0, 0, 0, 0.1]
    )
    spec = opened(root, standardise=["observations", "rewards"], **SPLIT).spec
    rows = np.concatenate([np.load(f"logs/goal_idx{task}/trj_evalsample0_step1.npy") for task in range(3)])
    assert spec.observation_shift == pytest.approx((rows[:, 0].mean(), 0.1), rel=1e-5)
    assert spec.observation_scale == pytest.approx((rows[:, 0].std(), 1), rel=1e-5)
    assert spec.reward_scale == pytest.approx(rows[:, 4].std(), rel=1e-5)


def test_one_action_outside_its_bounds_is_found():
    def spoil(rows, task):
        rows[7, 2] = 2.5 if task == 3 else 2
        return rows

    root = write_points("logs", spoil)
    with pytest.raises(InputError, match=r"goal_idx3: actions lie outside action_bounds \[-1, 2\]"):
        opened(root, action_bounds=[-1, 2])
    (problem,) = inspect(root, action_bounds=[-1, 2]).problems
    assert problem.startswith("logs/goal_idx3/trj_evalsample0_step1.npy: actions lie outside action_bounds [-1, 2]")
    assert inspect(root, action_bounds=[-1, [2.5, 1]]).problems == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_bounds": [1, -1]}, "with low below high"),
        ({"action_bounds": [[0, 0, 0], 1]}, "a list of 2"),
        ({"action_bounds": [1]}, r"Give \[low, high\]"),
        ({"standardise": ["observation"]}, "Did you mean 'observations'"),
        ({"task_parameters": [1, 2, 3, 4, 5]}, "belong to a family"),
        ({"family": "point-robot", "task_parameters": [1, 2, 3, 4, 5]}, "task 0 is .* Give 2 finite"),
        ({"family": "point-robot", "task_parameters": [[0, task] for task in range(5)]}, "do not fit"),
        (
            {"family": "point-robot", "task_parameters": [[0, task] for task in range(6)]},
            "missing task folder goal_idx5",
        ),
        ({"family": "point-robot", "task_parameters": [[0, task] for task in range(4)]}, "4 tasks for 5 folders"),
        ({"test_tasks": "train", "test_steps": "last"}, "no files of their own"),
    ],
    ids=range(10),
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        opened(write_points("logs"), **settings)


def test_the_units_of_actions_are_never_guessed(dataset):
    family = GymnasiumFamily("Pendulum-v1", task_bounds=[{"g": 5}, {"g": 15}], horizon=3)
    root, settings = write("logs", family, family.task_list(count=5)), {"task_list": "own", "task_count": 5}
    with pytest.raises(InputError, match=r"Set action_bounds to \[\[-2.0\], \[2.0\]\]"):
        opened(root, family=family, **settings)
    assert "units of its actions are unknown" in inspect(root, family=family, **settings).problems[0]
    assert opened(root, family=family, action_bounds=[-1, 1], **settings).spec.action_size == 1
    with pytest.raises(InputError, match="Leave action_bounds out"):
        opened(dataset, action_bounds=[-2, 2])


def test_other_units_are_another_run():
    fit(None, data=small_data(write_points("logs")), steps=1)
    with pytest.raises(InputError, match="does not fit the data"):
        fit(None, data=small_data("logs", action_bounds=[-2, 2]), ckpt_path="run/checkpoints/last.ckpt")


def test_published_splits():
    family = CheetahVel(horizon=2)
    root = write("speeds", family, family.task_list("ldm", 15))
    assert opened(root, family=family, task_list="ldm", task_count=15, test_tasks="standard").split["test"] == [
        *range(10, 15)
    ]
    with pytest.warns(UserWarning, match="holds out will be trained on"):
        opened(root, family=family, task_list="ldm", task_count=15)
    root = write("directions", family := CheetahDir(horizon=2), family.task_list())
    split = opened(root, family=family, task_list="focal", task_count=2, val_tasks=0, test_tasks="train").split
    assert split == {"train": [0, 1], "val": [], "test": [0, 1]}


@pytest.mark.parametrize("family", [*(kind(20) for kind in KINDS), AntGoal(20, False)], ids=lambda family: family.name)
def test_a_familys_own_steps_replay(family):
    tasks = family.task_list(count=7)[:2].float()
    steps = episode(family, tasks)
    agreement = replay_logs(family, tasks, [0, 1], steps[:, : int(steps["mask"].sum(dim=1).min())])
    assert agreement.holds
    assert all(error.size < 0.02 * error.usual for error in (agreement.motion, agreement.reward)), agreement
    swapped = replay_logs(family, tasks, [1, 0], steps[:, :5])
    assert (swapped.holds, swapped.blames_tasks) == (False, not family.name.endswith("params"))


def test_fit_stops_and_inspect_reports_when_logs_and_simulator_disagree():
    family, speeds = CheetahVel(horizon=10), [0.5, 1, 1.5, 2, 2.5]
    root = write("logs", family, family.as_tasks(speeds))
    with warnings.catch_warnings(action="error"):
        assert opened(root, family="cheetah-vel", task_parameters=speeds).tasks[:, 0].tolist() == speeds
    assert "The logs fit" in printed(inspect(root, family="cheetah-vel", task_parameters=speeds))
    with pytest.raises(InputError, match="logs: Logs and simulator disagree in their rewards, so check the tasks"):
        opened(root, family="cheetah-vel", task_list="csro", task_count=5)
    (problem,) = inspect(root, family="cheetah-vel", task_parameters=[0.5, 1, 3, 2, 2.5]).problems
    assert "Most steps are off in goal_idx2." in problem

    shutil.rmtree(root)
    tasks = (family := HopperParams(horizon=10)).task_list("csro", 5)
    settings = {"family": "hopper-params", "task_list": "gentle", "task_count": 5}
    with pytest.raises(InputError, match="disagree in their physics"):
        opened(write(root, family, tasks), episode_limit=10, **settings)
    assert opened(root, episode_limit=10, allow_mismatch=True, **settings).family.name == "hopper-params"
    assert "in the next observation" in (text := printed(inspect(root, **settings)))
    assert "The logs fit" not in text


def test_taking_the_mean_off_rewards_moves_every_value_alike():
    """With γ = 0.5, going on for ever at 7 a step is worth 14, and ending at once with 9 is worth 9."""
    scale = DatasetScale(Spec(1, 1, reward_scale=2.0, reward_shift=5.0), discount=0.5)
    rows = {
        "observation": torch.zeros(2, 1),
        "reward": torch.tensor([7.0, 9]),
        "terminated": torch.tensor([False, True]),
    }
    going_on, ending = scale.batch(TensorDict({"transitions": TensorDict(rows, [2])}, [2]))["transitions", "reward"]
    assert (going_on / (1 - 0.5), ending) == ((14 - 10) / 2, (9 - 10) / 2)
