import numpy as np
import pytest
import torch
from pytorch_lightning import Callback
from tensordict import TensorDict
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from lit_metarl.callbacks import Evaluation
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.data import OffPolicyDataModule
from lit_metarl.envs import Semicircle
from lit_metarl.learners import SoftActorCritic
from lit_metarl.methods import FOCAL, SAC
from lit_metarl.nn import MeanEncoder
from tests.off_policy import small_replay, small_sac
from tests.support import fit, metric_rows


def network(ensemble, member, copy, *inputs):
    hidden = torch.cat(inputs, dim=-1)
    for index, (weight, bias) in enumerate(zip(ensemble.weights, ensemble.biases, strict=True)):
        hidden = (hidden.relu() if index else hidden) @ weight[member, copy] + bias[member, copy]
    return hidden


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_losses_and_their_gradients_slot_by_slot(members, seed):
    torch.manual_seed(seed)
    learner = SoftActorCritic(hidden_sizes=[5, 6], discount=0.9, reward_scale=2, target_entropy=-0.7)
    learner.build(Spec(3, 2), 1, members)
    for parameter in learner.double().parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    sizes = {"observation": [3], "action": [2], "reward": [], "next_observation": [3]}
    rows = TensorDict({key: torch.randn(4, 7, *size).double() for key, size in sizes.items()}, [4, 7])
    rows["terminated"] = torch.rand(4, 7) < 0.3
    latent, noise = torch.tensor([[2.0], [0], [1], [2]]).double(), Stream(0).normal(rows["action"])

    expected = dict.fromkeys(["critics", "actor", "temperature"], 0)
    for slot, own in enumerate(rows.unbind(0)):
        member, extra = (int(latent[slot]), []) if members > 1 else (0, [latent[slot].expand(7, 1)])

        def q(critics, observation, action, member=member, extra=extra):
            return [network(critics, member, copy, observation, *extra, action)[:, 0] for copy in (0, 1)]

        def propose(observation, member=member, extra=extra, slot=slot):
            mean, log_std = network(learner.actor, member, 0, observation, *extra).chunk(2, dim=-1)
            action = (mean + log_std.exp() * noise[slot]).tanh()
            return action, TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform()).log_prob(action).sum(
                -1
            )

        log_alpha = learner.log_temperature[0][member]
        action, log_prob = propose(own["next_observation"])
        future = torch.minimum(*q(learner.target_critics, own["next_observation"], action)) - log_alpha.exp() * log_prob
        target = (2 * own["reward"] + 0.9 * ~own["terminated"] * future).detach()
        errors = sum((value - target) ** 2 for value in q(learner.critics, own["observation"], own["action"]))
        action, log_prob = propose(own["observation"])
        soft = torch.minimum(*q(learner.critics, own["observation"], action)) - log_alpha.exp().detach() * log_prob
        for name, loss in zip(expected, (errors, -soft, -log_alpha * (log_prob.detach() - 1.4)), strict=True):
            expected[name] += loss.mean() / 4

    found = learner.policy_losses(rows, latent, Stream(0)) | {
        "loss/critics": learner.critic_loss(rows, latent, Stream(0))
    }
    for name, trainable in learner.trainables().items():
        ours, theirs = (
            (loss, *torch.autograd.grad(loss, list(trainable.network.parameters()), retain_graph=True))
            for loss in (found[f"loss/{name}"], expected[name])
        )
        torch.testing.assert_close(ours, theirs, atol=1e-7, rtol=1e-6)


def test_the_targets_follow_the_critics():
    class Keep(Callback):
        def on_train_start(self, trainer, module):
            self.before = module.learner.critics.weights[0].detach().clone()

    learner = fit(None, model=small_sac(), steps=1, extra=[keep := Keep()]).model.learner
    assert not torch.allclose(keep.before, learner.critics.weights[0], atol=1e-3)
    torch.testing.assert_close(
        learner.target_critics.weights[0], keep.before.lerp(learner.critics.weights[0], 0.005), atol=1e-7, rtol=0
    )


def test_policies_per_task_learn_nothing_from_each_other():
    class Spoil(Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            batch["transitions"]["reward"][2] += 5

    plain, spoiled = (
        fit(
            None, run, model=small_sac(per_task=True, standardise=False), data=small_replay(environments=8), extra=extra
        )
        for run, extra in (("a", []), ("b", [Spoil()]))
    )
    for ours, theirs in zip(plain.model.parameters(), spoiled.model.parameters(), strict=True):
        assert np.flatnonzero((ours != theirs).flatten(1).any(dim=1)).tolist() == [2]


@pytest.mark.parametrize("per_task", [False, True])
def test_it_learns_tasks_that_no_blind_policy_can(per_task):
    settings = {"hidden_sizes": [32], "learning_rate": 0.01, "discount": 0.5, "target_rate": 0.1, "temperature": 0.01}
    method = SAC(learner=SoftActorCritic(**settings), per_task=per_task)
    data = OffPolicyDataModule(
        Semicircle(5), task_count=2, val_tasks=0, test_tasks="train", warm_up_steps=600, rows_per_task=64
    )
    fit(None, model=method, data=data, steps=150, evaluation=Evaluation(interval=150, repeats=1))
    # The goals are opposite, so a blind policy gets at most -5, and the oracle -3.5.
    assert float(metric_rows("run")[-1]["online/train/return"]) > -4


def test_focal_takes_it_as_its_learner(dataset):
    fit(dataset, model=FOCAL(encoder=MeanEncoder(3, [8]), learner=SoftActorCritic(hidden_sizes=[8])), steps=2)
    assert {"loss/temperature", "loss/val/action_error"} <= metric_rows("run")[-1].keys()
