"""FOCAL against a plain second implementation of the authors' update, and on a task it must learn."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback
from tensordict import TensorDict
from torch.nn.functional import softplus

from lit_metarl import InputError
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.envs import Semicircle
from lit_metarl.learners import BRAC
from lit_metarl.methods import FOCAL
from lit_metarl.nn import MeanEncoder
from lit_metarl.workflows import collect
from tests.support import fit, small_data, small_focal, write_logs

NETWORKS = {
    "encoder": "encoder.network",
    "actor": "learner.actor",
    "q1": "learner.critics.0",
    "q2": "learner.critics.1",
    "v": "learner.value",
    "target": "learner.target_value",
    "c": "learner.dual_critic",
}


class Reference:
    """Written from the paper's steps. It shares only the first weights, the batches and the noise."""

    def __init__(self, state, mode, cloning):
        self.mode, self.cloning, self.alpha = mode, cloning, 2.0
        self.state = {key: value.clone().requires_grad_() for key, value in state.items()}
        self.weights = {
            name: [value for key, value in self.state.items() if key.startswith(f"{prefix}.")]
            for name, prefix in NETWORKS.items()
        }
        self.adam = {
            name: torch.optim.Adam(weights, 1e-4 if name == "c" else 3e-4)
            for name, weights in self.weights.items()
            if weights
        }

    def net(self, name, *inputs):
        weights, hidden = self.weights[name], torch.cat(inputs, dim=-1)
        for index in range(0, len(weights), 2):
            hidden = (hidden.relu() if index else hidden) @ weights[index].T + weights[index + 1]
        return hidden

    def step(self, loss, *names):
        for name in names:
            self.adam[name].zero_grad()
        loss.backward(inputs=[weight for name in names for weight in self.weights[name]])
        for name in names:
            self.adam[name].step()
        return loss.item()

    def policy(self, s, z, stream):
        mean, log_std = self.net("actor", s, z).chunk(2, dim=-1)
        log_std = log_std.clamp(-20, 0)
        raw = mean + log_std.exp() * stream.normal(mean)
        log_pi = torch.distributions.Normal(mean, log_std.exp()).log_prob(raw) - (1 - raw.tanh() ** 2 + 1e-6).log()
        return raw.tanh(), log_pi.sum(-1, keepdim=True), mean, log_std

    def divergence(self, s, a, new, z):
        return (softplus(self.net("c", s, new, z)) + 1e-8).log() - softplus(self.net("c", s, a, z)) + 1

    def dual_step(self, s, a, new, z, stream):
        between = new + stream.uniform(new[..., :1]) * (a - new)
        bound = (self.net("c", s, between, z).abs() - 1).clamp(min=0) ** 2
        return self.step(-self.divergence(s, a, new, z).mean() + 5 * bound.mean(), "c")

    def update(self, batch, stream):
        context, rows, losses = batch["context"], batch["transitions"], {}
        parts = context["observation"], context["action"], context["reward"][..., None], context["next_observation"]
        latent = self.net("encoder", *parts).tanh().mean(dim=1)
        s, a, r, done = rows["observation"], rows["action"], rows["reward"][..., None], rows["terminated"][..., None]
        z = latent.detach()[:, None].repeat(1, s.shape[1], 1)
        new, log_pi, mean, log_std = self.policy(s, z, stream)

        divergence = torch.zeros_like(r)
        if self.mode != "none":
            losses["dual_critic"] = self.dual_step(s, a, new.detach(), z, stream)
            for fresh in batch["extra"].unbind(1):
                proposed = self.policy(fresh["observation"], z, stream)[0].detach()
                self.dual_step(fresh["observation"], fresh["action"], proposed, z, stream)
            divergence = self.divergence(s, a, new, z)

        same, other = [], []
        for i, j in combinations(range(len(latent)), 2):
            m = ((latent[i] - latent[j]) ** 2).mean()
            (same if batch["task"][i] == batch["task"][j] else other).append(m)
        metric = sum((m + 1e-3).sqrt() for m in same) / (len(same) + 1e-3)
        metric = metric + sum(1 / (m + 0.1) for m in other) / (len(other) + 1e-3)
        losses["encoder"] = self.step(10 * metric, "encoder") / 10

        future = self.net("target", rows["next_observation"], z) - (self.mode == "value") * self.alpha * divergence
        y = (5 * r + 0.99 * (1 - done.double()) * future).detach()
        errors = ((self.net("q1", s, a, z) - y) ** 2).mean() + ((self.net("q2", s, a, z) - y) ** 2).mean()
        losses["critics"] = self.step(errors, "q1", "q2")

        q = torch.min(self.net("q1", s, new, z), self.net("q2", s, new, z))
        losses["value"] = self.step(((self.net("v", s, z) - (q - log_pi).detach()) ** 2).mean(), "v")
        for target, value in zip(self.weights["target"], self.weights["v"], strict=True):
            target.data = 0.995 * target.data + 0.005 * value.data

        loss = (log_pi - q + self.alpha * divergence).mean() + 1e-3 * (mean**2).mean() + 1e-3 * (log_std**2).mean()
        losses["actor"] = self.step(loss + self.cloning * ((mean.tanh() - a) ** 2).mean(), "actor")
        self.alpha = min(max(self.alpha + (divergence - 0.05).mean().item(), 0), 2000)
        return losses


class Compare(Callback):
    def __init__(self, mode, cloning):
        self.settings, self.terminals = (mode, cloning), 0

    def on_train_start(self, trainer, module):
        # Large last layers, so that the clamps, the dual bound and the minimum all come into play.
        torch.manual_seed(0)
        for name, weight in module.named_parameters():
            if ".layers.2." in name:
                torch.nn.init.normal_(weight, std=1.5)
        self.reference = Reference(module.state_dict(), *self.settings)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.terminals += batch["transitions", "terminated"].sum()
        expected = self.reference.update(batch, Stream(0, "update", index))
        found = {name[5:]: value.item() for name, value in outputs.items() if name.startswith("loss/")}
        assert found == pytest.approx(expected, rel=1e-9)
        if "learner.alpha" in self.reference.state:
            self.reference.state["learner.alpha"] = torch.tensor(self.reference.alpha, dtype=torch.float64)
        torch.testing.assert_close(module.state_dict(), self.reference.state, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(("mode", "cloning"), [("none", 0), ("policy", 0), ("value", 0), ("none", 0.7)])
def test_every_loss_and_weight_equals_the_reference(mode, cloning):
    logs = write_logs("logs", lengths=(3, 6))
    for path in logs.glob("*/*.npy"):  # Rewards of an ordinary size.
        cells = np.load(path, allow_pickle=True)
        cells[:, 2] = [math.sin(reward + row) for row, reward in enumerate(cells[:, 2])]
        np.save(path, cells)
    learner = BRAC(mode=mode, hidden_sizes=[8, 8], alpha=2.0, cloning_weight=cloning)
    model = FOCAL(encoder=MeanEncoder(3, [8, 8]), learner=learner, next_observation_in_context=True)
    compare = Compare(mode, cloning)
    data = small_data(logs, episode_limit=6, standardise=[])
    assert fit(logs, model=model, data=data, steps=5, precision="64-true", extra=[compare]).global_step == 5
    assert compare.terminals > 0


@pytest.mark.parametrize(("target", "expected"), [(0.0, 3.0), (50.0, 0.0)])
def test_alpha_is_stored_clipped(dataset, target, expected):
    learner = BRAC(mode="policy", hidden_sizes=[8], alpha=1, alpha_max=3, alpha_rate=1e5, target_divergence=target)
    model = small_focal(learner=learner)

    class Diverge(Callback):
        def on_train_start(self, trainer, module):
            original = module.learner.divergence
            module.learner.divergence = lambda *arguments, **options: original(*arguments, **options) + 1

    fit(dataset, model=model, steps=2, extra=[Diverge()])
    assert learner.alpha.item() == expected


def test_the_encoder_freezes_and_rates_decay(dataset):
    short, long = (fit(dataset, f"{steps}", model=small_focal(encoder_updates=3), steps=steps) for steps in (3, 16))
    torch.testing.assert_close(short.model.encoder.state_dict(), long.model.encoder.state_dict(), rtol=0, atol=0)
    assert long.optimizers[0].state_dict()["state"][0]["step"] == 3
    assert long.optimizers[1].param_groups[0]["lr"] == pytest.approx(3e-3 * (1 - 15 / 30))


def context_of(rows, **changes):
    torch.manual_seed(0)
    sizes = {"observation": [2], "action": [2], "reward": [], "sparse_reward": [], "next_observation": [2]}
    context = {key: torch.randn(3, rows, *size) + changes.get(key, 0) for key, size in sizes.items()}
    return TensorDict(context | {"mask": torch.ones(3, rows, dtype=torch.bool)}, batch_size=[3, rows])


def latent_of(model, belief):
    return model.begin_episode(belief, torch.ones(3, dtype=torch.bool), Stream(0))["latent"]


@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ({}, {"sparse_reward"}),
        ({"sparse_context": False}, {"reward"}),
        ({"next_observation_in_context": True}, {"sparse_reward", "next_observation"}),
    ],
)
def test_what_the_encoder_sees(settings, seen):
    model = small_focal(**settings)
    model.ensure_built(Spec(2, 2, sparse=True))
    plain = latent_of(model, model.condition(context_of(5)))
    for key in ("reward", "sparse_reward", "next_observation"):
        changed = latent_of(model, model.condition(context_of(5, **{key: 1})))
        assert torch.equal(plain, changed) == (key not in seen)


def test_observing_equals_conditioning_and_z_moves_only_between_episodes():
    model, context = small_focal(), context_of(5)
    model.ensure_built(Spec(2, 2))
    belief = model.prior(3)
    assert not latent_of(model, belief).any()
    for transition in context.unbind(1):
        belief = model.observe(belief, transition)
    assert not belief["latent"].any()
    assert torch.equal(latent_of(model, belief), latent_of(model, model.condition(context)))


def test_live_observations_are_scaled_like_logged_ones():
    scaled, plain, context = small_focal(), small_focal(), context_of(5)
    scaled.ensure_built(Spec(2, 2, observation_scale=(2.0, 4.0)))
    plain.ensure_built(Spec(2, 2))
    larger = context.clone()
    for key in ("observation", "next_observation"):
        larger[key] = context[key] * torch.tensor([2.0, 4.0])
    results = []
    for model, rows in ((scaled, larger), (plain, context)):
        belief = model.begin_episode(model.condition(rows), torch.ones(3, dtype=torch.bool), Stream(0))
        rows["terminated"] = ~rows["mask"]
        batch = TensorDict({"task": torch.arange(3), "context": rows, "transitions": rows}, batch_size=[3])
        action = model.act(belief, rows["observation"][:, 0], greedy=True, stream=Stream(0))["action"]
        results.append((action.tolist(), model.losses_on("val", batch)))
    assert results[0] == results[1]


def test_sparse_contexts_need_a_sparse_family():
    with pytest.raises(InputError, match="sparse_context is on"):
        fit(write_logs("logs"), model=small_focal(sparse_context=True))


def test_it_learns_what_no_blind_policy_can():
    logs = collect(Semicircle(horizon=12), "logs", task_count=21, episodes=8, qualities=["medium"])
    learner = BRAC(
        hidden_sizes=[32, 32],
        initialisation="fan_in",
        learning_rate=1e-2,
        decay_updates=500,
        discount=0.5,
        reward_scale=1,
        temperature=0.01,
        target_rate=0.1,
        output_penalty=1e-4,
    )
    encoder = MeanEncoder(2, [32], "fan_in")
    model = FOCAL(encoder=encoder, learner=learner, encoder_learning_rate=1e-2, encoder_updates=100)
    data = small_data(logs, val_tasks=0, test_tasks=[3, 17], tasks_per_batch=8, rows_per_task=32, context_size=128)
    evaluation = Evaluation(interval=None, protocols=["offline"], context_rows=64)
    trainer = fit(logs, model=model, data=data, steps=500, evaluation=evaluation)
    (metrics,) = trainer.test(model, datamodule=data, verbose=False)
    # Wherever a blind policy is, its distances to the two held-out goals add up to at least their gap.
    blind = -12 * (data.tasks[3] - data.tasks[17]).norm().item() / 2
    assert metrics["offline/test/return"] > (blind + metrics["offline/test/oracle_return"]) / 2
