import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict
from torch.distributions import Normal, OneHotCategorical

from lit_metarl import InputError
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.nn.normalisers import RunningMoments
from tests.on_policy import small_policy


def policy_with(discrete=False, **settings):
    torch.manual_seed(0)
    policy = small_policy(**settings)
    policy.build(Spec(2, 3, discrete=discrete, horizon=5, episodes=2), 4)
    return policy, policy.features(torch.randn(1, 2), torch.randn(1, 4)).expand(20_000, -1).detach()


@torch.no_grad()
def test_the_categorical_policy_samples_what_it_judges():
    policy, features = policy_with(discrete=True)
    policy.output.bias.copy_(torch.tensor([0.0, 1.5, -1.0]))
    expected = OneHotCategorical(logits=policy.output(policy.actor(features)))
    action, choice = policy.act(features, greedy=False, stream=Stream(0))
    torch.testing.assert_close(action.mean(dim=0), expected.probs[0], rtol=0, atol=0.01)
    torch.testing.assert_close(
        policy.log_prob_and_entropy(features, choice), (expected.log_prob(action), expected.entropy())
    )
    assert policy.act(features, greedy=True, stream=Stream(0))[0].mean(dim=0).tolist() == [0, 1, 0]


@pytest.mark.parametrize("squash", ["none", "mean", "sample"])
@torch.no_grad()
def test_the_gaussian_policy_samples_what_it_judges_and_acts_within_bounds(squash):
    policy, features = policy_with(squash=squash, initial_std=0.7)
    mean = policy.output(policy.actor(features))
    expected = Normal(mean.tanh() if squash == "mean" else mean, 0.7)
    action, choice = policy.act(features, greedy=False, stream=Stream(0))
    torch.testing.assert_close(choice.mean(dim=0), expected.mean[0], rtol=0, atol=0.02)
    torch.testing.assert_close(choice.std(dim=0), expected.stddev[0], rtol=0, atol=0.02)
    judged = expected.log_prob(choice).sum(dim=-1), expected.entropy().sum(dim=-1)
    torch.testing.assert_close(policy.log_prob_and_entropy(features, choice), judged)
    assert choice.abs().max() > 1
    assert torch.equal(action, choice.tanh() if squash == "sample" else choice.clamp(-1, 1))
    assert torch.equal(policy.act(features, greedy=True, stream=Stream(0))[1], expected.mean)


@pytest.mark.parametrize(("activation", "gain"), [("tanh", 5 / 3), ("relu", 2**0.5)])
def test_initialisation(activation, gain):
    weight = policy_with(activation=activation)[0].actor[0].weight
    torch.testing.assert_close(weight.norm(dim=1), torch.full((8,), gain))
    weight = policy_with(activation=activation, initialisation="orthogonal")[0].critic[0].weight
    torch.testing.assert_close(weight @ weight.T, gain**2 * torch.eye(8))


def test_only_the_named_inputs_are_standardised_and_clipped():
    policy, _ = policy_with(observation_embedding=None, latent_embedding=None, standardise=["observation"], clip=2)
    seen = {"observation": torch.tensor([[0.0, 10], [2, 30]]), "latent": torch.randn(2, 4)}
    policy.update_moments(TensorDict(seen, [2]))
    features = policy.features(torch.tensor([2.5, -900]), torch.full((4,), 7.0))
    assert features.tolist() == pytest.approx([1.5, -2, 7, 7, 7, 7])


@pytest.mark.parametrize("clock", [False, True])
def test_the_clock_reaches_the_critic_if_asked(clock):
    policy, features = policy_with(clock=clock)
    steps = TensorDict({"step": torch.tensor([0, 4, 0]), "episode": torch.tensor([0, 0, 1])}, [3])
    assert len(policy.value(features[:3], steps).round(decimals=5).unique()) == (3 if clock else 1)


def test_a_policy_must_see_something():
    with pytest.raises(InputError, match="would see nothing"):
        policy_with(observation_embedding=0, latent_embedding=0)


@given(seed=st.integers(0, 999), sizes=st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_running_moments_are_those_of_all_counted_rows(seed, sizes):
    generator, moments, counted = np.random.default_rng(seed), RunningMoments(2).double(), []
    for size in sizes:
        rows, weights = generator.normal(1000, 3, (size, 2)), generator.random(size) < 0.7
        weights[0] = True
        moments.update(torch.from_numpy(rows), torch.from_numpy(weights))
        counted.extend(rows[weights])
    np.testing.assert_allclose(moments.mean, np.mean(counted, axis=0))
    np.testing.assert_allclose(moments.variance, np.var(counted, axis=0), atol=1e-9)
