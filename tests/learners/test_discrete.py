"""Discrete losses, against sums over every action that are written out here."""

import math
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl import Spec, Stream
from lit_metarl.core.choices import chosen, one_hot
from lit_metarl.learners import AWAC, BRAC, IQL, SoftActorCritic
from lit_metarl.nn.policies import Categorical

CHOICES = (3, 2)
EVERY_ACTION = one_hot(torch.tensor(list(product(*map(range, CHOICES)))), CHOICES).double()
some_choices = st.lists(st.integers(1, 5), min_size=1, max_size=4).map(tuple)


def built(learner):
    torch.manual_seed(0)
    learner.build(Spec(2, 5, discrete=True, choices=CHOICES), 1)
    for parameter in learner.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    columns = {name: torch.randn(4, 6, 2).double() for name in ("observation", "next_observation")}
    columns |= {"action": EVERY_ACTION.expand(4, -1, -1), "reward": torch.randn(4, 6).double()}
    return learner, TensorDict(columns | {"terminated": torch.rand(4, 6) < 0.3}, [4, 6]), torch.randn(4, 1).double()


def joint(logits):
    """(..., 5) -> (..., 6): the log probability of every action."""
    return (logits[..., :3].log_softmax(-1)[..., None] + logits[..., None, 3:].log_softmax(-1)).flatten(-2)


def table(network, observation, latent):
    return network(torch.cat([observation, latent[:, None].expand(-1, 6, -1)], dim=-1), None)


def action_values(critics, observation, latent):
    """(2, M, B, 6): each critic's value of every action."""
    return table(critics, observation, latent) @ EVERY_ACTION.T / 2


@given(some_choices, st.integers(0, 99))
def test_choices_survive_the_round_trip_and_probabilities_add_up(choices, seed):
    logits = Stream(seed).normal(torch.empty(3, sum(choices)))
    policy = Categorical(logits, choices)
    actions = one_hot(indices := torch.tensor(list(product(*map(range, choices)))), choices).float()
    assert torch.equal(chosen(actions, choices), indices)
    log_probs = policy.log_prob(actions[:, None])
    torch.testing.assert_close(log_probs.exp().sum(dim=0), torch.ones(3))
    torch.testing.assert_close(-policy.entropy(), (log_probs.exp() * log_probs).sum(dim=0))
    assert torch.equal(policy.greedy(), actions[log_probs.argmax(dim=0)])


def test_samples_follow_the_joint_distribution():
    logits = torch.tensor([0.0, 1, -1, 0.5, -0.5]).double()
    drawn = Categorical(logits.expand(40_000, -1), CHOICES).sample(Stream(0))
    shares = (drawn[:, None] == EVERY_ACTION).all(dim=-1).double().mean(dim=0)
    torch.testing.assert_close(shares, joint(logits).exp(), rtol=0, atol=0.008)


def test_sac():
    sac, rows, latent = built(SoftActorCritic(hidden_sizes=[8], discount=0.9, target_entropy=0))
    alpha = sac.log_temperature[0].exp().item()

    def soft_value(critics, key):
        log_probs = joint(table(sac.actor, rows[key], latent)[0])
        entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
        means = (log_probs.exp() * action_values(critics, rows[key], latent)).sum(dim=-1)
        return means.amin(dim=0) + alpha * entropy, entropy

    target = rows["reward"] + 0.9 * ~rows["terminated"] * soft_value(sac.target_critics, "next_observation")[0]
    logged = action_values(sac.critics, rows["observation"], latent).diagonal(dim1=2, dim2=3)
    torch.testing.assert_close(sac.critic_loss(rows, latent, Stream(0)), (logged - target).square().mean((1, 2)).sum())
    losses, (value, entropy) = sac.policy_losses(rows, latent, Stream(0)), soft_value(sac.critics, "observation")
    torch.testing.assert_close(losses["loss/actor"], -value.mean())
    # An entropy of 0 covers half of [-1, 1]: here one option and half of the others.
    wanted = math.log(2) + math.log(1.5)
    assert losses["loss/temperature"].item() == pytest.approx(math.log(alpha) * (entropy.mean().item() - wanted))


def test_iql():
    iql, rows, latent = built(IQL(hidden_sizes=[8], advantage_weight=2))
    q = action_values(iql.target_critics, rows["observation"], latent).diagonal(dim1=2, dim2=3).amin(dim=0)
    advantage = q - table(iql.value, rows["observation"], latent)[0, ..., 0]
    log_prob = joint(table(iql.actor, rows["observation"], latent)[0]).diagonal(dim1=1, dim2=2)
    expected = -((2 * advantage).exp().clamp(max=100) * log_prob).mean()
    torch.testing.assert_close(iql.policy_losses(rows, latent)["loss/actor"], expected)


def test_awac():
    awac, rows, latent = built(AWAC(hidden_sizes=[8], advantage_scale=0.5))
    values = action_values(awac.critics, rows["observation"], latent)
    log_probs = joint(table(awac.actor, rows["observation"], latent)[0])
    own = (log_probs.exp() * values).sum(dim=-1).amin(dim=0)
    weights = ((values.diagonal(dim1=2, dim2=3).amin(dim=0) - own) / 0.5).flatten().softmax(dim=0).view(4, 6)
    expected = -(weights * log_probs.diagonal(dim1=1, dim2=2)).sum() - 3 * own.mean()
    torch.testing.assert_close(awac.actor_losses(rows, latent, Stream(0), 3)["loss/actor"], expected)


def test_brac():
    brac, rows, latent = built(BRAC(hidden_sizes=[8], temperature=0.4, cloning_weight=2))
    inputs = rows["observation"], latent[:, None].expand(-1, 6, -1)
    log_probs = joint(brac.actor(*inputs))
    values = torch.stack([critic(*inputs) @ EVERY_ACTION.T / 2 for critic in brac.critics])
    soft = (log_probs.exp() * (values - 0.4 * log_probs)).sum(dim=-1).amin(dim=0)
    expected = -soft.mean() - 2 * log_probs.diagonal(dim1=1, dim2=2).mean()
    torch.testing.assert_close(brac.held_out_losses(rows, latent, Stream(0))["actor"], expected)
