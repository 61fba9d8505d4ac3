"""PEARL's posterior and losses, what its rounds collect, and what adaptation may see."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, Evaluation, Plots
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.envs import PointRobot
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.learners import BRAC, SoftActorCritic
from lit_metarl.methods import FOCAL
from lit_metarl.nn import MeanEncoder, ProductEncoder, RecurrentEncoder
from lit_metarl.nn.posteriors import Gaussian
from tests.off_policy import Lever, small_pearl, small_rounds
from tests.on_policy import built
from tests.support import data_state, fit, load, metric_rows


def masked_context(seed):
    torch.manual_seed(seed)
    mask = torch.rand(3, 6) < 0.5
    mask[:, 2] = True
    return torch.randn(3, 6, 4).double(), mask


@given(seed=st.integers(0, 999))
def test_the_product_of_gaussians_by_hand(seed):
    (context, mask), encoder = masked_context(seed), ProductEncoder(2, [5])
    encoder.build(4)
    encoder.double().network.layers[-1].weight.data.normal_()
    for found, rows, seen in zip(encoder(context, mask), context, mask, strict=True):
        outputs = encoder.network(rows[seen]).detach().numpy()
        precisions = 1 / np.log1p(np.exp(outputs[:, 2:]))
        expected = [np.average(outputs[:, :2], axis=0, weights=precisions), 1 / precisions.sum(axis=0)]
        np.testing.assert_allclose(found.detach(), np.concatenate(expected))


@given(seed=st.integers(0, 999))
def test_the_recurrent_encoder_skips_masked_rows_and_minds_the_order(seed):
    (context, mask), encoder = masked_context(seed), RecurrentEncoder(2, [16, 16])
    encoder.build(4)
    for found, rows, seen in zip(encoder.double()(context, mask), context, mask, strict=True):
        torch.testing.assert_close(found, encoder(rows[None, seen], seen[None, seen])[0])
    assert not torch.allclose(*(encoder(rows, mask | True) for rows in (context, context.flip(1))))


@given(seed=st.integers(0, 999))
def test_the_divergence_is_torchs(seed):
    torch.manual_seed(seed)
    first, second = (Gaussian(torch.randn(3, 2), torch.rand(3, 2) + 0.01) for _ in range(2))
    ours, theirs = (Normal(each.mean, each.variance.sqrt()) for each in (first, second))
    torch.testing.assert_close(first.divergence(second), kl_divergence(ours, theirs).sum(dim=-1))
    torch.testing.assert_close(first.divergence(), kl_divergence(ours, Normal(0, 1)).sum(dim=-1))


@pytest.mark.parametrize("learner", [BRAC, SoftActorCritic])
@pytest.mark.parametrize("encoder", [ProductEncoder, MeanEncoder])
def test_the_encoder_learns_from_the_critics_and_the_kl_alone(learner, encoder):
    data, losses = small_rounds(), {}
    method = built(small_pearl(encoder=encoder(3, [8]), learner=learner(hidden_sizes=[8]), kl_weight=0.7), data)
    method.descend = losses.__setitem__
    batch, weights = data.training_batch(method, 0), list(method.encoder.parameters())
    metrics = method.update(batch, Stream(0))

    posterior, expected = method.posterior(batch["context"]), metrics["loss/critics"]
    if encoder is ProductEncoder:
        divergence = kl_divergence(Normal(posterior.mean, posterior.variance.sqrt()), Normal(0, 1))
        expected = expected + 0.7 * divergence.sum() / 4
    torch.testing.assert_close(losses.pop(("critics", "encoder")), expected)
    assert torch.autograd.grad(metrics["loss/critics"], weights)[0].any()
    assert losses
    assert all(torch.autograd.grad(loss, weights, allow_unused=True)[0] is None for loss in losses.values())


def test_z_is_drawn_once_per_episode_and_at_first_from_the_prior():
    data = small_rounds(PointRobot(4))
    method = built(small_pearl(), data)
    trials = Trials(method, data, data.family, torch.tensor([0]), repeats=2000, episodes=2, greedy=True).run("online")
    latents, posterior = trials["latent"], method.posterior(trials[:, 0])
    assert torch.equal(latents, latents[:, :, :1].expand_as(latents))
    for noise in (latents[:, 0, 0], (latents[:, 1, 0] - posterior.mean) / posterior.variance.sqrt()):
        assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 1), abs=0.05)
    assert posterior.variance.max() < 0.3


def test_a_round_replaces_its_tasks_contexts_and_extra_episodes_are_never_context():
    settings = {"warm_up_episodes": 5, "prior_episodes": 2, "extra_episodes": 3, "tasks_per_round": 2}
    data, contexts = small_rounds(PointRobot(4), buffer_rows=100, **settings), []
    method = built(small_pearl(), data)
    condition = method.condition
    method.condition = lambda context: condition(contexts.append(context) or context)
    data.training_batch(method, 0)
    kept, everything = data._memory.contexts, data._memory.transitions
    assert sorted(zip(kept.sizes.tolist(), everything.sizes.tolist(), strict=True)) == [(12, 44)] * 2 + [(20, 20)] * 6
    assert data.env_steps == 8 * 20 + 2 * 24
    assert [len(context) for context in contexts] == [2, 6]
    for task in (kept.sizes == 12).nonzero().flatten().tolist():
        rewards = everything.everything(task)["reward"]
        assert torch.equal(kept.everything(task)["reward"], rewards[20:32])
        # One posterior episode saw this task's prior ones, and three extra ones saw those and it.
        assert torch.isin(contexts[0]["reward"], rewards[20:28]).all(dim=1).sum() == 1
        assert torch.isin(contexts[1]["reward"], rewards[20:32]).all(dim=1).sum() == 3
    assert not torch.isin(contexts[1]["reward"], contexts[0]["reward"]).all()


def test_a_sparse_context_hides_the_dense_reward_which_the_critics_keep():
    data = small_rounds("sparse-point-robot")
    method = built(small_pearl(sparse_context=True), data)
    batch = data.training_batch(method, 0)
    assert (batch["transitions", "reward"] < 0).all()
    changed = batch["context"].copy().set("reward", batch["context", "reward"] + 1)
    assert torch.equal(method.posterior(changed).mean, method.posterior(batch["context"]).mean)


@given(added=st.integers(1, 20), rows=st.integers(1, 7))
def test_an_ordered_context_is_consecutive_also_in_a_ring_that_has_wrapped(added, rows):
    buffer = ReplayBuffer(Spec(1, 1), 2, 7)
    buffer.add(torch.zeros(added, dtype=torch.long), torch.arange(float(added))[:, None].expand(-1, 5))
    drawn = buffer.sample(torch.tensor([0] * 60 + [1]), rows, Stream(0), ordered=True)
    assert drawn["mask"].all(dim=1).tolist() == [True] * 60 + [False]
    assert drawn["reward"][:60].unique().tolist() == list(range(added))[-7:]
    assert rows > added or (drawn["reward"][:60].diff() == 1).all()


def test_adaptation_sees_only_its_own_episodes_and_leaves_the_buffers_alone():
    trainer = fit(None, model=small_pearl(), evaluation=Evaluation(interval=None))
    data, method, before = trainer.datamodule, trainer.model, data_state(load("run"))

    def adapt(*tasks):
        return Trials(method, data, data.family, torch.tensor(tasks), repeats=1, episodes=3, greedy=True)

    together = adapt(*data.split["train"]).run("online")
    adapt(*data.split["train"]).run("buffer")
    torch.testing.assert_close(data.state_dict()["buffer"], before["buffer"], rtol=0, atol=0)
    data._memory = None
    alone = adapt(data.split["train"][3]).run("online")[0]
    torch.testing.assert_close(alone["action"][alone["mask"]], together[3]["action"][alone["mask"]])


def test_the_buffer_protocol_scores_training_tasks_from_their_own_contexts():
    evaluation = Evaluation(interval=2, protocols=["buffer", "online"], repeats=1, save_trajectories=True)
    data = fit(None, model=(method := small_pearl()), steps=2, evaluation=evaluation, plots=Plots()).datamodule
    row = metric_rows("run")[-1]
    assert {name.split("/")[1] for name in row if name.startswith("buffer/")} == {"train"}
    assert row["online/test/episode_3"]
    assert load("run", "best")["best_by"] == "max of online/val/return"
    tasks = torch.tensor(data.split["train"])
    context = data.buffer_context(method, tasks, 5, Stream(0))
    distances = (context["next_observation"] - data.tasks[tasks, None].float()).norm(dim=-1)
    torch.testing.assert_close(context["reward"], -distances)


def test_it_learns_tasks_that_no_blind_policy_can():
    learner = SoftActorCritic(hidden_sizes=[32], learning_rate=0.01, discount=0.5, target_rate=0.1, temperature=0.01)
    method = small_pearl(encoder=ProductEncoder(2, [32]), learner=learner, kl_weight=1e-4, encoder_learning_rate=0.01)
    rounds = {"updates_per_round": 50, "tasks_per_round": 2, "prior_episodes": 20, "buffer_rows": 999}
    evaluation, checkpoints = Evaluation(interval=200, repeats=50, splits=["train"]), Checkpoints(interval=None)
    data = small_rounds(Lever(), task_count=2, tasks_per_batch=16, **rounds)
    fit(None, model=method, data=data, steps=200, evaluation=evaluation, checkpoints=checkpoints)
    row = metric_rows("run")[-1]
    assert abs(float(row["online/train/episode_1"])) < 1 < 3.5 < float(row["online/train/return"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small_rounds(context_size=17), "context_size is 17, but a round leaves a task at most 16"),
        (lambda: small_rounds(prior_episodes=0), "prior_episodes is 0"),
        (lambda: small_pearl(learner=BRAC(mode="value")), "mode to none"),
        (lambda: FOCAL(encoder=ProductEncoder()), "must be deterministic"),
    ],
    ids=range(4),
)
def test_settings_that_cannot_work(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(("draws", "lengths"), [(1, [20]), (3, [7, 7, 6]), (5, [4] * 5), (30, [1] * 20)])
def test_an_episode_is_shared_among_draws_from_the_posterior_that_it_began_with(draws, lengths):
    data = small_rounds(PointRobot(horizon=20))
    method, tasks = built(small_pearl(draws_per_episode=draws), data), data.tasks[:1].float().expand(400, -1)
    settings = {"greedy": True, "stream": Stream(0), "starts": Stream(1)}
    belief = method.prior(len(tasks))
    for _ in range(2):
        episode, belief = run_episode(method, belief, data.family, tasks, **settings)
        assert episode["latent"].unique_consecutive(dim=1, return_counts=True)[1].tolist() == lengths
        noise = (episode["latent"] - belief["mean"][:, None]) / belief["variance"][:, None].sqrt()
        assert [float(each) for each in torch.std_mean(noise[:, -1])] == pytest.approx([1, 0], abs=0.1)
    assert belief["variance"].max() < 0.5


def test_an_empty_buffer_gives_the_prior():
    data = small_rounds()
    method = built(small_pearl(), data)
    context = data.buffer_context(method, torch.tensor(data.split["train"]), 4, Stream(0))
    belief = method.begin_episode(method.condition(context), torch.ones(8, dtype=torch.bool), Stream(0))
    assert (belief["mean"].abs().max(), belief["variance"].min()) == (0, 1)


def test_short_episodes_are_made_up_for_until_a_context_is_full():
    data = small_rounds(warm_up_episodes=1, tasks_per_round=4, context_size=16, buffer_rows=99)
    data.training_batch(built(small_pearl(), data), 0)
    assert 16 <= data._memory.contexts.sizes.min() < data._memory.contexts.sizes.max() < 16 + 3 * 4


def test_what_follows_an_episodes_end_never_reaches_the_posterior():
    data = small_rounds()
    method = built(small_pearl(), data)
    context = data.training_batch(method, 0)["context"].clone()
    context["mask"][:, 5:], context["reward"][:, 5:] = False, torch.nan
    everywhere = torch.ones(4, dtype=torch.bool)
    latents = [
        method.begin_episode(method.condition(rows), everywhere, Stream(0)) for rows in (context, context[:, :5])
    ]
    torch.testing.assert_close(latents[0]["latent"], latents[1]["latent"])


def test_held_out_tasks_have_no_buffer_to_be_scored_from():
    with pytest.raises(InputError, match="test tasks have no buffer"):
        fit(None, model=small_pearl(), evaluation=Evaluation(protocols=["buffer"], splits=["test"]))
