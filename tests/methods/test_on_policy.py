"""What the on-policy methods learn, which loss reaches which network, and what they refuse."""

from pathlib import Path

import pytest
import torch
from tensordict import TensorDict

from lit_metarl import InputError
from lit_metarl.callbacks import Checkpoints, Evaluation, resume_point
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.learners import A2C, PPO
from lit_metarl.methods import BeliefOracle, TaskBlind, TaskOracle
from lit_metarl.nn import GRU, LSTM, CellDecoder, RewardDecoder, StateDecoder, Transformer
from tests.on_policy import (
    Doors,
    built,
    small_encoder,
    small_grid,
    small_ldm,
    small_policy,
    small_rl2,
    small_rollouts,
    small_vae,
    small_varibad,
)
from tests.processes import warm_command
from tests.support import fit, load, metric_rows, small_data, small_focal, write_config


def quick(kind=PPO, **settings):
    return kind(learning_rate=1e-2, time_limit="terminal", **settings)


def quick_vae():
    decoder = RewardDecoder(hidden_sizes=[16])
    return small_vae(reward_decoder=decoder, learning_rate=1e-2, kl_weight=0.01, trials_per_batch=32, batches=3)


def returns_after(model, data, steps):
    evaluation = Evaluation(interval=steps, repeats=1, splits=["train"])
    fit(None, model=model, data=data, steps=steps, evaluation=evaluation, checkpoints=Checkpoints(interval=None))
    return [evaluation.latest.metrics[f"online/train/episode_{index + 1}"] for index in range(data.episodes)]


LEARNING = {
    "varibad": (lambda: small_varibad(vae=quick_vae(), learner=quick()), [0.5, 1]),
    "rl2 gru": (lambda: small_rl2(encoder=small_encoder(GRU(16)), learner=quick()), [0.5, 1]),
    "rl2 transformer": (lambda: small_rl2(learner=quick()), [0.5, 1]),
    "ldm": (lambda: small_ldm(vae=quick_vae(), encoder=small_encoder(LSTM(16)), learner=quick(A2C)), [0.5, 1]),
    "task-oracle": (lambda: TaskOracle(policy=small_policy(), learner=quick()), [1, 1]),
    "task-blind": (lambda: TaskBlind(policy=small_policy(), learner=quick()), [0.5, 0.5]),
}


@pytest.mark.parametrize(("make", "expected"), LEARNING.values(), ids=LEARNING)
def test_it_finds_the_paying_door_and_no_sooner_than_it_can_know(make, expected):
    data = small_rollouts(Doors(), environments=128, rollout_steps=4, buffer_trials=500)
    assert returns_after(make(), data, 70) == expected


def test_the_belief_oracle_searches_and_then_goes_straight():
    grid = small_grid(size=2, horizon=3, train_rings=[1], test_rings=[])
    data = small_rollouts(grid, environments=128, rollout_steps=6)
    model = BeliefOracle(learner=PPO(learning_rate=3e-3, entropy_weight=0.05, time_limit="terminal"))
    assert returns_after(model, data, 40) == pytest.approx([(3 + 1.9 + 0.8) / 3, (3 + 3 + 1.9) / 3])


def test_an_expert_with_continuous_actions_reaches_its_goal():
    data = small_rollouts(
        "semicircle", episodes=1, environments=64, rollout_steps=20, train_tasks=[50], test_tasks="train"
    )
    (found,) = returns_after(
        TaskBlind(policy=small_policy(clock=True), learner=quick(clip=0.2, discount=0.8)), data, 32
    )
    assert found > -4  # Standing still gives -20, and the best possible is -3.1.


def moved(make, steps=1):
    """The optimised networks that `steps` updates change."""
    fit(None, model=make(), steps=steps)
    before, after = built(make(), small_rollouts()), type(make()).load_from_checkpoint("run/checkpoints/last.ckpt")
    return {
        name
        for name, trainable in before.trainables().items()
        if not all(map(torch.equal, trainable.network.parameters(), after.trainables()[name].network.parameters()))
    }


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: small_varibad(vae=small_vae(learning_rate=0)), {"policy"}),
        (
            lambda: small_varibad(vae=small_vae(learning_rate=0), rl_trains_encoder=True),
            {"policy", "encoder", "vae_encoder"},
        ),
        # A run that ends within its pretraining trains the policy alongside.
        (lambda: small_varibad(pretraining_updates=1), {"vae_encoder", "reward_decoder", "policy"}),
        (lambda: small_rl2(learner=PPO(encoder_learning_rate=0)), {"policy"}),
        (lambda: small_rl2(learner=PPO(learning_rate=0, encoder_learning_rate=1e-3)), {"encoder"}),
        (lambda: small_ldm(vae=small_vae(learning_rate=0)), {"policy", "encoder"}),
        (lambda: small_ldm(learner=A2C(learning_rate=0)), {"vae_encoder", "reward_decoder"}),
    ],
)
def test_which_loss_moves_which_network(make, expected):
    assert moved(make) == expected


def test_pretraining_ends():
    fit(None, model=small_varibad(pretraining_updates=4), steps=6)
    assert [bool(row["loss/policy"]) for row in metric_rows("run") if row["loss/vae"]] == [False, False, True]


@pytest.mark.parametrize("sequence", [GRU, LSTM, Transformer])
@pytest.mark.parametrize("policy_input", ["posterior", "sample"])
def test_the_update_sees_what_the_policy_saw(sequence, policy_input):
    """With nothing learned in between, every probability ratio is 1."""
    learner = PPO(learning_rate=0, clip=1e-4, minibatches=2)
    vae = small_vae(encoder=small_encoder(sequence(8)), learning_rate=0)
    fit(None, model=small_varibad(vae=vae, learner=learner, policy_input=policy_input, rl_trains_encoder=True), steps=4)
    assert [float(row["policy/clipped"]) for row in metric_rows("run")[1:]] == [0, 0]


@pytest.mark.parametrize(("policy_input", "distinct"), [("posterior", 1), ("sample", 5)])
def test_a_sampled_latent_is_drawn_anew_for_each_action(policy_input, distinct):
    method = built(small_varibad(policy_input=policy_input), small_rollouts())
    choices = method.act(method.prior(5), torch.zeros(5, 2), greedy=True, stream=Stream(0))["choice"]
    assert len(choices.round(decimals=5).unique(dim=0)) == distinct


@pytest.mark.parametrize(("rectify", "shown"), [(True, [0, 2]), (False, [-1, 2])])
def test_rl2_may_rectify(rectify, shown):
    assert small_rl2(rectify=rectify).policy_latent(torch.tensor([-1, 2]), None).tolist() == shown


def test_gradients_are_bounded_network_by_network_and_rates_decay():
    vae = small_vae(
        encoder=small_encoder(LSTM(8)), state_decoder=StateDecoder(), max_gradient_norm=0.03, decay_updates=4
    )
    learner = PPO(max_gradient_norm=0.01, decay_updates=2)
    fit(None, model=small_varibad(vae=vae, learner=learner), steps=2)
    row = metric_rows("run")[-1]
    norms = [
        float(row[f"gradient_norm/{name}"]) for name in ("policy", "vae_encoder", "reward_decoder", "state_decoder")
    ]
    assert norms == pytest.approx([0.01, 0.03, 0.03, 0.03], rel=1e-3)
    rates = [state["param_groups"][0]["lr"] for state in load("run")["optimizer_states"]]
    assert rates == pytest.approx([7e-4 / 2, 7.5e-4, 7.5e-4, 7.5e-4])
    fit(None, "rl2", model=small_rl2(learner=A2C(encoder_max_gradient_norm=1e-4)), steps=2)
    assert float(metric_rows("rl2")[-1]["gradient_norm/encoder"]) == pytest.approx(1e-4, rel=1e-2)
    policy, encoder = (state["state"][0] for state in load("rl2")["optimizer_states"])
    assert "square_avg" in policy, "RMSprop"
    assert "exp_avg" in encoder, "Adam"


@pytest.mark.parametrize(
    ("make", "data", "message"),
    [
        (BeliefOracle, {}, "exact posterior, which only grids have"),
        (lambda: small_varibad(vae=small_vae(reward_decoder=CellDecoder())), {}, "this family is no grid"),
        (
            lambda: small_ldm(vae=small_vae(reward_decoder=CellDecoder())),
            {"family": "grid-7x7"},
            "needs a RewardDecoder",
        ),
        (lambda: small_ldm(mixture_workers=8, mixture_size=None), {}, "mixture_workers is 8 of 8"),
        (lambda: small_ldm(mixture_workers=5), {}, "needs 4 normal"),
        (small_rl2, {"environments": 7}, "Make it a multiple of 2"),
        (small_varibad, {"rollout_steps": 1}, "too few for 2 minibatches"),
        (small_varibad, {"buffer_trials": 2}, "trials_per_batch is 3"),
        (lambda: small_varibad(policy=small_policy(clock=True)), {}, "time_limit to terminal"),
        (lambda: small_rl2(policy=small_policy(latent_embedding=0)), {}, "would have no memory"),
        (lambda: TaskOracle(policy=small_policy(latent_embedding=0)), {}, "would be no oracle"),
        (small_focal, {}, "FOCAL learns from a lit_metarl.data.OfflineDataModule"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(make, data, message):
    with pytest.raises(InputError, match=message):
        fit(None, model=make(), data=small_rollouts(**data))
    assert not Path("run").exists()


def test_logs_are_of_no_use_and_there_are_none_to_evaluate_with(dataset):
    with pytest.raises(InputError, match=r"RL2 learns from a lit_metarl\.data\.OnPolicyDataModule"):
        fit(dataset, model=small_rl2(), data=small_data(dataset))
    with pytest.raises(InputError, match="needs logs"):
        fit(None, model=small_rl2(), evaluation=Evaluation(protocols=["offline"]))


def test_a_learners_inherited_settings_belong_to_the_run():
    fit(None, model=small_varibad(learner=PPO()), steps=1)
    with pytest.raises(InputError, match=r"model\.learner\.discount is 0\.97 and not 0\.5"):
        fit(None, model=small_varibad(learner=PPO(discount=0.5)), ckpt_path=resume_point("run"))


def test_a_grid_is_not_scored_in_another_view():
    data, evaluation = small_rollouts(small_grid()), Evaluation(family=small_grid(view="centred"))
    with pytest.raises(InputError, match="same observations"):
        fit(None, model=small_rl2(), data=data, evaluation=evaluation)
    trainer = fit(None, model=small_rl2(), data=data, steps=1)
    other = small_rollouts(small_grid(view="centred"))
    for model, path in ((small_rl2(), "run/checkpoints/last.ckpt"), (trainer.model, None)):
        with pytest.raises(InputError, match="view position, and the data centred"):
            trainer.test(model, datamodule=other, ckpt_path=path)


def test_pretraining_leaves_the_policy_as_it_was():
    fit(None, model=small_varibad(pretraining_updates=5), steps=6)
    first, later = (
        dict(built(small_varibad(), small_rollouts()).named_parameters()),
        load("run", "step-5")["state_dict"],
    )
    changed = {name.partition(".")[0] for name in first if not torch.equal(first[name], later[name])}
    assert changed == {"vae"}


def test_masked_time_limits_reach_the_learner():
    """Every step here hits the time limit, so nothing is left to learn from."""

    def trained(time_limit):
        model = TaskBlind(policy=small_policy(), learner=A2C(time_limit=time_limit, entropy_weight=0))
        fit(None, time_limit, model=model, data=small_rollouts(small_grid(horizon=1)), steps=1)
        return float(metric_rows(time_limit)[-1]["gradient_norm/policy"])

    assert trained("mask") < 1e-5 < 1e-2 < trained("terminal")


def test_an_encoder_never_sees_the_dense_reward_of_a_sparse_family():
    data = small_rollouts("sparse-point-robot")
    method, draws = built(small_rl2(), data), {"greedy": False, "stream": Stream(0), "starts": Stream(1)}
    episodes, belief = run_episode(method, method.prior(3), data.family, data.tasks[:3].float(), **draws)
    for key, hidden in (("reward", True), ("sparse_reward", False)):
        changed = method.condition(episodes.copy().set(key, episodes[key] + 1))
        assert torch.allclose(changed["latent"], belief["latent"]) == hidden


def test_the_pictures_show_the_posterior_and_what_it_decodes():
    data = small_rollouts(small_grid())
    method = built(small_varibad(vae=small_vae(decoder_input="posterior")), data)
    trial, cells = data.collect(method).replayed[0, 0], data.family.cell_observations()
    shown, latent = method.explain(trial, cells, Stream(0)), method.condition(trial.unsqueeze(0))["latent"]
    torch.testing.assert_close(torch.cat([shown["mean"][-1], shown["variance"][-1].log()]), latent[0])
    standing = TensorDict({"observation": cells, "action": torch.eye(5)[[0] * 16], "next_observation": cells}, [16])
    paid = method.vae.reward_decoder.predict(latent.expand(16, -1), standing, Stream(0))
    torch.testing.assert_close(1.1 * shown["goal"][-1] - 0.1, paid)


def test_environments_that_the_ranks_cannot_share():
    config = write_config("config.yaml", None, small_varibad())
    done = warm_command(
        "fit", "--config", config, "--data.environments", 7, "--trainer.strategy", "ddp", "--trainer.devices", 2
    )
    assert done.returncode != 0
    assert "environments is 7, which 2 devices cannot share" in done.stderr
    assert "Traceback" not in done.stderr
