"""GAE, PPO and A2C against their definitions, written out step by step."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl.core.random import Stream
from lit_metarl.learners import A2C, PPO
from lit_metarl.learners.advantages import advantages
from lit_metarl.learners.policy_gradient import centred_rewards
from tests.on_policy import built, small_ldm, small_policy, small_rollouts, small_varibad


@pytest.mark.parametrize("time_limit", ["bootstrap", "terminal", "mask"])
@given(seed=st.integers(0, 9999), length=st.integers(1, 12), discount=st.floats(0, 1), gae_lambda=st.floats(0, 1))
def test_advantages_are_the_weighted_sums_of_td_errors(time_limit, seed, length, discount, gae_lambda):
    generator = np.random.default_rng(seed)
    reward, value, next_value = generator.normal(size=(3, length))
    terminated, truncated, last_episode = generator.random((3, length)) < [[0.2], [0.3], [0.5]]
    over = (terminated | truncated) & last_episode

    expected = np.zeros(length)
    for start in range(length):
        for step in range(start, length):
            if time_limit == "mask" and truncated[step] and not terminated[step]:
                break
            goes_on = not over[step] or (time_limit == "bootstrap" and not terminated[step])
            error = reward[step] + (discount * next_value[step] if goes_on else 0) - value[step]
            expected[start] += (discount * gae_lambda) ** (step - start) * error
            if over[step]:
                break

    steps = TensorDict({"reward": reward, "terminated": terminated, "truncated": truncated, "trial_over": over})
    settings = {"discount": discount, "gae_lambda": gae_lambda, "time_limit": time_limit}
    found = advantages(steps, torch.from_numpy(value), torch.from_numpy(next_value), **settings)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@torch.no_grad()
def test_one_step_targets_bootstrap_from_what_the_agent_meets_next():
    """Across episodes and rollouts that is the next start, and at a trial's time limit its last observation."""
    data = small_rollouts(warm_up_steps=0)
    method = built(small_varibad(learner=PPO(gae_lambda=0, discount=0.5, scale_rewards=False)), data)
    batches = [data.collect(method) for _ in range(5)]
    steps = torch.cat([batch.rollout for batch in batches], dim=1)
    found = torch.cat([method.learner.targets(method.policy, batch)["target"] for batch in batches], dim=1)

    def value(observation, latent):
        return float(method.policy.value(method.policy.features(observation, latent), None))

    cases = set()
    for environment, index in np.ndindex(len(steps), steps.shape[1] - 1):
        step, then = steps[environment, index], steps[environment, index + 1]
        if not step["trial_over"]:
            rest = value(then["observation"], then["latent"])
        else:
            rest = 0 if step["terminated"] else value(step["next_observation"], step["next_latent"])
        assert float(found[environment, index]) == pytest.approx(float(step["reward"]) + 0.5 * rest, abs=1e-5)
        cases.add((bool(step["trial_over"]), bool(step["terminated"]), bool(step["truncated"])))
    assert cases >= {(True, True, False), (True, False, True), (False, True, False), (False, False, True)}


def test_rewards_are_scaled_by_the_spread_of_real_discounted_returns():
    data = small_rollouts(warm_up_steps=0)
    method = built(small_ldm(learner=A2C(discount=0.9, gae_lambda=0, time_limit="terminal")), data)
    while data.collect(method).following["step"].any() and data.env_steps < 80:
        pass
    returns, running = [], None
    for _ in range(4):
        batch = data.collect(method)
        if running is None:  # The trials that are under way.
            rewards, seen = batch.trials["reward"][:, 0].numpy(), batch.rollout["position"][:, 0].tolist()
            running = np.array([np.polyval(row[:count], 0.9) for row, count in zip(rewards, seen, strict=True)])
        targets = method.learner.targets(method.policy, batch)
        for step in batch.rollout.unbind(1):
            running = 0.9 * running + step["reward"].numpy()
            returns.extend(running[~step["imagined"].numpy()])
            running = running * ~step["trial_over"].numpy()
    assert float(method.learner.returns.variance) == pytest.approx(np.var(returns), rel=1e-4)
    last = batch.rollout["trial_over"]
    assert last.any()
    torch.testing.assert_close(targets["target"][last], batch.rollout["reward"][last] / float(np.std(returns)))


@pytest.mark.parametrize(("clip_value", "value_loss"), [(False, (0.125 + 0 + 2.5) / 6), (True, (0.32 + 1.3 + 2.5) / 6)])
def test_ppo_losses_by_hand(clip_value, value_loss):
    columns = {"log_prob": [0.0, 0, 0], "advantage": [1.0, -1, -2], "value": [0.0, 0, 0], "target": [1.0, 2, 3]}
    steps = TensorDict({name: torch.tensor(column) for name, column in columns.items()}, [3])
    ratio, value = torch.tensor([1.5, 1.5, 0.5]), torch.tensor([0.5, 2, 0])
    losses = PPO(clip=0.2, clip_value=clip_value).losses(steps, ratio.log(), value)
    assert float(losses["loss/policy"]) == pytest.approx(-(1.2 - 1.5 - 1.6) / 3)
    assert float(losses["loss/value"]) == pytest.approx(value_loss)


def test_a2c_takes_one_step_on_the_weighted_sum_of_its_losses():
    data = small_rollouts()
    learner = A2C(entropy_weight=0.3, value_weight=0.7, decay_updates=4)
    method = built(small_varibad(learner=learner, policy=small_policy(standardise=[])), data)
    batch, policy, losses = data.collect(method), method.policy, []
    learner.returns = None
    steps = learner.targets(policy, batch)
    learner.update(policy, batch, lambda _, part: part["latent"], 1, Stream(0), losses.append)

    log_prob, entropy = policy.log_prob_and_entropy(
        policy.features(steps["observation"], steps["latent"]), steps["choice"]
    )
    advantage = steps["advantage"]
    expected = (-log_prob * advantage + 0.7 * advantage**2 - 0.3 * 0.75 * entropy).mean()
    torch.testing.assert_close(losses, [expected])


@pytest.mark.parametrize("minibatch_of", ["steps", "environments"])
def test_each_epoch_of_ppo_sees_every_step_once_with_standardised_advantages(minibatch_of):
    data = small_rollouts()
    method = built(small_varibad(learner=PPO(epochs=2, minibatches=4, minibatch_of=minibatch_of)), data)
    steps = method.learner.targets(method.policy, data.collect(method))
    steps["name"] = torch.arange(40).view(8, 5)
    parts = list(method.learner.minibatches(method.policy, steps, Stream(0)))
    assert all((part["name"] // 5 == environments[:, None]).all() for environments, part in parts)
    epochs = [torch.cat([part.reshape(-1) for _, part in epoch]) for epoch in (parts[:4], parts[4:])]
    assert epochs[0]["name"].tolist() != epochs[1]["name"].tolist()
    for epoch in epochs:
        assert sorted(epoch["name"].tolist()) == list(range(40))
        assert float(epoch["advantage"].mean()) == pytest.approx(0, abs=1e-6)
        assert float(epoch["advantage"].std(correction=0)) == pytest.approx(1, abs=1e-3)


def test_centring_moves_the_return_of_every_episode_by_the_same_amount():
    rollout = TensorDict(
        {
            "reward": torch.tensor([[2.0, 4, 50, 3, 3, 3, 3]]),
            "step": torch.tensor([[0, 1, 2, 0, 1, 2, 3]]),
            "terminated": torch.arange(7)[None] == 2,
            "truncated": torch.arange(7)[None] == 6,
        },
        [1, 7],
    )
    # The prize of 50 is no part of the mean, which is 3.
    assert centred_rewards(rollout, horizon=4).tolist() == [[-1, 1, 50 - 2 * 3, 0, 0, 0, 0]]
