"""IQL and TD3+BC against their papers' formulas, in NumPy."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from tensordict import TensorDict

from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.learners import IQL, TD3BC, SoftActorCritic

every_seed = pytest.mark.parametrize("seed", range(3))


def prepared(learner, seed):
    torch.manual_seed(seed)
    learner.build(Spec(3, 2), 1)
    for parameter in learner.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    sizes = {"observation": [3], "action": [2], "reward": [], "next_observation": [3]}
    rows = TensorDict({key: torch.randn(4, 7, *size).double().tanh() for key, size in sizes.items()}, [4, 7])
    rows["terminated"], latent = torch.rand(4, 7) < 0.3, torch.randn(4, 1).double()
    now, then = (np.dstack([rows[key], latent[:, None].expand(4, 7, 1)]) for key in ("observation", "next_observation"))
    return rows, latent, now, then


def network(ensemble, *inputs):
    """(copies, M, B, any)."""
    (first, second), (offset, last) = (
        [part.detach().numpy()[0] for part in parts] for parts in (ensemble.weights, ensemble.biases)
    )
    hidden = np.maximum(np.einsum("mbi,cij->cmbj", np.dstack(inputs), first) + offset[:, None], 0)
    return np.einsum("cmbi,cij->cmbj", hidden, second) + last[:, None]


def bellman_error(learner, rows, now, future):
    target = 2 * rows["reward"].numpy() + 0.9 * ~rows["terminated"].numpy() * future
    return ((network(learner.critics, now, rows["action"])[..., 0] - target) ** 2).mean(axis=(1, 2)).sum()


def losses_of_an_update(learner, rows, latent):
    return learner.update(TensorDict(transitions=rows, batch_size=[4]), latent, Stream(0), lambda *_: None)


@every_seed
def test_iqls_losses(seed):
    learner = IQL(hidden_sizes=[5], discount=0.9, reward_scale=2, expectile=0.8, advantage_weight=40)
    rows, latent, now, then = prepared(learner, seed)
    learner.value.biases[-1].data -= torch.tensor(0.3)
    action, log_std = rows["action"].numpy(), learner.head.log_std.detach().numpy()
    gap = network(learner.target_critics, now, action).min(axis=0)[..., 0] - network(learner.value, now)[0, ..., 0]
    learner.value.biases[-1].data += np.median(gap)
    gap -= np.median(gap)
    errors = (action - np.tanh(network(learner.actor, now)[0])) / np.exp(log_std)
    log_prob = (-(errors**2) / 2 - log_std - np.log(2 * np.pi) / 2).sum(axis=-1)
    assert np.exp(40 * gap).max() > 100
    expected = {
        "value": (np.where(gap > 0, 0.8, 0.2) * gap**2).mean(),
        "actor": -(np.minimum(np.exp(40 * gap), 100) * log_prob).mean(),
        "critics": bellman_error(learner, rows, now, network(learner.value, then)[0, ..., 0]),
    }
    found = losses_of_an_update(learner, rows, latent)
    assert {name: found[f"loss/{name}"].item() for name in expected} == pytest.approx(expected)
    assert not torch.autograd.grad(found["loss/actor"], [learner.value.weights[0]], materialize_grads=True)[0].any()


@every_seed
def test_td3_bcs_losses(seed):
    learner = TD3BC(hidden_sizes=[5], discount=0.9, reward_scale=2, q_weight=3, target_noise=0.6, actor_interval=1)
    rows, latent, now, then = prepared(learner, seed)
    noise = (0.6 * Stream(0).normal(rows["action"]).numpy()).clip(-0.5, 0.5)
    following = (np.tanh(network(learner.target_actor, then)[0]) + noise).clip(-1, 1)
    action = np.tanh(network(learner.actor, now)[0])
    q = network(learner.critics, now, action)[0]
    expected = {
        "critics": bellman_error(learner, rows, now, network(learner.target_critics, then, following).min(0)[..., 0]),
        "actor": -3 * q.mean() / abs(q).mean() + ((action - rows["action"].numpy()) ** 2).mean(),
    }
    found = losses_of_an_update(learner, rows, latent)
    assert {name: found[f"loss/{name}"].item() for name in expected} == pytest.approx(expected)


def test_td3_bcs_actor_and_targets_wait_for_their_turn():
    learner = TD3BC(hidden_sizes=[5], actor_interval=3, target_rate=0.25)
    rows, latent, _, _ = prepared(learner, 0)
    for learner.updates in range(4):
        before, due = deepcopy(learner), learner.updates == 2
        assert ("loss/actor" in losses_of_an_update(learner, rows, latent)) == due
        for name in ("actor", "critics"):
            old, new = (getattr(each, f"target_{name}").weights[0] for each in (before, learner))
            torch.testing.assert_close(new, old.lerp(getattr(learner, name).weights[0], 0.25 * due))


def test_without_a_target_entropy_the_temperature_has_no_gradient():
    learner = SoftActorCritic(hidden_sizes=[5], target_entropy=None)
    rows, latent, _, _ = prepared(learner, 0)
    losses = learner.policy_losses(rows, latent, Stream(0))
    assert not torch.autograd.grad(losses["loss/actor"] + losses["loss/temperature"], learner.log_temperature[0])[
        0
    ].any()
