import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

from lit_metarl import InputError
from lit_metarl.core.agent import Spec, observe_all
from lit_metarl.nn import GRU, LSTM, Transformer
from tests.on_policy import small_encoder

SEQUENCES = {
    "gru": lambda: GRU(6),
    "lstm": lambda: LSTM(6),
    "truncated gru": lambda: GRU(6, truncation=3),
    "truncated lstm": lambda: LSTM(6, truncation=3),
    "transformer": lambda: Transformer(6, heads=3),
    "window": lambda: Transformer(6, heads=2, layers=3, window=3),
    "no window": lambda: Transformer(6, heads=1, window=1),
}


def random_trials(count, steps):
    values = {
        "action": torch.randn(count, steps, 2).double(),
        "next_observation": torch.randn(count, steps, 3).double(),
        "reward": torch.randn(count, steps).double(),
        "terminated": torch.rand(count, steps) < 0.2,
        "truncated": torch.rand(count, steps) < 0.2,
        "mask": torch.rand(count, steps) < 0.7,
    }
    return TensorDict(values, [count, steps])


@pytest.mark.parametrize("make", SEQUENCES.values(), ids=SEQUENCES)
@given(seed=st.integers(0, 999), steps=st.integers(1, 12))
def test_stepping_equals_running_over_the_sequence(make, seed, steps):
    """Also for more steps than a training trial has, and with masked steps anywhere."""
    torch.manual_seed(seed)
    encoder = small_encoder(make())
    encoder.build(Spec(3, 2, horizon=4, episodes=2))
    encoder.double()
    trials = random_trials(2, steps)
    trials["mask"][:, 0] = True
    beliefs = [encoder.prior(2)]
    for transition in trials.unbind(1):
        beliefs.append(encoder.observe(beliefs[-1], transition))
    stepped = torch.stack([belief["latent"] for belief in beliefs], dim=1)
    for trial, latents in zip(trials, stepped, strict=True):
        whole = encoder(trial[trial["mask"]].unsqueeze(0))[0]
        seen = torch.cat([torch.zeros(1, dtype=torch.long), trial["mask"].cumsum(0)])
        torch.testing.assert_close(latents, whole[seen], rtol=0, atol=1e-12)
    torch.testing.assert_close(encoder.condition(trials)["latent"], stepped[:, -1])


@pytest.mark.parametrize("make", SEQUENCES.values(), ids=SEQUENCES)
@pytest.mark.parametrize("steps", [0, 70])
def test_conditioning_equals_observing_each_row(make, steps):
    torch.manual_seed(0)
    encoder = small_encoder(make())
    encoder.build(Spec(3, 2, horizon=4, episodes=2))
    trials = random_trials(3, steps)
    trials["mask"][0], trials["mask"][1, 20:] = False, False
    observed = observe_all(encoder.double().observe, encoder.prior(3), trials)
    torch.testing.assert_close(encoder.condition(trials).to_dict(), observed.to_dict(), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "reached"),
    [("gru", range(8)), ("truncated gru", [6, 7]), ("truncated lstm", [6, 7]), ("window", range(1, 8))],
)
def test_which_inputs_a_gradient_reaches(name, reached):
    sequence, inputs = SEQUENCES[name](), torch.randn(1, 10, 2, requires_grad=True)
    sequence.build(2, 10)
    sequence(inputs)[0, 7, 0].backward()
    assert inputs.grad[0].any(dim=1).nonzero().flatten().tolist() == list(reached)


def test_the_encoder_sees_where_an_episode_ends():
    encoder = small_encoder(observation_embedding=None)
    encoder.build(Spec(3, 2, horizon=4, episodes=2))
    steps = random_trials(1, 1).expand(3, 1).clone()
    steps["terminated"], steps["truncated"] = torch.tensor([[[0], [1], [0]], [[0], [0], [1]]], dtype=torch.bool)
    running, terminated, truncated = encoder.double()(steps)[:, 1]
    torch.testing.assert_close(terminated, truncated)
    assert not torch.allclose(running, truncated)


def test_bad_settings():
    with pytest.raises(InputError, match="4 heads cannot share"):
        Transformer(6)
    with pytest.raises(InputError, match="would see nothing"):
        small_encoder(action_embedding=0, observation_embedding=0, reward_embedding=0)
