"""CSRO, CORRO, UNICORN, BOReL and the offline baselines."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, Trainer
from torch.distributions import Normal, kl_divergence

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, Evaluation, Latents
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform, run_episode
from lit_metarl.data.datasets.trials import LoggedEpisodes
from lit_metarl.envs import CheetahDir, CheetahVel, PointRobot, Semicircle, SparseSemicircle
from lit_metarl.learners import IQL, TD3BC, VAE
from lit_metarl.methods import CORRO, CSRO, FOCAL, UNICORN, BOReL, OfflineBlind, OfflineOracle, SupervisedUNICORN
from lit_metarl.methods.offline.base import HELD_OUT
from lit_metarl.needs import LoggedTrials
from lit_metarl.nn import (
    GRU,
    GeneratedOutcomes,
    MeanEncoder,
    NoisyEncoder,
    NoisyRewards,
    ProductEncoder,
    RewardDecoder,
    TrialEncoder,
    UnitEncoder,
)
from lit_metarl.workflows import collect
from tests.off_policy import Lever
from tests.offline import LEARNERS, OFFLINE, small_borel, small_corro, small_csro, small_supervised, small_unicorn
from tests.support import MaxEncoder, fit, load, small_data, small_focal, write_logs

EVERY = OFFLINE | {"focal": small_focal, "offline blind": OfflineBlind}


def prepared(method, dataset, **settings):
    """With random weights in float64, and a batch. It reads the dense reward, by default in the logs' own units."""
    data = small_data(dataset, **{"standardise": []} | settings)
    data.trainer = Trainer(accelerator="cpu", barebones=True)
    data.trainer.strategy.connect(method)
    data.setup("fit")
    method.ensure_built(replace(data.spec, sparse=False))
    torch.manual_seed(0)
    for parameter in method.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return method.requires_grad_(False), method.to_own_device(data.training_batch(0, 0, method.needs))


def mlp(network, *inputs):
    hidden = np.concatenate(inputs, axis=-1)
    for index, layer in enumerate(network.layers):
        hidden = (np.maximum(hidden, 0) if index else hidden) @ layer.weight.numpy().T + layer.bias.numpy()
    return hidden


def columns(rows):
    return [
        rows[key].numpy().reshape(*rows.shape, -1) for key in ("observation", "action", "reward", "next_observation")
    ]


def log_softmax(scores):
    return scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def noise(*shape):
    return Stream(0).normal(torch.empty(shape).double()).numpy()


def descents(method, batch, update=0):
    losses, method.updates = {}, update
    method.descend = losses.__setitem__
    method.update(batch, Stream(0))
    return losses


# Losses


def test_csros_losses(dataset):
    method, batch = prepared(small_csro(information_weight=7, encoder_loss_weight=3), dataset)
    observation, action, reward, _ = columns(batch["context"])
    embedded = np.tanh(mlp(method.encoder.network, observation, action, reward))
    mean, spread = np.split(np.tanh(mlp(method.estimator, observation, action)), 2, axis=-1)
    variance = np.log1p(np.exp(spread))
    pairs = (embedded[:, None] - mean[:, :, None]) ** 2 / variance[:, :, None]
    bound = pairs.mean() - np.einsum("miiz->miz", pairs).mean()
    metric = method.encoder_loss(torch.tensor(embedded.mean(axis=1)), batch["task"]).item()
    losses = descents(method, batch)
    assert list(losses)[:2] == ["estimator", "encoder"]
    assert losses["estimator"].item() == pytest.approx(
        ((embedded - mean) ** 2 / variance + np.log(variance)).mean() / 2
    )
    assert losses["encoder"].item() == pytest.approx(3 * metric + 7 * bound)


def noisy_latents(method, batch):
    spread = np.exp(method.encoder.log_variance.numpy() / 2)
    return np.tanh(mlp(method.encoder.network, *columns(batch["context"])) + spread * noise(4, 8, 3)).mean(axis=1)


def test_unicorns_losses(dataset):
    method, batch = prepared(small_unicorn(encoder_loss_weight=0.4, state_weight=2), dataset)
    (observation, action, reward, following), latent = columns(batch["context"]), noisy_latents(method, batch)
    expected = 0.4 * method.encoder_loss(torch.tensor(latent), batch["task"]).item()
    for name, weight, outcome in (("reward", 1, reward), ("state", 2, following - observation)):
        output = torch.tensor(mlp(method.decoders[name], latent[:, None].repeat(8, axis=1), observation, action))
        mean, spread = output.chunk(2, dim=-1)
        log_prob = Normal(mean, (3 * (spread / 6).tanh()).exp()).log_prob(torch.tensor(outcome))
        expected -= weight * (log_prob + np.log(2 * np.pi) / 2).sum(dim=-1).mean().item()
    assert descents(method, batch)["encoder"].item() == pytest.approx(expected)


def test_supervised_unicorns_loss(dataset):
    method, batch = prepared(small_supervised(), dataset)
    chances = log_softmax(mlp(method.classifier, noisy_latents(method, batch)))
    assert descents(method, batch)["encoder"].item() == pytest.approx(-chances[range(4), batch["task"]].mean())


@pytest.mark.parametrize("variance", [0.1, 1, 10])
def test_the_noisy_encoder_acts_on_its_expected_value(variance):
    encoder, rows = NoisyEncoder(1), torch.linspace(-8, 8, 33)[:, None, None].expand(-1, 40_000, 1)
    encoder.build(1)
    encoder.network, mask = torch.nn.Identity(), torch.ones(33, 40_000, dtype=torch.bool)
    encoder.log_variance.data.fill_(np.log(variance))
    torch.testing.assert_close(encoder(rows, mask), encoder.sample(rows, mask, Stream(0)), atol=0.04, rtol=0)


def test_corros_generator_loss(dataset):
    method, batch = prepared(small_corro(), dataset)
    observation, action, reward, following = rows = columns(batch["transitions"])
    mean, log_variance = np.split(mlp(method.negatives.encoder, *rows), 2, axis=-1)
    decoded = mlp(method.negatives.decoder, observation, action, mean + np.exp(log_variance / 2) * noise(4, 8, 2))
    kl = kl_divergence(Normal(torch.tensor(mean), torch.tensor(np.exp(log_variance / 2))), Normal(0, 1))
    expected = ((decoded[..., :1] - reward) ** 2).mean() + ((decoded[..., 1:] - following) ** 2).mean()
    assert descents(method, batch)["negatives"].item() == pytest.approx(expected + 0.2 * kl.sum().item() / 32)


@pytest.mark.parametrize("generated", [True, False])
def test_corros_contrastive_loss(dataset, generated):
    method, batch = prepared(
        small_corro() if generated else small_corro(negatives=NoisyRewards(0.7), other_tasks=False), dataset
    )
    anchor, positive = (unit(mlp(method.encoder.network, *columns(batch[key]))) for key in ("transitions", "context"))
    observation, action, reward, following = (part[:, :, None].repeat(3, 2) for part in columns(batch["transitions"]))
    if generated:
        outcome = [mlp(method.negatives.decoder, observation, action, noise(4, 8, 3, 2))]
    else:
        outcome = [reward + 0.7 * noise(4, 8, 3, 1), following]
    negatives = unit(mlp(method.encoder.network, observation, action, *outcome))
    right = np.exp((anchor * positive).sum(axis=-1) / 0.1)
    wrong = np.exp(np.einsum("mbz,mbkz->mbk", anchor, negatives) / 0.1).sum(axis=-1)
    for slot, other in np.argwhere(batch["task"].numpy()[:, None] != batch["task"].numpy()):
        wrong[slot] += generated * np.exp((anchor[slot] * positive[other]).sum(axis=-1) / 0.1)
    assert descents(method, batch, 2)["encoder"].item() == pytest.approx(-np.log(right / (right + wrong)).mean())

    weights = np.exp(log_softmax(positive @ method.encoder.pooling.weight.numpy()[0]))
    np.testing.assert_allclose(method.posterior(batch["context"]).mean, np.einsum("mc,mcz->mz", weights, positive))


def beliefs_step_by_step(method, trials):
    """(M, T + 1, 2Z), as the agent forms them when it acts."""
    beliefs = [method.prior(len(trials))]
    for step in trials.unbind(1):
        beliefs.append(method.observe(beliefs[-1], step))
    return torch.stack([belief["latent"] for belief in beliefs], dim=1)


def test_borels_loss(dataset):
    method = small_borel()
    method.vae.prefixes = None
    method, batch = prepared(method, dataset, standardise=["observations"])
    trials, decoder = batch["trials"], method.vae.reward_decoder
    mean, log_variance = beliefs_step_by_step(method, trials).chunk(2, dim=-1)
    spread, expected, before = (log_variance / 2).exp(), 0, Normal(0, 1)
    for step, latent in enumerate((mean + spread * torch.tensor(noise(4, 41, 2))).unbind(1)):
        guesses = [decoder.predict(latent, row, Stream(0)) for row in method.scale.rows(trials).unbind(1)]
        now = Normal(mean[:, step], spread[:, step])
        expected += (torch.stack(guesses, 1) - trials["sparse_reward"]).square().sum()
        expected, before = expected + 0.3 * kl_divergence(now, before).sum(), now
    (loss,) = descents(method, batch).values()
    torch.testing.assert_close(loss, expected / 4)


def test_borels_learner_sees_the_beliefs_that_the_agent_acts_on(dataset):
    method, batch = prepared(small_borel(), dataset, standardise=["observations", "rewards"])
    descents(method, batch, 6)
    beliefs = beliefs_step_by_step(method, batch["trials"])
    spread, mean = torch.std_mean(beliefs[:, 1:], dim=(0, 1), correction=0)
    beliefs, relabelled = (beliefs - mean) / spread, method.relabel_states(batch, method.posteriors(batch))
    for part in ("transitions", "extra"):
        for slot, rows in enumerate(relabelled[part].unbind(0)):
            logged = batch["trials"][slot][rows["position"]]
            for later, key in enumerate(["observation", "next_observation"]):
                expected = torch.cat([method.scale(logged[key]), beliefs[slot, rows["position"] + later]], dim=-1)
                torch.testing.assert_close(rows[key], expected, atol=1e-5, rtol=1e-5)
            torch.testing.assert_close(rows["reward"], method.scale.reward(logged["reward"]))


def test_held_out_losses_leave_the_estimator_alone(dataset):
    method, batch = prepared(small_csro(), dataset)
    assert descents(method, batch)["estimator"] == method.task_losses(batch, Stream(0), HELD_OUT)[1]["estimator"]
    method.descend = None
    assert "information" in method.held_out_losses(batch, Stream(0))


# Relabelling


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_relabelled_trial_begins_with_another_training_tasks_episode_and_pays_as_its_own(dataset, share):
    data = small_data(dataset)
    data.setup("fit")
    train = torch.tensor(data.split["train"])
    tasks = train.repeat(50)
    trials = LoggedEpisodes(data.dataset).trials(tasks, BOReL(relabel_for_vae=share).needs.trials, 0, Stream(0))
    distances = (trials["next_observation"] - data.tasks[tasks, None].float()).norm(dim=-1)
    torch.testing.assert_close(trials["reward"], -distances)
    torch.testing.assert_close(trials["sparse_reward"], (1 - distances / 0.2).clamp(min=0), atol=1e-5, rtol=0)
    assert trials["truncated"].nonzero()[:, 1].unique().tolist() == [19, 39]

    logs = data.sampler.episodes(torch.arange(11), 200, Stream(1))["action"]
    owners = {episode.numpy().tobytes(): task for task in range(11) for episode in logs[task]}
    first, second = (
        torch.tensor([owners[episode.numpy().tobytes()] for episode in half]) for half in trials["action"].chunk(2, 1)
    )
    assert torch.equal(second, tasks)
    assert set(first.tolist()) == set(data.split["train"])
    assert (first != tasks).float().mean() == pytest.approx(share, abs=0.07 * (share == 0.5))


def test_trials_of_uneven_episodes_have_their_padding_at_the_end():
    data = small_data(write_logs("logs", files=3, lengths=(5, 2, 3)), episode_limit=5)
    data.setup("fit")
    trials = LoggedEpisodes(data.dataset).trials(torch.tensor([1] * 99), LoggedTrials(2), 0, Stream(0))
    assert set(trials["mask"].sum(dim=1).tolist()) == {4, 5, 6, 7, 8, 10}
    for trial in trials.unbind(0):
        steps = trial[: int(trial["mask"].sum())]
        ends = (steps["terminated"] | steps["truncated"]).nonzero()[:, 0]
        assert steps["mask"].all()
        assert ends[-1] == len(steps) - 1
        assert steps["truncated"][ends].tolist() == (steps["reward"][ends] % 100 == 0).tolist()


@pytest.mark.parametrize("family", [PointRobot(), SparseSemicircle(30, 0.9), CheetahVel(30), CheetahDir(30)], ids=type)
def test_a_reward_function_gives_what_the_family_pays(family):
    tasks, agent = family.task_list(count=6).float(), Uniform(family, torch.device("cpu"))
    steps, _ = run_episode(
        agent, agent.prior(len(tasks)), family, tasks, greedy=False, stream=Stream(0), starts=Stream(1)
    )
    errors = (family.reward_of(tasks, steps) - steps["reward"]).abs()
    assert errors[:, 1:].max() < 1e-4
    assert errors[:, 0].max() < 0.06


def test_relabelling_needs_a_reward_function():
    windy = collect("point-robot-wind", "windy", task_count=5, episodes=1)
    for logs, message in ((windy, "point-robot-wind has none"), (write_logs("logs"), "has no family")):
        with pytest.raises(InputError, match=f"Relabelling.*{message}.*relabel_for_vae"):
            fit(logs, model=small_borel(relabel_for_learner=0))
    doubled = Semicircle()
    doubled.reward_of = lambda *given: 2 * Semicircle().reward_of(*given)
    with pytest.raises(InputError, match="logs' own reward function"):
        fit(
            None,
            model=small_borel(),
            data=small_data(collect(doubled, "arc", task_count=5, episodes=1), family=doubled),
        )
    assert fit("logs", model=small_borel(relabel_for_vae=0, relabel_for_learner=0)).global_step == 12


# Training


class Moved(Callback):
    """The networks that each update changed."""

    def __init__(self):
        self.names = []

    def weights(self, method):
        parts = method.trainables().items()
        return {name: torch.nn.utils.parameters_to_vector(part.network.parameters()) for name, part in parts}

    def on_train_batch_start(self, trainer, method, *_):
        self.before = self.weights(method)

    def on_train_batch_end(self, trainer, method, *_):
        self.names.append({name for name, now in self.weights(method).items() if not now.equal(self.before[name])})


def test_each_stage_trains_its_own_networks(dataset):
    quiet = {"evaluation": Evaluation(interval=None), "steps": 8}
    fit(dataset, "corro", model=small_corro(), extra=[moved := Moved()], **quiet)
    last = {"pooling", "critics"}
    assert moved.names == [{"negatives"}] * 2 + [{"encoder"}] * 4 + [last, last | {"actor"}]
    # The learner's decay begins with its stage.
    assert load("corro")["optimizer_states"][-1]["param_groups"][0]["lr"] == pytest.approx(3e-3 * 29 / 30)
    fit(dataset, "csro", model=small_csro(encoder_updates=3), extra=[moved := Moved()], **quiet)
    first, last = {"encoder", "estimator"}, {"actor", "critics", "value"}
    assert moved.names == [first] * 2 + [first | last] + [last] * 5
    fit(dataset, "borel", model=small_borel(learner=LEARNERS["iql"]()), extra=[moved := Moved()], **quiet)
    assert moved.names == [{"vae_encoder", "reward_decoder"}] * 6 + [{"actor", "critics", "value"}] * 2


def test_the_classifier_is_never_asked_about_a_held_out_task(dataset):
    trainer = fit(dataset, model=small_supervised(), data=small_data(dataset, shuffle_tasks=False), steps=1)
    assert "loss/test/action_error" in trainer.callback_metrics


def test_an_encoders_own_forward_is_what_trains(dataset):
    class Shifted(MeanEncoder):
        def forward(self, context, mask):
            return super().forward(context, mask) + 100

    method, batch = prepared(small_focal(encoder=Shifted(3, [8])), dataset)
    assert method.task_losses(batch, Stream(0), HELD_OUT)[0].min() > 99


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
def test_every_method_takes_every_learner(dataset, make, learner):
    protocols = ["offline", "online", "non_prior", "shifted"]
    evaluation = Evaluation(interval=99, protocols=protocols, splits=["val"], repeats=1, episodes=2)
    callbacks = {"evaluation": evaluation, "checkpoints": Checkpoints(interval=None), "latents": Latents(interval=None)}
    trainer = fit(dataset, model=make(learner=learner()), steps=8, extra=[moved := Moved()], **callbacks)
    assert {"actor", "critics"} <= moved.names[-1]
    assert all(trainer.callback_metrics[f"{protocol}/val/return"] >= 0 for protocol in protocols)


def lever_methods():
    learner = partial(IQL, hidden_sizes=[16], learning_rate=2e-2, discount=0, advantage_weight=10)
    rate = {"encoder_learning_rate": 2e-2}
    encoder = TrialEncoder(sequence=GRU(16), latent_size=2)
    vae = VAE(encoder=encoder, reward_decoder=RewardDecoder(hidden_sizes=[16]), kl_weight=0.05, learning_rate=1e-2)
    return {
        "focal": FOCAL(encoder=MeanEncoder(2, [16], "fan_in"), learner=learner(), **rate),
        "csro": CSRO(encoder=MeanEncoder(2, [16], "fan_in"), learner=learner(), estimator_sizes=[8], **rate),
        "corro": CORRO(
            encoder=UnitEncoder(2, [16]),
            negatives=NoisyRewards(),
            learner=learner(),
            encoder_updates=40,
            negatives_per_row=2,
            temperature=0.5,
            other_tasks=True,
            **rate,
        ),
        "unicorn": UNICORN(encoder=NoisyEncoder(2, [16]), learner=learner(), state_weight=0, **rate),
        "supervised": SupervisedUNICORN(encoder=NoisyEncoder(2, [16]), learner=learner(), **rate),
        "borel": BOReL(vae=vae, learner=learner(), vae_updates=40, relabel_for_vae=0),
        "oracle": OfflineOracle(learner=TD3BC(hidden_sizes=[16], learning_rate=2e-2, discount=0)),
    }


@pytest.mark.parametrize("name", lever_methods())
def test_it_learns_what_no_blind_policy_can(name):
    logs = collect(Lever(), "logs", episodes=20, qualities=["medium"])
    data = small_data(logs, family=Lever(), val_tasks=0, test_tasks="train", tasks_per_batch=16)
    evaluation = Evaluation(interval=100, protocols=["offline"], splits=["train"])
    trainer = fit(logs, model=lever_methods()[name], data=data, steps=100, evaluation=evaluation)
    # A blind policy averages 0, and an oracle gets 4.
    assert trainer.callback_metrics["offline/train/return"] > 1.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CSRO(encoder=MaxEncoder()), "embedding of each row"),
        (lambda: CORRO(encoder=MeanEncoder()), "Use a UnitEncoder"),
        (lambda: UNICORN(encoder=ProductEncoder()), "UNICORN's encoder must be deterministic"),
        (lambda: BOReL(relabel_for_vae=2), "between 0 and 1"),
        (lambda: fit(write_logs("logs"), model=OfflineOracle()), "Set data.family"),
        (lambda: fit(collect(Semicircle(1), "logs", task_count=5), model=small_borel()), "most have 1"),
    ],
    ids=range(6),
)
def test_bad_settings(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_corro_with_its_authors_batches(dataset):
    negatives = GeneratedOutcomes(hidden_sizes=[8], updates=2, rows_per_task=3)
    method = small_corro(negatives=negatives, anchors_per_task=2, decay=False, updates_per_draw=3)
    method, batch = prepared(method, dataset)
    rows = method.features(batch["transitions"])
    torch.testing.assert_close(method.pairs(batch), (rows[:, :2], rows[:, 2:4]))
    assert method.negatives.loss(rows, Stream(0)) == method.negatives.loss(rows[:, :3], Stream(0))
    assert {method.trainables()[name].rate_at(5) for name in ("negatives", "encoder")} == {3e-4}
    (data := small_data(dataset)).setup("fit")
    batches = [data.training_batch(0, update, method.needs) for update in range(4, 11)]
    same = [one["task"].equal(other["task"]) for one, other in pairwise(batches)]
    assert same == [False, False, True, True, False, True], "the learner begins at update 6"
    assert not batches[2]["transitions", "action"].equal(batches[3]["transitions", "action"])
    method.anchors_per_task = 99
    with pytest.raises(InputError, match="rows_per_task to twice that"):
        method.pairs(batch)


def test_a_context_may_be_one_whole_episode_in_training_and_in_scoring(dataset):
    (data := small_data(dataset, episode_contexts=True, context_size=20)).setup("fit")
    for context in (data.training_batch(0, 0)["context"], data.logs(small_focal(), torch.arange(11), 20, Stream(0))):
        torch.testing.assert_close(context["observation"][:, 1:], context["next_observation"][:, :-1])


def test_csros_estimator_starts_as_its_encoder_does(dataset):
    (data := small_data(dataset)).setup("fit")
    (method := CSRO()).ensure_built(data.spec)
    for network in (method.estimator, method.encoder.network):
        assert network.layers[0].weight.abs().max().item() == pytest.approx(200**-0.5, rel=0.02)
