from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl import InputError
from lit_metarl.core.random import Stream
from lit_metarl.data import OnPolicyDataModule
from lit_metarl.data.buffers.trials import TrialBuffer
from lit_metarl.envs import SparsePointRobot
from lit_metarl.learners.policy_gradient import at_steps
from lit_metarl.methods import TaskOracle
from tests.on_policy import ON_POLICY, Ledge, built, small_grid, small_ldm, small_rl2, small_rollouts, small_varibad
from tests.support import fit, load


def collect(method, data, count):
    built(method, data)
    batches = [data.collect(method) for _ in range(count)]
    return batches, torch.cat([batch.rollout.exclude("trial") for batch in batches], dim=1)


@settings(max_examples=12)
@given(seed=st.integers(0, 999), steps=st.integers(1, 20), episodes=st.integers(1, 3))
@torch.no_grad()
def test_trials_follow_each_other_wherever_rollouts_end(seed, steps, episodes):
    data, method = small_rollouts(rollout_steps=steps, episodes=episodes, warm_up_steps=0), small_rl2()
    method.seed = seed
    batches, whole = collect(method, data, 3)
    for batch in batches:
        # Acting, re-encoding and cutting agree: a latent is that of its own trial so far, and of nothing else.
        torch.testing.assert_close(
            at_steps(method.encoder(method.scale.rows(batch.trials)), batch.rollout), batch.rollout["latent"]
        )
        assert torch.equal(at_steps(batch.trials["observation"], batch.rollout), batch.rollout["observation"])
    for row in whole:
        position = step = episode = 0
        for index, transition in enumerate(row):
            assert [int(transition[key]) for key in ("position", "step", "episode")] == [position, step, episode]
            assert bool(transition["truncated"]) == (step == 3)
            if index:
                assert torch.equal(transition["observation"], row["next_observation"][index - 1]) == (step > 0)
            ended = bool(transition["terminated"] or transition["truncated"])
            position, step, episode = position + 1, 0 if ended else step + 1, episode + ended
            assert bool(transition["trial_over"]) == (episode == episodes)
            if episode == episodes:
                position = episode = 0


@torch.no_grad()
def test_unfinished_trials_are_encoded_again_by_the_updated_encoder():
    data, method = small_rollouts(warm_up_steps=0, rollout_steps=3), small_rl2()
    (first,), _ = collect(method, data, 1)
    method.encoder.sequence.embedding.weight.mul_(-2)
    second = data.collect(method)
    begun = second.rollout["position"][:, 0] > 0
    assert not torch.isclose(first.following["latent"], second.rollout["latent"][:, 0])[begun].all(dim=1).any()
    torch.testing.assert_close(
        at_steps(method.encoder(method.scale.rows(second.trials)), second.rollout), second.rollout["latent"]
    )


def test_a_task_lasts_for_its_trial_and_is_a_training_task():
    data = small_rollouts(warm_up_steps=0)
    _, steps = collect(TaskOracle(), data, 12)
    told = steps["latent"]
    torch.testing.assert_close(steps["reward"], -(steps["next_observation"] - told).norm(dim=-1))
    changed = (told[:, 1:] != told[:, :-1]).any(dim=-1)
    assert changed.any()
    assert not (changed & ~steps["trial_over"][:, :-1]).any()
    assert {*map(tuple, told.flatten(0, 1).tolist())} == {*map(tuple, data.tasks[data.split["train"]].float().tolist())}


@pytest.mark.parametrize("make", [small_varibad, *(ON_POLICY[name] for name in ("rl2", "ldm", "task-blind"))])
def test_nothing_that_a_method_is_given_names_the_task(make):
    data, method, keys = small_rollouts(SparsePointRobot(4)), make(), set()
    observe = method.observe
    method.observe = lambda belief, transition: keys.update(transition.keys()) or observe(belief, transition)
    batches, steps = collect(method, data, 2)
    for part in vars(batches[-1]).values():
        keys.update(() if part is None else part.keys())
    assert "reward" in keys
    assert not keys & {"task", "task_parameters", "likelihood", "family", "sparse_reward"}
    assert not steps["reward"][~steps.get("imagined", ~steps["mask"])].any(), "the dense reward tells the goal"


def test_the_buffer_gets_every_finished_trial_once():
    data = small_rollouts(warm_up_steps=0, buffer_trials=500, rollout_steps=9)
    _, steps = collect(small_varibad(), data, 4)
    expected = []
    for row in steps:
        ends = (row["trial_over"].nonzero().flatten() + 1).tolist()
        expected += [trial.tolist() for trial in row["reward"].tensor_split(ends)[:-1]]
    stored = data.state_dict()["buffer"]["trials"]
    found = [reward[mask].tolist() for reward, mask in zip(stored["reward"], stored["mask"], strict=True)]
    assert sorted(found) == sorted(expected)


def test_warm_up_comes_before_the_first_batch_only():
    data = small_rollouts(warm_up_steps=170)
    collect(small_varibad(), data, 2)
    assert data.env_steps == 200 + 40


@given(sizes=st.lists(st.integers(0, 9), min_size=1, max_size=6), capacity=st.integers(1, 7), then=st.integers(1, 7))
def test_the_buffer_keeps_the_latest_trials_also_across_a_checkpoint(sizes, capacity, then):
    def trials(names):
        return TensorDict({"name": names[:, None], "mask": names[:, None] >= 0}, [len(names), 1])

    def content(buffer):
        return sorted(buffer.sample(1, len(buffer), Stream(0))["name"].flatten().tolist())

    buffer, restored, names = TrialBuffer(capacity), TrialBuffer(then), torch.arange(sum(sizes))
    for part in names.split(sizes):
        buffer.add(trials(part))
    assert content(buffer) == names.tolist()[-capacity:]
    restored.load_state_dict(buffer.state_dict(), lambda stored: stored)
    restored.add(trials(torch.tensor([100])))
    assert content(restored) == [*names.tolist()[-capacity:], 100][-then:]


def test_only_the_last_checkpoint_holds_the_buffer_and_the_others_refill_it():
    fit(None, model=small_varibad())
    assert len(load("run")["OnPolicyDataModule"]["buffer"]["trials"]["mask"]) == 20
    for name in ("best", "step-10"):
        assert "buffer" not in load("run", name)["OnPolicyDataModule"]
    with pytest.warns(UserWarning, match="fills anew"):
        fit(None, "branch", model=small_varibad(), ckpt_path="run/checkpoints/step-10.ckpt")
    assert load("branch")["global_step"] == 12


@pytest.mark.parametrize("change", [{"environments": 4}, {"episodes": 3}, {"family": Ledge(5), "task_count": 11}])
def test_a_run_resumes_only_with_its_own_environments(change):
    fit(None, model=small_varibad(), steps=2)
    with pytest.raises(InputError, match="family, episodes or number of environments"):
        fit(None, model=small_varibad(), data=small_rollouts(**change), ckpt_path=Path("run/checkpoints/last.ckpt"))


def test_a_run_goes_on_in_another_precision_but_not_with_other_mixtures():
    fit(None, model=small_ldm(), steps=2)
    for steps, precision in ((3, "64-true"), (4, "32-true")):
        fit(None, model=small_ldm(), steps=steps, precision=precision, ckpt_path="run/checkpoints/last.ckpt")
    assert load("run")["OnPolicyDataModule"]["buffer"]["trials"]["reward"].dtype == torch.float32
    with pytest.raises(InputError, match="Keep its mixture_size"):
        fit(None, model=small_ldm(mixture_size=2), ckpt_path="run/checkpoints/last.ckpt")


def test_splits():
    def sizes(family, **settings):
        return [len(tasks) for tasks in OnPolicyDataModule(family, **settings).split.values()]

    assert sizes("sparse-semicircle") == [140, 20, 40]
    assert sizes("semicircle", train_tasks=[50], test_tasks="train") == [1, 0, 1]
    assert sizes("grid-7x7", val_tasks=4) == [14, 4, 27]
    assert sizes("grid-7x7", test_tasks="train") == [45, 0, 45]
    assert sizes("grid-5x5", test_tasks=0.2) == [17, 0, 4]
    expert = OnPolicyDataModule("grid-7x7", train_tasks=[5], test_tasks="train")
    assert expert.split == {"train": [5], "val": [], "test": [5]}
    with pytest.raises(InputError, match="grid-5x5 has 21 tasks"):
        OnPolicyDataModule("grid-5x5", task_count=10)


def test_a_buffer_takes_memory_only_as_it_fills():
    data = small_rollouts(buffer_trials=10**12)
    collect(small_varibad(), data, 2)
    assert 3 <= len(data.state_dict()["buffer"]["trials"]["mask"]) < 100


def test_the_time_limit_holds_for_a_family_that_forgets_it():
    class Endless(Ledge):
        def step(self, action):
            return super().step(action).set("truncated", torch.zeros(len(action), dtype=torch.bool))

    found, expected = (
        small_rollouts(family, task_count=11).collect(built(method, small_rollouts())).rollout
        for method in [small_varibad()]
        for family in (Endless(), Ledge())
    )
    assert (found == expected).all()
    assert found["truncated"].any()


def test_a_grids_rings_are_its_split_and_leaving_them_warns():
    data = small_rollouts(small_grid(train_rings=[1], val_rings=[3], test_rings=[2]))
    rings = {name: data.tasks[tasks].amax(dim=1).tolist() for name, tasks in data.split.items()}
    assert rings == {"train": [1] * 3, "val": [3] * 7, "test": [2] * 5}
    with pytest.warns(UserWarning, match="tasks that its list holds out will be trained on"):
        small_rollouts(small_grid(), test_tasks=1)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6), st.integers(1, 9))
def test_a_buffer_may_keep_its_first_trials_also_across_checkpoints(sizes, capacity):
    buffer = TrialBuffer(capacity, replaces=False)
    for numbers in torch.arange(sum(sizes))[:, None].split(sizes):
        buffer.add(TensorDict({"reward": numbers, "mask": numbers >= 0}, numbers.shape))
        state, buffer = buffer.state_dict(), TrialBuffer(capacity, replaces=False)
        buffer.load_state_dict(state, lambda trials: trials)
    assert state["trials"]["reward"].flatten().tolist() == list(range(min(sum(sizes), capacity)))
    assert not small_rollouts(buffer_keeps="first")._buffer._replaces
