"""SMAC's losses and two phases, and that the second never needs a reward."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution, kl_divergence

from lit_metarl import InputError, load_agent
from lit_metarl.callbacks import Checkpoints, Evaluation, resume_point
from lit_metarl.cli import main
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.envs import PointRobot, SparsePointRobot
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.evaluation.shift import latent_shift
from lit_metarl.learners import AWAC
from lit_metarl.methods import Method
from lit_metarl.nn import MeanEncoder, ProductEncoder
from lit_metarl.workflows import collect, inspect
from tests.data.test_units import write_points
from tests.methods.test_sac import network
from tests.off_policy import Lever, small_labelling, small_pearl, small_rounds, small_smac
from tests.on_policy import built
from tests.support import fit, load, metric_rows, write_logs


def opened(dataset, method, **settings):
    data = small_labelling(dataset, **settings)
    data.setup("fit")
    built(method, data)
    return data


@pytest.mark.parametrize("q_weight", [0, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_the_advantage_weighted_losses_and_their_gradients(dataset, seed, q_weight):
    method = small_smac()
    rows = opened(dataset, method).training_batch(seed, 0)["transitions"]
    rows = method.double().to_own_device(rows)
    rows["action"] = rows["action"].clamp(-0.99, 0.99)
    torch.manual_seed(seed)
    learner = AWAC(hidden_sizes=[5], discount=0.9, reward_scale=2, advantage_scale=0.1)
    learner.build(Spec(2, 2), 1)
    latent, noise = torch.randn(4, 1).double(), Stream(0).normal(rows["action"])
    extra, _ = latent[:, None].expand(-1, 8, -1), learner.double()

    def policy(observation):
        mean, log_std = network(learner.actor, 0, 0, observation, extra).chunk(2, dim=-1)
        return Normal(mean, log_std.exp()), (mean + log_std.exp() * noise).tanh()

    def q(critics, observation, action):
        return [network(critics, 0, copy, observation, extra, action)[..., 0] for copy in (0, 1)]

    future = torch.minimum(*q(learner.target_critics, rows["next_observation"], policy(rows["next_observation"])[1]))
    logged = q(learner.critics, rows["observation"], rows["action"])
    critics = sum(((value - 2 * rows["reward"] - 0.9 * future.detach()) ** 2).mean() for value in logged)
    normal, action = policy(rows["observation"])
    own = torch.minimum(*q(learner.critics, rows["observation"], action))
    weights = ((torch.minimum(*logged) - own) / 0.1).exp().detach()
    log_prob = TransformedDistribution(normal, TanhTransform()).log_prob(rows["action"]).sum(dim=-1)
    actor = -(weights * log_prob).sum() / weights.sum() - q_weight * own.mean()

    found = {
        learner.critics: (learner.critic_loss(rows, latent, Stream(0)), critics),
        learner.actor: (learner.actor_losses(rows, latent, Stream(0), q_weight)["loss/actor"], actor),
    }
    for part, losses in found.items():
        torch.testing.assert_close(*((loss, *torch.autograd.grad(loss, list(part.parameters()))) for loss in losses))


def test_the_encoder_and_decoder_learn_from_rewards_and_the_kl_in_the_first_phase_only(dataset):
    method, losses, weights = small_smac(kl_weight=0.3, online_q_weight=7), {}, []
    batch = opened(dataset, method, standardise=[]).training_batch(0, 0)
    actor_losses = method.learner.actor_losses
    method.descend = losses.__setitem__
    method.learner.actor_losses = lambda *arguments: weights.append(arguments[-1]) or actor_losses(*arguments)
    method.update(batch, Stream(0))

    rows, (mean, variance) = batch["transitions"], method.posterior(batch["context"])
    latent = (mean + variance.sqrt() * Stream(0).normal(mean))[:, None].expand(-1, 8, -1)
    error = (method.decoder(rows["observation"], rows["action"], latent)[..., 0] - rows["sparse_reward"]) ** 2
    divergence = kl_divergence(Normal(mean, variance.sqrt()), Normal(0, 1)).sum() / 4
    torch.testing.assert_close(losses.pop(("encoder", "decoder")), error.mean() + 0.3 * divergence)
    method.updates = 6
    method.update(batch, Stream(0))
    assert (list(losses), weights) == (["critics", "actor"], [0, 7])


class Lying(SparsePointRobot):
    def step(self, action):
        step = super().step(action)
        # The checks before training replay logs and compare tasks, and are left their true rewards.
        if self.lies:
            step.update({key: torch.rand(len(action)) for key in ("reward", "sparse_reward")})
        return step

    lies = False

    def twin(self):
        twin = super().twin()
        twin.lies = True
        return twin


@pytest.mark.parametrize("rate", [0, 0.01])
def test_random_rewards_in_the_second_phase_change_no_weight(dataset, rate):
    horizon = json.loads((dataset / "manifest.json").read_text())["episode_limit"]
    for run, family in (("true", SparsePointRobot(horizon)), ("random", Lying(horizon))):
        method = small_smac(online_encoder_rate=rate)
        data = fit(dataset, run, model=method, data=small_labelling(dataset, family=family)).datamodule
    assert data._running.lies
    assert data._running.state["steps"].all(), "the training environments were stepped"
    torch.testing.assert_close(load("true")["state_dict"], load("random")["state_dict"], rtol=0, atol=0)
    fit(dataset, "idle", model=small_smac(), data=small_labelling(dataset, explore="none"))
    assert not torch.equal(*(load(run)["state_dict"]["learner.actor.weights.0"] for run in ("true", "idle")))


@pytest.mark.parametrize(
    ("explore", "expected"), [("train", [8, 0]), ("generated", [0, 2]), ("both", [8, 2]), ("none", [0, 0])]
)
def test_which_tasks_are_explored(dataset, explore, expected):
    data = opened(dataset, method := small_smac(), explore=explore, tasks_per_round=99, buffer_rows=999)
    data.training_batch(0, 5)
    assert data.env_steps == 0
    data.batch_at(method, 6)
    episodes = data._memory.transitions.sizes // data.family.horizon
    assert [int((episodes[:8] == 7).sum()), int((episodes[8:] == 10).sum())] == expected
    assert data.env_steps == data.family.horizon * (6 + 7 * sum(expected))


@torch.no_grad()
def test_labels_are_decoded_from_one_z_per_episode_and_mix_with_the_logs(dataset):
    data = opened(dataset, method := small_smac(), tasks_per_round=99, buffer_rows=999, rows_per_task=4000)
    # The label is the first entry of z.
    method.label = lambda observation, action, latent: latent[..., 0]
    data.batch_at(method, 6)
    horizon, buffer = data.family.horizon, data._memory.transitions
    labels = buffer.everything(0)["reward"].view(7, horizon)
    assert len(labels.unique()) == len(labels[:, 0].unique()) == 7
    logs = method.posterior(data.sampler.sample(torch.tensor(data.split["train"][:1]), 256, Stream(0)))
    assert (labels - logs.mean[0, 0]).abs().max() < 4 * logs.variance[0, 0].sqrt() < 0.3
    assert buffer.everything(9)["reward"].unique() == data.generated(method)[1][1, 2]

    mixed = data._mixed(method, buffer, torch.tensor([0, 9]), 4000, Stream(0))["reward"]
    share = 7 * horizon / (7 * horizon + int(data._logged_rows[0]))
    assert torch.isin(mixed[0], labels).float().mean() == pytest.approx(share, abs=0.03)
    assert len(mixed[1].unique()) == 1


@pytest.mark.parametrize(("redraw", "distinct"), [("step", True), ("episode", False)])
def test_z_may_be_drawn_for_every_step(dataset, redraw, distinct):
    data = opened(dataset, method := small_smac(redraw=redraw))
    trial = Trials(method, data, data.family, torch.tensor([0]), repeats=1, episodes=1, greedy=True).run("online")
    assert (len(trial["latent"][0, 0].unique(dim=0)) > 1) == distinct


def test_periods_within_an_episode(dataset):
    data = opened(dataset, method := small_smac(redraw=3, inference_period=4))
    method.encoder.network.layers[-1].weight.data.normal_()
    trials = Trials(method, data, data.family, torch.tensor([0, 1]), repeats=1, episodes=2, greedy=True)
    with torch.no_grad():
        steps = trials.run("online")[:, 0]
        changed = (steps["latent"][0].diff(dim=0) != 0).any(dim=1).nonzero().flatten() + 1
        assert changed.tolist() == list(range(3, data.family.horizon, 3))
        belief = method.begin_episode(method.prior(2), torch.ones(2, dtype=torch.bool), Stream(0))
        for index, step in enumerate(steps.unbind(1)[:7]):
            belief = method.observe(belief, step)
            # It infers after the first step and after the fifth.
            expected = method.posterior(steps[:, : 1 if index < 4 else 5])
            torch.testing.assert_close(belief["mean"], expected.mean)
        torch.testing.assert_close(belief["latent"], expected.sample(belief["noise"][:, 2]))


def test_an_encoder_that_learns_on_is_labelled_for_by_the_one_that_the_first_phase_left(dataset):
    fit(dataset, "first", model=small_smac(), steps=6)
    method = fit(dataset, "both", model=small_smac(online_encoder_rate=0.01)).lightning_module
    left = Method.load_from_checkpoint("first/checkpoints/last.ckpt")
    logs = opened(dataset, small_smac()).training_batch(0, 0)["context"]
    latent = method.infer_latent(logs, Stream(0))
    assert torch.equal(latent, left.infer_latent(logs, Stream(0)))
    step = logs["observation"][:, 0], logs["action"][:, 0], latent
    assert torch.equal(method.label(*step), left.label(*step))
    assert not torch.equal(method.posterior(logs).mean, left.posterior(logs).mean)
    assert not torch.equal(method.decoder.layers[-1].weight, left.decoder.layers[-1].weight)


def test_every_protocol_split_and_shift_is_scored(dataset):
    evaluation = Evaluation(interval=8, protocols=["offline", "online", "buffer"], repeats=2)
    fit(dataset, model=small_smac(), steps=8, evaluation=evaluation)
    names = {name for name, cell in metric_rows("run")[-1].items() if cell}
    scored = ["offline/train", "offline/test", "online/train", "online/test", "online/generated", "buffer/train"]
    assert {f"{each}/return" for each in scored} | {"shift/train/share", "shift/test/online_within"} <= names


def test_the_shift_by_hand(dataset):
    data, posteriors = opened(dataset, method := small_smac()), []
    infer = method.posterior

    def recording(context):
        assert context.shape == (3, 8)
        posteriors.append(infer(context))
        return posteriors[-1]

    method.posterior = recording
    method.double().encoder.network.layers[-1].weight.data.normal_()
    with torch.no_grad():
        found = latent_shift(Trials(method, data, data.family, torch.tensor([0, 4, 9]), 1, 3, greedy=True))
    logged, again, online = ([Normal(m, v.sqrt()) for m, v in zip(*each, strict=True)] for each in posteriors)
    for name, first, second in (("offline", logged, again), ("online", online, logged)):
        pairs = np.array([[kl_divergence(one, other).sum() for other in second] for one in first])
        assert found[f"{name}_within"] == pytest.approx(pairs.trace() / 3)
        assert found[f"{name}_between"] == pytest.approx((pairs.sum() - pairs.trace()) / 6)
    gap = found["offline_between"] - found["offline_within"]
    assert found["share"] == pytest.approx((found["online_within"] - found["offline_within"]) / gap)


def test_it_learns_tasks_that_no_blind_policy_can():
    root = collect(Lever(), "logs", episodes=30, qualities=["random"])
    learner = AWAC(hidden_sizes=[32], learning_rate=0.01, discount=0.5, target_rate=0.1, advantage_scale=0.3)
    settings = {"offline_updates": 120, "kl_weight": 1e-4, "encoder_learning_rate": 0.01, "decoder_sizes": [32]}
    method = small_smac(encoder=ProductEncoder(2, [32]), learner=learner, online_q_weight=10, **settings)
    sizes = {"tasks_per_batch": 8, "rows_per_task": 32, "context_size": 10, "buffer_rows": 999, "updates_per_round": 25}
    data = small_labelling(root, family=Lever(), val_tasks=0, test_tasks="train", generated_tasks=0, **sizes)
    evaluation, checkpoints = Evaluation(interval=160, repeats=50), Checkpoints(interval=None)
    fit(root, model=method, data=data, steps=160, evaluation=evaluation, checkpoints=checkpoints)
    row = metric_rows("run")[-1]
    assert abs(float(row["online/train/episode_1"])) < 1 < 3.5 < float(row["online/train/return"])


def test_a_pearl_runs_replay_becomes_a_dataset():
    data = small_rounds(PointRobot(4), buffer_rows=30)
    buffer = fit(None, model=small_pearl(), data=data).datamodule._memory.transitions
    main(["collect", "--ckpt_path", "run/checkpoints/last.ckpt", "--from_buffer", "--out", "logs"])
    assert inspect("logs").problems == []
    for index, task in enumerate(data.split["train"]):
        episodes = np.stack([np.load(path, allow_pickle=True) for path in Path(f"logs/goal_idx{task}").iterdir()])
        assert episodes.shape == (7, 4, 4), "the ring has cut an eighth short"
        assert np.isin(episodes[..., 2].astype(np.float32), buffer.everything(index)["reward"]).all()
    assert fit("logs", "smac", model=small_smac(), steps=7).datamodule.split == data.split
    with pytest.raises(SystemExit, match="2"):
        main(["collect", "--ckpt_path", "run/checkpoints/best.ckpt", "--from_buffer", "--out", "other"])


def test_settings_that_cannot_work(dataset):
    def refused(message, root=dataset, **settings):
        with pytest.raises(InputError, match=message):
            fit(root, model=small_smac(), data=small_labelling(root, **settings), ckpt_path=resume_point("run"))

    refused("needs an environment", write_logs("logs"))
    refused("context_size is 9999, but a task's logs have", context_size=9999)
    refused("Set generated_tasks", explore="generated", generated_tasks=0)
    unlabelled = write_points("unlabelled", lambda rows, task: rows * [1, 1, 1, 1, 0, 1, 1])
    refused("SMAC needs labelled logs", unlabelled, family="point-robot", task_list="focal", task_count=5)
    with pytest.raises(InputError, match="must give a posterior"):
        small_smac(encoder=MeanEncoder())
    assert not Path("run").exists()


@pytest.mark.parametrize("sparse_context", [None, False])
def test_in_a_sparse_family_only_a_privileged_agent_reads_the_dense_reward(dataset, sparse_context):
    fit(dataset, model=small_smac(sparse_context=sparse_context), data=small_labelling(dataset))

    def latent(sparse, dense):
        agent = load_agent("run")  # A new one each time, so that all draw the same z.
        agent.act([0, 0])
        agent.observe([0, 0], sparse, truncated=True, info={"dense_reward": dense})
        return agent.latent.tolist()

    moved = [latent(0, -0.5) != latent(*rewards) for rewards in ((0.9, -0.5), (0, -1.5))]
    assert moved == [sparse_context is None, sparse_context is False]


def test_consecutive_contexts_chain_and_have_one_source(dataset):
    data = opened(dataset, method := small_smac(), consecutive_contexts=True, tasks_per_round=99, tasks_per_batch=200)
    method.label = lambda observation, action, latent: torch.ones(len(action))
    for step, batch in ((0, data.training_batch(0, 0)), (6, data.batch_at(method, 6))):
        context = batch["context"]
        following = context["observation"][:, 1:]
        assert ((following == context["next_observation"][:, :-1]) | (following == 0)).all()
        labelled = (context["reward"] == 1).float().mean(dim=1)
        assert labelled.unique().tolist() == ([0, 1] if step else [0])
