"""The ELBO against loops over trials, prefixes and steps, with torch's own distributions."""

import pytest
import torch
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence

from lit_metarl.core.random import Stream
from lit_metarl.nn import CellDecoder, GoalDecoder, RewardDecoder, StateDecoder, TaskDecoder
from tests.on_policy import built, small_grid, small_rollouts, small_vae, small_varibad


class Recording(Stream):
    def __init__(self):
        super().__init__(0)
        self.noise, self.drawn = None, []

    def normal(self, like):
        self.noise = super().normal(like)
        return self.noise

    def integers(self, limits, count):
        self.drawn.append(super().integers(limits, count))
        return self.drawn[-1]


def embed(embeddings, name, value):
    return embeddings.layers[name](value).relu() if name in embeddings.layers else value


def step_error(decoder, latent, step):
    if isinstance(decoder, CellDecoder):
        return -Bernoulli(logits=decoder.network(latent)[step["cell"]]).log_prob((step["reward"] == 1).double())
    if isinstance(decoder, GoalDecoder):
        distance = (torch.dist(step["next_observation"], decoder.goal(latent)) ** 2 + 1e-4).sqrt()
        (output,) = 4 * decoder.peak - decoder.doubt(latent).clamp(min=0) - decoder.log_slope.exp() * distance
        return reward_error(output, step)

    def network(*inputs):
        return decoder.network.rest(decoder.network.first(torch.cat([latent, *inputs])).relu())

    if isinstance(decoder, StateDecoder):
        output = network(*(embed(decoder.embeddings, name, step[name]) for name in ("observation", "action")))
        return ((output + decoder.difference * step["observation"] - step["next_observation"]) ** 2).mean()
    inputs = [embed(decoder.observations, "observation", step["next_observation"])]
    if decoder.previous_observation:
        inputs.append(embed(decoder.observations, "observation", step["observation"]))
    if decoder.action_embedding != 0:
        inputs.append(embed(decoder.actions, "action", step["action"]))
    return reward_error(network(*inputs)[0], step)


def reward_error(output, step):
    if "cell" in step:
        return -Bernoulli(logits=output).log_prob((step["reward"] == 1).double())
    return (output - step["reward"]) ** 2


def task_error(decoder, latent, step):
    if decoder.target == "index":
        return -Categorical(logits=decoder.network(latent)).log_prob(step["task"])
    return ((decoder.network(latent) - step["task_parameters"]) ** 2).mean()


def loss_of_trial(vae, trial, index, stream):
    length = int(trial["mask"].sum())
    beliefs = [vae.encoder.prior(1).set("latent", vae.encoder.heads.bias[None])]
    for step in range(length):
        beliefs.append(vae.encoder.observe(beliefs[-1], trial[step : step + 1]))
    posteriors = [Normal(belief["latent"][0, :3], belief["latent"][0, 3:].exp().sqrt()) for belief in beliefs]

    terms = []
    prefixes = stream.drawn[0][index].tolist() if vae.prefixes else range(length + 1)
    for slot, prefix in enumerate(prefixes):
        posterior, limit = posteriors[prefix], prefix if vae.decode == "past" else length
        prior = posteriors[prefix - 1] if prefix and vae.kl_to == "previous" else Normal(0.0, 1.0)
        term = vae.kl_weight * kl_divergence(posterior, prior).sum()
        latent = beliefs[prefix]["latent"][0]
        if vae.decoder_input == "sample":
            latent = posterior.mean + posterior.stddev * stream.noise[index, slot]
        steps = range(limit)
        if vae.decoded_steps and limit:
            steps = (stream.drawn[-1][index].view(-1, vae.decoded_steps)[slot] % limit).tolist()
        for decoder in filter(None, (vae.reward_decoder, vae.state_decoder)):
            for step in steps:
                share = 1 / len(steps) if "steps" in vae.average_over else 1
                term = term + decoder.weight * share * step_error(decoder, latent, trial[step])
        if vae.task_decoder:
            term = term + vae.task_decoder.weight * task_error(vae.task_decoder, latent, trial[0])
        terms.append(term)
    return sum(terms) / (len(terms) if "prefixes" in vae.average_over else 1)


SWITCHES = {
    "full": dict,
    "standard prior": lambda: {"kl_to": "standard", "kl_weight": 3},
    "past": lambda: {"decode": "past", "average_over": ["steps"]},
    "means": lambda: {"average_over": ["prefixes", "steps"]},
    "no sample": lambda: {"decoder_input": "posterior"},
    "some prefixes": lambda: {"prefixes": 5},
    "some steps": lambda: {"decoded_steps": 3},
    "some of the past": lambda: {"prefixes": 9, "decoded_steps": 3, "decode": "past"},
    "next observation alone": lambda: {
        "reward_decoder": RewardDecoder(observation_embedding=None, action_embedding=0, previous_observation=False)
    },
    "state": lambda: {"reward_decoder": None, "state_decoder": StateDecoder(weight=2), "decoded_steps": 2},
    "state change": lambda: {"state_decoder": StateDecoder(difference=True, action_embedding=None)},
    "task": lambda: {"task_decoder": TaskDecoder(weight=0.5)},
    "task index": lambda: {"task_decoder": TaskDecoder(target="index")},
    "goal": lambda: {"reward_decoder": GoalDecoder(weight=2), "prefixes": 4, "decoded_steps": 5},
    "grid": dict,
    "grid goal": lambda: {"reward_decoder": GoalDecoder(), "decode": "past"},
    "grid cells": lambda: {"reward_decoder": CellDecoder()},
    "grid cells, some": lambda: {"reward_decoder": CellDecoder(), "prefixes": 4, "decoded_steps": 5},
}


@pytest.mark.parametrize("name", SWITCHES)
def test_the_loss_and_its_gradient(name):
    data = small_rollouts(
        small_grid(size=2, train_rings=[1], test_rings=[]) if "grid" in name else None,
        warm_up_steps=200,
        standardise=(),
    )
    method = built(small_varibad(vae=small_vae(trials_per_batch=6, **SWITCHES[name]())), data).double()
    vae, replayed, stream, losses = method.vae, data.collect(method).replayed, Recording(), []
    if "grid" in name:
        assert len(replayed["reward"].unique()) == 2
    else:
        assert len(replayed["mask"].sum(dim=-1).unique()) > 1
    vae.update(replayed, stream, lambda _, loss: losses.append(loss))

    expected = sum(loss_of_trial(vae, trial, index, stream) for index, trial in enumerate(replayed[0])) / 6
    torch.testing.assert_close(losses, [expected])
    gradients = [torch.autograd.grad(loss, list(vae.parameters())) for loss in (losses[0], expected)]
    torch.testing.assert_close(*gradients)


def test_subsampling_covers_each_trial_and_never_its_padding():
    mask = torch.arange(6) < torch.tensor([[2], [6]])
    prefixes, real, steps, decoded = small_vae(prefixes=200, decoded_steps=3)._choose(mask, Stream(0))
    assert real.all()
    assert decoded.all()
    assert [row.unique().tolist() for row in prefixes] == [[0, 1, 2], list(range(7))]
    assert [row.unique().tolist() for row in steps] == [[0, 1], list(range(6))]


def test_dropout_hits_the_step_and_never_the_latent():
    data = small_rollouts()
    method = built(small_varibad(vae=small_vae(reward_decoder=RewardDecoder(dropout=0.75, shared_masks=True))), data)
    decoder, trials, seen = method.vae.reward_decoder, data.collect(method).replayed[0], []
    decoder.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs))
    latents = torch.randn(3, 2, 3)
    decoder.errors(latents, trials, None, None)
    decoder.errors(latents, trials, None, Stream(0))
    (_, whole, _), (given, dropped, _) = seen
    assert torch.equal(given, latents)
    kept = (dropped / whole)[whole != 0]
    assert kept.unique().tolist() == [0, 4]
    assert float((kept == 0).float().mean()) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("steps", [None, torch.tensor([[[0, 1], [0, 1]]] * 3)])
def test_each_prefix_has_dropout_masks_of_its_own(steps):
    data = small_rollouts()
    method = built(small_varibad(vae=small_vae(reward_decoder=RewardDecoder(dropout=0.5))), data)
    decoder, trials = method.vae.reward_decoder, data.collect(method).replayed[0]
    first, second = decoder.errors(torch.randn(3, 1, 3).expand(-1, 2, -1), trials, steps, Stream(0)).unbind(dim=1)
    assert (first != second).all()
    decoder.dropout, latents = 1e-9, torch.randn(3, 2, 3)
    torch.testing.assert_close(*(decoder.errors(latents, trials, steps, stream) for stream in (Stream(0), None)))
