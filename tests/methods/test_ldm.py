import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning import Callback

from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.learners.policy_gradient import at_steps
from lit_metarl.methods.on_policy.ldm import mixture_weights
from lit_metarl.nn import RewardDecoder
from tests.on_policy import built, small_grid, small_ldm, small_rollouts, small_vae
from tests.support import fit


@given(seed=st.integers(0, 999), count=st.integers(1, 14), beta=st.floats(0, 4))
def test_mixture_weights_by_hand(seed, count, beta):
    uniform = np.random.default_rng(seed).random((3, count))
    gamma = np.log(1 / (1 - uniform))
    found = mixture_weights(torch.from_numpy(uniform), beta).numpy()
    np.testing.assert_allclose(found, beta * gamma / gamma.sum(1, keepdims=True) - (beta - 1) / count, atol=1e-12)
    np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("beta", [1, 2])
def test_mixture_weights_are_spread_as_numpys_dirichlet(beta):
    found = mixture_weights(Stream(0).uniform(torch.empty(40_000, 4)), beta).numpy()
    expected = beta * np.random.default_rng(0).dirichlet(np.ones(4), 40_000) - (beta - 1) / 4
    quantiles = np.linspace(0.05, 0.95, 10)
    np.testing.assert_allclose(
        np.quantile(found, quantiles, axis=0), np.quantile(expected, quantiles, axis=0), atol=0.02
    )
    assert (found.min() < 0) == (beta > 1)


@pytest.mark.parametrize("family", [None, small_grid()], ids=["point", "grid"])
@torch.no_grad()
def test_a_mixture_worker_is_paid_the_decoded_mixture_of_normal_workers(family):
    vae = small_vae(reward_decoder=RewardDecoder(hidden_sizes=[8], action_embedding=0), decoder_input="posterior")
    data = small_rollouts(family, rollout_steps=1)
    method, decoder, previous = built(small_ldm(vae=vae), data), vae.reward_decoder, None
    data.collect(method)
    for _ in range(12):
        tasks, batch = data.state_dict()["workers"]["imagined"], data.collect(method)
        steps = method.scale.rows(batch.rollout[:, 0])
        latents = at_steps(vae.encoder(method.scale.rows(batch.trials)), batch.rollout)[:, 0]
        assert steps["imagined"].sum() == 3
        for worker in steps["imagined"].nonzero().flatten():
            sources, weights = tasks["sources"][worker], tasks["weights"][worker]
            assert len(sources.unique()) == 4
            assert not steps["imagined"][sources].any()
            assert len(weights.unique(dim=0)) == 6, "each dimension has its own weights"
            mixture = torch.stack([weights[index] @ latents[sources, index] for index in range(6)])
            seen = [decoder.observations(observation=steps[key][worker]) for key in ("next_observation", "observation")]
            (output,) = decoder.network.rest(decoder.network.first(torch.cat([mixture, *seen])).relu())
            torch.testing.assert_close(steps["reward"][worker], 1.1 * output.sigmoid() - 0.1 if family else output)
        if previous is not None:
            redrawn = (tasks["weights"] != previous["weights"]).flatten(1).any(dim=1)
            assert torch.equal(redrawn, steps["position"] == 0), "weights last for exactly one trial"
        previous = tasks


def test_a_mixture_of_finished_trials_lies_between_their_last_posteriors_and_lasts_for_the_trial():
    class Compare(Callback):
        def on_train_batch_end(self, trainer, method, outputs, batch, index):
            trials = method.scale.rows(batch.replayed.reshape(-1, batch.replayed.shape[-1]))
            assert not trials["mask"].all(), "some have ended early"
            torch.testing.assert_close(method.finished.flatten(0, 1), vae.encoder.condition(trials)["latent"])

    vae = small_vae(decoder_input="posterior", batches=2)
    method = small_ldm(vae=vae, mixture_of="finished", mixture_size=2, extrapolation=1)
    fit(None, model=method, steps=3, extra=[Compare()])

    method.finished.copy_(torch.tensor([-1.0, 3.0])[:, None, None])
    mixtures = method.relabeller(8)
    drawn = torch.cat([mixtures.imagine(Stream(seed))["mixture"] for seed in range(30)])
    between = drawn[(drawn > -0.999).any(dim=1) & (drawn < 2.999).any(dim=1)]
    assert 0.45 < len(between) / len(drawn) < 0.75, "3 of 5 pairs have one of each kind"
    assert (between.min(), between.mean(), between.max()) == pytest.approx((-1, 1, 3), abs=0.15)

    data = small_rollouts(rollout_steps=1)
    data.collect(method)
    for _ in range(6):
        mixture, steps = data.state_dict()["workers"]["imagined"]["mixture"], data.collect(method).rollout[:, 0]
        paid = method.scale.restored(vae.reward_decoder.predict(mixture, method.scale.rows(steps), Stream(0)))
        assert torch.equal(paid == steps["reward"], steps["imagined"])
        kept = (data.state_dict()["workers"]["imagined"]["mixture"] == mixture).all(dim=1)
        assert (kept | steps["trial_over"]).all()


@torch.no_grad()
def test_imagined_rewards_reach_the_policy_network_but_never_the_buffer():
    data = small_rollouts(small_grid(), buffer_trials=500)
    method = built(small_ldm(), data)
    for _ in range(5):
        batch = data.collect(method)
    real = torch.tensor([-0.1, 1.0])
    assert torch.equal(~torch.isin(batch.rollout["reward"], real), batch.rollout["imagined"])
    torch.testing.assert_close(at_steps(method.encoder(batch.trials), batch.rollout), batch.rollout["latent"])
    stored = data.state_dict()["buffer"]["trials"]["reward"]
    assert len(stored) == 5 * (data.env_steps // 8 // 8)
    assert torch.isin(stored, real).all()


def test_acting_needs_only_the_policy_network():
    data = small_rollouts()
    method, tasks, actions = built(small_ldm(), data), data.tasks.float(), []
    for _ in range(2):
        draws = {"greedy": False, "stream": Stream(0), "starts": Stream(1)}
        actions.append(run_episode(method, method.prior(len(tasks)), data.family, tasks, **draws)[0]["action"])
        method.vae = None
    assert torch.equal(*actions)


@pytest.mark.parametrize("mixture_of", ["running", "finished"])
@pytest.mark.parametrize("extrapolation", [1, 3])
def test_mixtures_are_of_samples_and_extrapolate_when_asked(mixture_of, extrapolation):
    vae = small_vae()
    settings = {"mixture_of": mixture_of, "mixture_size": 2, "extrapolation": extrapolation}
    method = built(small_ldm(vae=vae, **settings), data := small_rollouts(environments=1000))
    # Every posterior is N(0, 1), so a mixture's variance is the mean sum of its squared weights.
    for parameter in vae.encoder.heads.parameters():
        parameter.data.zero_()
    mixtures = []
    vae.reward_decoder.network.register_forward_pre_hook(lambda _, inputs: mixtures.append(inputs[0]))
    data.collect(method)
    assert float(mixtures[0].var()) == pytest.approx(1 / 2 + extrapolation**2 / 6, rel=0.15)


def test_dropout_is_on_while_imagining_and_in_the_elbo():
    data, vae = small_rollouts(), small_vae(reward_decoder=RewardDecoder(observation_embedding=None, dropout=0.5))
    method, dropped = built(small_ldm(vae=vae), data), []
    vae.reward_decoder.network.register_forward_pre_hook(lambda _, inputs: dropped.append(inputs[1][:, 0, :4] == 0))
    batch = data.collect(method)
    assert float(torch.cat(dropped).float().mean()) == pytest.approx(0.5, abs=0.1)
    vae.losses(batch.replayed[0], Stream(0))
    assert dropped[-1].any()


def test_a2c_gives_rmsprop_to_the_policy_and_adam_to_the_encoder():
    own = built(small_ldm(), small_rollouts()).trainables()
    kinds = [type(own[name].optimiser([torch.zeros(1)])) for name in ("policy", "encoder")]
    assert kinds == [torch.optim.RMSprop, torch.optim.Adam]


def test_pretraining_moves_the_vae_alone():
    moved = []

    class Watch(Callback):
        def on_train_batch_end(self, trainer, method, *_):
            moved.append([part.heads.weight.grad is not None for part in (method.vae.encoder, method.encoder)])

    fit(None, model=small_ldm(pretraining_updates=2), steps=3, extra=[Watch()])
    assert moved == [[True, False], [True, False], [True, True]]
