"""MBPO's model, its fit and its rollouts, and the rules that end those."""

import os
import signal
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, Evaluation, resume_point
from lit_metarl.core.agent import Spec
from lit_metarl.core.process.signals import Stopped
from lit_metarl.core.random import Stream
from lit_metarl.data import OffPolicyDataModule
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.model_based import scheduled_length
from lit_metarl.envs import GymnasiumFamily, PointRobot, Semicircle
from lit_metarl.envs.registry import make_family
from lit_metarl.learners import DynamicsModel, SoftActorCritic
from lit_metarl.methods import MBPO
from tests.envs.test_adapters import walk
from tests.envs.test_mujoco import episode
from tests.families import NAMED
from tests.off_policy import ONE_TASK, small_mbpo, small_models, small_pearl, small_sac, small_smac
from tests.on_policy import built
from tests.support import assert_same_run, fit, load, metric_rows


def model(seed=0, **settings):
    torch.manual_seed(seed)
    dynamics = DynamicsModel(**{"members": 3, "elites": 2, "hidden_sizes": [4, 5, 6, 7]} | settings)
    dynamics.build(Spec(2, 1))
    return dynamics


def linear_rows(count):
    observation, action = 5 + torch.randn(count, 2), torch.randn(count, 1)
    following = observation + action * torch.tensor([1.0, -2.0]) + 0.1 * torch.randn(count, 2)
    columns = {"observation": observation, "action": action, "reward": observation[:, 0] - 5}
    return TensorDict(columns | {"next_observation": following}, [count])


@given(seed=st.integers(0, 999))
def test_the_loss_in_numpy(seed):
    dynamics = model(seed, weight_decay=0.1).double()
    for tensor in (dynamics.shift, dynamics.divisor, dynamics.highest, *dynamics.biases):
        tensor.data += torch.rand_like(tensor)
    inputs, targets = torch.randn(2, 3, 9, 3).double()
    highest, lowest = dynamics.highest.numpy(), dynamics.lowest.numpy()
    expected = 0.01 * (highest - lowest).sum()
    for member in range(3):
        hidden = ((inputs[member] - dynamics.shift) / dynamics.divisor).numpy()
        for layer, decay in enumerate([0.025, 0.05, 0.075, 0.075, 0.1]):
            weight = dynamics.weights[layer][member].numpy()
            hidden = (hidden / (1 + np.exp(-hidden)) if layer else hidden) @ weight + dynamics.biases[layer][
                member
            ].numpy()
            expected += decay * (weight**2).sum() / 2
        bounded = lowest + np.logaddexp(0, highest - np.logaddexp(0, highest - hidden[:, 3:]) - lowest)
        expected += ((hidden[:, :3] - targets[member].numpy()) ** 2 / np.exp(bounded) + bounded).mean()
    assert float(dynamics.loss(inputs, targets, 9)) == pytest.approx(expected)


@given(seed=st.integers(0, 999))
def test_with_beta_1_the_means_learn_as_from_a_squared_error(seed):
    dynamics = model(seed, weight_decay=0, beta=1).double().requires_grad_()
    dynamics.biases[-1].data += torch.randn_like(dynamics.biases[-1])
    inputs, targets = torch.randn(2, 3, 9, 3).double()
    squared = (dynamics(inputs)[0] - targets).square().mean(dim=(1, 2)).sum()
    ours, plain = (
        torch.autograd.grad(loss, dynamics.weights[-1])[0] for loss in (dynamics.loss(inputs, targets, 9), squared)
    )
    torch.testing.assert_close(ours[..., :3], plain[..., :3])


@given(count=st.integers(1, 99), more=st.integers(0, 99))
def test_no_held_out_row_was_ever_trained_on(count, more):
    dynamics = model(holdout_rows=6)
    before, after = dynamics.held_out(count), dynamics.held_out(count + more)
    assert not (after[:count] & ~before).any()
    assert before.sum() == min(-(-count // 5), 6)


def test_a_fit_learns_the_mean_and_the_noise_and_stops_by_itself():
    dynamics = model(hidden_sizes=[32], learning_rate=0.02, batch_size=64, patience=4, standardise_targets=False)
    rows = linear_rows(1000)
    metrics = dynamics.fit(rows, Stream(0), lambda: None)
    held = rows[dynamics.held_out(1000)]
    inputs = torch.cat([held["observation"], held["action"]], dim=-1)
    targets = torch.cat([held["reward"][:, None], held["next_observation"] - inputs[:, :2]], dim=-1)
    errors = dynamics.errors(inputs, targets).mean(dim=1)
    assert dynamics.elite_members.tolist() == errors.argsort()[:2].tolist()
    assert metrics["model/error"] == pytest.approx(float(errors.sort().values[:2].mean()), rel=1e-4)
    assert metrics["model/error"] < 0.012
    reward, following = dynamics.predict(torch.full([999, 2], 5.5), torch.ones(999, 1), Stream(0))
    assert [*following.mean(dim=0), reward.mean()] == pytest.approx([6.5, 3.5, 0.5], abs=0.06)
    assert following.std(dim=0).tolist() == pytest.approx([0.1, 0.1], abs=0.04)


@pytest.mark.parametrize(("settings", "passes"), [({"patience": 3}, 3), ({"patience": 9, "most_batches": 5}, 2)])
def test_a_fit_that_only_harms_stops_and_keeps_the_weights(settings, passes):
    dynamics = model(learning_rate=3, batch_size=10, **settings)
    before = deepcopy(dynamics.weights)
    assert dynamics.fit(linear_rows(50), Stream(0), lambda: None)["model/passes"] == passes
    assert all(map(torch.equal, before, dynamics.weights))


def test_each_row_is_predicted_by_an_elite_from_its_own_input():
    dynamics = model()
    dynamics.weights[-1].data.zero_()
    dynamics.biases[-1].data[:] = torch.tensor([[member] * 3 + [-99] * 3 for member in range(3)])[:, None]
    dynamics.elite_members = torch.tensor([2, 0])
    observation = 10 * torch.arange(101.0)[:, None].expand(-1, 2)
    reward, following = dynamics.predict(observation, torch.zeros(101, 1), Stream(0))
    assert sorted(reward.round().long().bincount().tolist()) == [0, 50, 51]
    assert 30 < (reward.round().diff() != 0).sum() < 70
    torch.testing.assert_close(following - observation, reward.round()[:, None].expand(-1, 2), atol=0.04, rtol=0)


def test_the_schedule():
    steps = [0, 20_000, 29_285, 29_286, 85_000, 150_000, 999_999]
    assert [scheduled_length([20_000, 150_000, 1, 15], each) for each in steps] == [1, 1, 1, 2, 8, 15, 15]


def test_the_measured_length_follows_the_schedule_and_the_buffer_keeps_its_rows():
    data = fit(None, model=small_mbpo(), data=small_models(PointRobot(4), retained_fits=2)).datamodule
    rows = metric_rows("run")[1:]
    assert [float(row["model/rollout_length"]) for row in rows] == [1, 1, 2, 2, 3, 3]
    assert [row["env_steps"] for row in rows] == ["24", "28", "32", "36", "40", "44"]
    assert data._imagined.sizes.tolist() == [9 * (1 + 2 + 3)]


def test_a_terminal_row_is_stored_and_ends_its_rollout_and_batches_have_their_real_share():
    data = small_models(model_starts=200, schedule=[0, 1, 5, 5], rows_per_task=10)
    batch = data.training_batch(built(small_mbpo(), data), 0)["transitions"]
    rows, real = data._imagined.everything(0), data._buffer.everything(0)
    assert torch.equal(rows["terminated"], rows["next_observation"][:, 0].abs() > 0.7)
    assert 1 < data.metrics()["model/rollout_length"] == len(rows) / 200 < 5
    assert torch.isin(rows["observation"][:200], real["observation"]).all()
    going_on = rows["next_observation"][~rows["terminated"]]
    assert torch.equal(rows["observation"][200:], going_on[: len(rows) - 200])
    assert torch.isin(batch["reward"], real["reward"]).sum(dim=1).tolist() == [2, 2]


def test_with_no_model_rows_it_is_sac():
    settings = {"task_count": 11, "rollout_steps": 2, "updates_per_rollout": 2, "warm_up_steps": 20, "rows_per_task": 8}
    fit(None, "mbpo", model=small_mbpo(), data=(data := small_models(real_share=1)))
    fit(None, "sac", model=small_sac(standardise=False), data=OffPolicyDataModule(data.family, **ONE_TASK, **settings))
    ours, plain = (load(run)["state_dict"] for run in ("mbpo", "sac"))
    torch.testing.assert_close({name: ours[name] for name in plain}, plain, rtol=0, atol=0)


def test_updates_per_step_have_a_cap():
    data = small_models(updates_per_rollout=20, max_updates_per_step=2)
    assert fit(None, model=small_mbpo(), data=data).datamodule.env_steps == 20 + 3 * 4


@pytest.mark.parametrize("name", NAMED)
def test_the_standard_tasks_rules_agree_with_gymnasium(name):
    family = GymnasiumFamily(**NAMED[name], horizon=60)
    steps = episode(family, family.task_list().expand(12, -1))
    steps = steps[steps["mask"]]
    assert torch.equal(family.ends(steps["next_observation"]), steps["terminated"])
    assert steps["terminated"].any() == (name != "cheetah")
    assert family.observation_size == {"ant": 27, "humanoid": 45}.get(name, family.observation_size)


def arrived(observation):
    return observation[:, 0] >= 1


def test_a_rule_of_ones_own_is_needed_and_checked():
    def train(run, **settings):
        fit(
            None,
            run,
            model=small_mbpo(),
            data=small_models(walk("single", has_success=True, **settings), task_count=None),
            steps=1,
        )

    with pytest.raises(InputError, match="Walk can terminate, but has no rule"):
        train("none")
    with pytest.raises(InputError, match="rule for termination disagrees"):
        train("wrong", termination="never")
    train("right", termination=f"{__name__}.arrived")
    assert load("right")["global_step"] == 1


def test_training_and_evaluation_log_their_episodes_and_the_environments_info():
    family = GymnasiumFamily("Hopper-v5", horizon=25)
    data = small_models(family, task_count=None, environments=1, warm_up_steps=150, buffer_rows=999)
    evaluation = Evaluation(interval=2, repeats=4, splits=["train"], greedy=False)
    fit(None, model=small_mbpo(), data=data, steps=2, evaluation=evaluation)
    row, real = {key: float(cell) for key, cell in metric_rows("run")[-1].items() if cell}, data._buffer.everything(0)
    ends = (real["next_observation"][:-1] != real["observation"][1:]).any(dim=1).nonzero()[:, 0] + 1
    episodes = real["reward"].tensor_split(ends)[:-1][-10:]
    for name, values in (("return", [float(each.sum()) for each in episodes]), ("length", list(map(len, episodes)))):
        found = [row[f"rollout/{name}{suffix}"] for suffix in ("", "_spread", "_min", "_max")]
        assert found == pytest.approx([np.mean(values), np.std(values), min(values), max(values)], rel=1e-4)
    assert row["online/train/return_min"] < row["online/train/return"] < row["online/train/return_max"]
    parts = sum(row[f"rollout/info_reward_{name}"] for name in ("forward", "ctrl", "survive"))
    assert parts == pytest.approx(row["rollout/return"] / row["rollout/length"], rel=1e-4)
    assert row["online/train/info_x_velocity"] == pytest.approx(row["online/train/info_reward_forward"])


@pytest.mark.parametrize("make", [small_mbpo, small_pearl, small_smac, small_sac])
def test_a_signal_is_answered_at_every_pause_of_long_work_and_the_run_resumes_exactly(dataset, make, monkeypatch):
    """Each start is stopped one pause later than the one before it, counted within the update."""
    pause, seen, stops = TaskDataModule.check_signals, [], set()

    def signalling(data):
        seen.append(data.trainer.global_step)
        if (place := (seen[-1], seen.count(seen[-1]))) not in stops and place[1] in (1, 2, 4):
            stops.add(place)
            os.kill(os.getpid(), signal.SIGTERM)
            pause(data)
            pytest.fail("it went on")

    def train(run):
        callbacks = {"evaluation": Evaluation(repeats=1, episodes=1), "checkpoints": Checkpoints(monitor="step")}
        fit(dataset, run, model=make(), steps=8, ckpt_path=resume_point(run), **callbacks)

    train("whole")
    monkeypatch.setattr(TaskDataModule, "check_signals", signalling)
    while True:
        seen.clear()
        try:
            train("broken")
            break
        except Stopped:
            assert load("broken")["global_step"] == seen[-1]
    assert stops
    assert_same_run("whole", "broken")


def test_a_resume_between_two_rollouts_brings_no_fit_forward():
    fit(None, "whole", model=small_mbpo(), steps=8)
    for steps in range(1, 9):
        fit(None, "broken", model=small_mbpo(), steps=steps, ckpt_path=resume_point("broken"))
    torch.testing.assert_close(load("whole")["state_dict"], load("broken")["state_dict"], rtol=0, atol=0)


def test_it_learns_from_a_few_dozen_steps():
    dynamics = DynamicsModel(members=2, elites=2, hidden_sizes=[32], learning_rate=0.02, patience=30, most_batches=200)
    learner = SoftActorCritic(hidden_sizes=[32], learning_rate=0.01, discount=0.5, target_rate=0.1, temperature=0.01)
    settings = {"warm_up_steps": 60, "updates_per_rollout": 50, "real_share": 0, "buffer_rows": 99, "model_starts": 999}
    data = small_models(Semicircle(5), **settings, rows_per_task=64, schedule=[0, 1, 3, 3])
    callbacks = {"evaluation": Evaluation(interval=150, repeats=1), "checkpoints": Checkpoints(interval=None)}
    fit(None, model=MBPO(dynamics=dynamics, learner=learner), data=data, steps=150, **callbacks)
    # Standing still gets -5, and the oracle -3.5. No real row has reached the learner.
    assert float(metric_rows("run")[-1]["online/train/return"]) > -3.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(
            ({"schedule": bad}, "schedule is")
            for bad in ([1, 2, 3], [5, 5, 1, 2], [0, 5, 0, 2], [0, 5, 3, 2], [0, 5, 1.5, 2])
        ),
        ({"train_tasks": [0, 1]}, "MBPO learns one task"),
        ({"family": make_family("hopper-params")}, "hopper-params can terminate"),
        ({"real_share": 2}, "real_share is 2"),
    ],
    ids=range(8),
)
def test_settings_that_cannot_work(settings, message):
    with pytest.raises(InputError, match=message):
        small_models(**settings)


def test_a_narrow_entry_is_learned_as_well_as_a_wide_one_and_each_entrys_error_is_given():
    torch.manual_seed(0)
    rows, units = linear_rows(600), torch.tensor([1e-3, 1e3])
    for key in ("observation", "next_observation"):
        rows[key] = rows[key] * units
    rows["reward"] = torch.full([600], 7.0)
    dynamics = model(hidden_sizes=[32], learning_rate=0.02, batch_size=64, patience=4)
    metrics = dynamics.fit(rows, Stream(0), lambda: None)
    # The noise is 0.1, where the action moves the entries by 1 and by 2.
    shares = [metrics[f"model/unexplained/{name}"] for name in ("reward", "observation_0", "observation_1")]
    assert shares == pytest.approx([0, 0.01, 0.0025], rel=0.5)
    reward, following = dynamics.predict(5 * units.expand(999, -1), torch.ones(999, 1), Stream(0))
    assert (following.mean(dim=0) / units).tolist() == pytest.approx([6, 3], abs=0.06)
    assert reward.unique().tolist() == [7]


def test_the_optimiser_goes_on_from_one_fit_to_the_next():
    """With one row, every batch is the same, so two passes apart must equal a plain Adam's two steps."""
    dynamics, (inputs, targets) = model(most_batches=1, learning_rate=0.1).requires_grad_(), torch.randn(2, 1, 3)
    plain = deepcopy(dynamics)
    optimiser = torch.optim.Adam(plain.parameters(), 0.1)
    for _ in range(2):
        stored, dynamics = dynamics.state_dict(), model(most_batches=1, learning_rate=0.1).requires_grad_()
        dynamics.load_state_dict(stored)
        list(dynamics._passes(inputs, targets, Stream(0), lambda: None))
        optimiser.zero_grad()
        plain.loss(inputs.expand(3, -1, -1), targets.expand(3, -1, -1), 1).backward()
        optimiser.step()
    torch.testing.assert_close(list(dynamics.parameters()), list(plain.parameters()))
    dynamics.requires_grad_(False).fit(linear_rows(50), Stream(0), lambda: None)
    assert dynamics.adam_steps == 3


def cautious(observation, random):
    return 0.5 + 0.01 * random


def reckless(observation, random):
    return 3 * random.sign()


def test_a_first_policy_of_ones_own_takes_the_steps_before_the_first_update():
    data = small_models(first_policy=f"{__name__}.cautious", buffer_rows=99)
    data.training_batch(built(small_mbpo(), data), 0)
    actions = data._buffer.everything(0)["action"]
    assert (actions[:20] - 0.5).abs().max() <= 0.01 < (actions[20:] - 0.5).abs().max()
    assert len(actions[:20].unique(dim=0)) == 20
    data = small_models(first_policy=f"{__name__}.reckless")
    with pytest.raises(InputError, match="numbers from -1 to 1"):
        data.training_batch(built(small_mbpo(), data), 0)
    for path, message in [("nowhere.act", "cannot be imported"), ("os", "is no function")]:
        with pytest.raises(InputError, match=message):
            small_models(first_policy=path)
