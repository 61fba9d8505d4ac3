"""AMAGO's losses against values that are worked out step by step, and what it learns."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl import InputError, evaluate
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.core.windows import windows, with_clock
from lit_metarl.methods import AMAGO
from lit_metarl.nn import GRU, LSTM, CriticGradient, FilteredImitation, PopArt, Transformer, TwoHot
from tests.on_policy import Doors, built, small_encoder, small_rollouts
from tests.sequence import small_amago
from tests.support import fit


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@given(st.integers(0, 99))
def test_popart_is_the_one_that_rescales_its_head(seed):
    """With w and b, as its authors have it."""
    random, loss = np.random.default_rng(seed), PopArt(rate=0.3)
    loss.build(2)
    loss.double()
    mean, square, w, b = np.zeros(2), np.ones(2), np.ones(2), np.zeros(2)
    for count in (1, 2, 3):
        targets, weights, x = random.normal(3, 10**count, (7, 2)), random.random(7), random.normal(size=(7, 2))
        rate, old_mean, old_spread = 0.3 / (1 - 0.7**count), mean, np.sqrt(square - mean**2)
        mean = mean + rate * (np.average(targets, 0, weights) - mean)
        square = square + rate * (np.average(targets**2, 0, weights) - square)
        spread = np.sqrt(square - mean**2)
        w, b = w * old_spread / spread, (old_spread * b + old_mean - mean) / spread
        loss.update(tensor(targets), tensor(weights))
        outputs = tensor(x)[..., None]
        np.testing.assert_allclose(loss.normalised(outputs), w * x + b)
        np.testing.assert_allclose(loss.value(outputs), spread * (w * x + b) + mean)
        np.testing.assert_allclose(loss(outputs, tensor(targets)), (w * x + b - (targets - mean) / spread) ** 2)


@pytest.mark.parametrize(
    ("symlog", "label"),
    [(0.25, [0, 0, 0.75, 0.25, 0]), (-1, [0, 1, 0, 0, 0]), (-1.5, [0.5, 0.5, 0, 0, 0]), (7, [0, 0, 0, 0, 1])],
)
def test_two_hot_splits_a_target_between_its_neighbours(symlog, label):
    loss, chances = TwoHot(5, 1 - math.e**2, math.e**2 - 1), np.array([0.1, 0.1, 0.2, 0.2, 0.4])
    target = math.copysign(math.exp(abs(symlog)) - 1, symlog)
    assert loss(tensor(np.log(chances) + 3), tensor(target)) == pytest.approx(-np.log(chances) @ label)
    assert loss.value(tensor(np.log(chances))) == pytest.approx(math.exp(0.7) - 1)


def test_the_actors_losses():
    # Two critics and two actions. The first action's advantage is 0.5, and the second's -1.
    log_prob, taken, chosen = tensor([-2, -3]), tensor([[1, 0], [3, 1]]), tensor([[2, 2], [1, 1]])
    for loss, expected in [
        (CriticGradient(0.1), [-1 + 0.2, -1]),
        (FilteredImitation(), [2, 0]),
        (FilteredImitation(advantage_weight=2), [2 * math.e, 3 * math.exp(-2)]),
        (FilteredImitation(advantage_weight=0), [2, 3]),
    ]:
        assert loss(log_prob, taken, lambda: chosen).tolist() == pytest.approx(expected)


def trial():
    """An episode that terminates after two of its three steps, one that runs out, and a row of padding."""
    generator = torch.Generator().manual_seed(0)
    steps = {key: torch.randn(1, 6, 2, generator=generator).double() for key in ("observation", "next_observation")}
    flags = {"terminated": [0, 1, 0, 0, 0, 0], "truncated": [0, 0, 0, 0, 1, 0], "mask": [1, 1, 1, 1, 1, 0]}
    steps |= {"action": torch.eye(3).double()[None, [0, 2, 1, 1, 0, 0]], "reward": tensor([[1, 2, 3, 4, 5, 99]])}
    return TensorDict(steps | {key: tensor([own]).bool() for key, own in flags.items()}, [1, 6])


def discrete_amago(**settings):
    model = small_amago(**{"steps_per_trial": None, "reward_scale": 3} | settings)
    model.ensure_built(Spec(2, 3, discrete=True, horizon=3, episodes=2, reward_scale=2.0, reward_shift=0.5))
    for parameter in model.double().parameters():
        parameter.data.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def test_the_whole_loss_is_that_of_an_agent_that_acts_through_the_trial():
    torch.manual_seed(0)
    model, trials, discounts = discrete_amago(critics=1, output_penalty=0.3), trial(), tensor([0.5, 0.9])
    model.value_loss.update(tensor([[1, 2], [3, 8]]), tensor([1, 1]))
    mean, spread, belief, seen = tensor([2, 5]), tensor([1, 3]), model.prior(1), []
    for row, (step, episode) in zip(trials.unbind(1), [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1)], strict=False):
        features = torch.cat([model.norm(belief["latent"])[0], row["observation"][0]])
        seen.append((features, torch.cat([features, tensor([step / 3, episode / 2])])))
        belief = model.observe(belief, row)

    def chances_and_values(actor, critics, step):
        values = critics.networks(seen[step][1][None, None], None).view(2, 3)
        return actor.network(seen[step][0]).view(2, 3).softmax(dim=1), values

    critic_losses, actor_losses = [], []
    # The early end also gives up the mean reward of the step that it leaves unused.
    for step, (action, reward) in enumerate([(0, 0.5), (2, 1.5 - 0.5 * discounts), (1, 2.5), (1, 3.5), (0, 4.5)]):
        target = 3 * reward / 2
        if step < 4:  # An episode's end does not cut the return. The trial's does.
            chances, values = chances_and_values(model.target_actor, model.target_critics, step + 1)
            target = target + discounts * (chances * values).sum(dim=1)
        chances, values = chances_and_values(model.actor, model.critics, step)
        expected = (chances * values).sum(dim=1)
        critic_losses.append(((values[:, action] - target) / spread).square())
        actor_losses.append(
            (mean - expected) / spread - 0.1 * (values[:, action] > expected) * chances[:, action].log()
        )
        actor_losses[-1] += 0.3 * model.actor.network(seen[step][0]).view(2, 3).square().mean(dim=1)
    losses = model.held_out_losses(TensorDict({"trials": trials}, [1]), Stream(0))
    torch.testing.assert_close(losses["critics"], torch.stack(critic_losses).mean())
    torch.testing.assert_close(losses["actor"], torch.stack(actor_losses).mean())


@pytest.mark.parametrize(("loss", "mean"), [(CriticGradient(), 2 / 4), (FilteredImitation(), 1)])
def test_a_target_takes_the_lower_of_two_critics_only_if_the_actor_climbs_them(loss, mean):
    model = discrete_amago(actor_loss=loss, reward_scale=0)
    model.target_critics.networks.weights[-1].zero_()
    model.target_critics.networks.biases[-1].copy_(tensor([0, 2]).view(1, 2, 1, 1))
    targets = model.targets(model.steps_of(trial().expand(1000, 6), Stream(0)), Stream(1))
    assert (targets[:, :4].mean(dim=(0, 1)) / tensor([0.5, 0.9])).tolist() == pytest.approx([mean] * 2, abs=0.04)


@pytest.mark.parametrize("value_loss", [PopArt, lambda: TwoHot(5)])
def test_the_actors_loss_reaches_the_encoder_but_no_critic(value_loss):
    model = discrete_amago(value_loss=value_loss(), actor_loss=CriticGradient(0))
    steps = model.steps_of(trial(), Stream(0))
    model.losses(steps, model.targets(steps, Stream(0)), Stream(0))["actor"].sum().backward()
    assert all(parameter.grad is None for parameter in model.critics.parameters())
    assert model.encoder.heads.weight.grad.any()


def test_only_collecting_explores_and_less_as_training_goes_on():
    model = built(small_amago(exploration=[1, 0.2], late_exploration=[0, 0]), small_rollouts(Doors()))
    model.actor.network.layers[-1].bias.data[-1] = 50

    def strays():
        return model.act(model.prior(20_000), torch.zeros(20_000, 1), greedy=False, stream=Stream(0))["action"][:, 0]

    # Half of the random choices differ, and an environment takes half of ε on average.
    assert strays().mean() == pytest.approx(1 / 4, abs=0.01)
    model.updates = 99
    assert strays().mean() == pytest.approx(0.2 / 4, abs=0.01)
    model.eval()
    assert not strays().any()


@pytest.mark.parametrize("scale_free", [False, True])
def test_it_learns_what_no_blind_policy_can(scale_free):
    losses = {"value_loss": TwoHot(15, -4, 4), "actor_loss": FilteredImitation(1)} if scale_free else {}
    sizes = {"hidden_sizes": [16], "gradient_steps": 10, "trials_per_batch": 32, "target_rate": 0.2}
    model = small_amago(encoder=small_encoder(GRU(8)), learning_rate=0.02, **sizes, **losses)
    data = small_rollouts(Doors(), environments=32, rollout_steps=2, buffer_trials=500)
    fit(None, model=model, data=data, steps=12, evaluation=Evaluation(interval=None))
    assert evaluate(model, Doors(), tasks="train", episodes=2)["return"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discounts": [0.9, 1]}, "discounts is"),
        ({"discounts": []}, "at least one"),
        ({"exploration": [1]}, "first and"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        AMAGO(**settings)


@given(st.integers(2, 8), st.integers(0, 99))
def test_a_window_is_a_piece_of_its_trial_that_knows_its_time(steps, seed):
    whole = with_clock(trial())[0]
    assert whole["step"][:5].tolist() == [0, 1, 0, 1, 2]
    assert whole["episode"][:5].tolist() == [0, 0, 1, 1, 1]
    assert whole["trial_over"].tolist() == [False] * 4 + [True] * 2
    for window in windows(trial(), torch.zeros(4, dtype=torch.long), steps, Stream(seed)):
        first = int(window["reward"][0]) - 1
        assert (window == whole[first : first + steps]).all()
        assert window["mask"].sum() == min(steps, 5)


def test_a_trials_ends_are_in_as_many_windows_as_its_middle():
    flags = dict.fromkeys(["terminated", "truncated"], torch.zeros(1, 30, dtype=torch.bool))
    whole = TensorDict(flags | {"mask": ~flags["truncated"], "reward": torch.arange(30)[None]}, [1, 30])
    counts = windows(whole, torch.zeros(33_000, dtype=torch.long), 4, Stream(0))["reward"].flatten().bincount()
    assert counts[[0, 15, 29]].tolist() == pytest.approx([4000] * 3, rel=0.05)


def test_a_window_teaches_only_the_steps_whose_past_and_future_it_holds():
    model = discrete_amago(context_steps=4)
    steps = model.steps_of(trial().expand(50, 6), Stream(0))
    ends_trial = steps["last"][:, -1]
    assert 0 < ends_trial.sum() < 50
    assert steps["weight"].tolist() == [[0, 1, 1, 1] if end else [1, 1, 1, 0] for end in ends_trial]


@pytest.mark.parametrize("sequence", [lambda: GRU(8), lambda: LSTM(8), lambda: Transformer(8, heads=2)])
def test_it_acts_on_windows_like_those_that_it_learns_from(sequence):
    model, steps = discrete_amago(encoder=small_encoder(sequence()), context_steps=5), trial()[:, [0, 1, 2, 3, 4] * 2]
    encoder, belief = model.encoder, model.prior(1)
    for index, first in enumerate([0, 0, 0, 0, 2, 2, 4, 4, 6, 6]):
        belief = encoder.observe(belief, steps[:, index])
        torch.testing.assert_close(belief["latent"], encoder(steps[:, first : index + 1])[:, -1])
    torch.testing.assert_close(encoder.condition(steps)["latent"], belief["latent"])
