"""AD, DPT and Prompt-DT. Their losses come from whole passes, and must be what an agent gives step by step."""

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torch.distributions import Normal

from lit_metarl import InputError, evaluate
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.agent import Spec
from lit_metarl.core.random import Stream
from lit_metarl.envs import DarkRoom
from lit_metarl.nn import Transformer
from lit_metarl.workflows import collect, general_settings
from tests.sequence import small_ad, small_dpt, small_prompt_dt, small_transformer
from tests.support import fit, small_data

EVERYWHERE = torch.ones(2, dtype=torch.bool)


def made(model, discrete=True):
    model.ensure_built(Spec(2, 3, discrete=discrete, horizon=4, reward_scale=2.0, reward_shift=0.5))
    return model.double().eval()


def steps(*shape, discrete=True):
    """Episodes of four steps."""
    torch.manual_seed(0)
    rows = {key: torch.randn(*shape, 2) for key in ("observation", "next_observation")} | {"reward": torch.randn(shape)}
    for key in ("action", "optimal_action"):
        rows[key] = torch.eye(3)[torch.randint(3, shape)] if discrete else torch.randn(*shape, 3).tanh()
    ends = (torch.arange(shape[-1]) % 4 == 3).expand(shape)
    flags = {"truncated": ends, "terminated": ends & False, "mask": ends | True}
    return TensorDict({key: own.double() for key, own in rows.items()} | flags, shape)


def acting_outputs(model, belief, observation):
    """What its last layer gives while it acts."""
    seen = []
    with model.output.register_forward_hook(lambda *call: seen.append(call[2])):
        model.act(belief, observation, greedy=True, stream=Stream(0))
    return seen[0]


@pytest.mark.parametrize("positions", ["sinusoidal", "alibi", "none"])
@pytest.mark.parametrize(("make", "label"), [(small_ad, "action"), (small_dpt, "optimal_action")])
def test_the_loss_is_the_cross_entropy_of_acting_with_the_cache(make, label, positions):
    plain = {"shuffle": False, "previous_episode": False} if make is small_dpt else {}
    transformer = small_transformer(layers=2, positions=positions, dropout=0.5)
    # The window slides over the last three steps.
    model, history = made(make(transformer=transformer, context_steps=8, **plain)), steps(2, 11)
    history["mask"][1, 9:] = False
    belief, terms = model.prior(2), []
    for row in history.unbind(1):
        logits = acting_outputs(model, belief, row["observation"])
        terms += torch.nn.functional.cross_entropy(logits, row[label], reduction="none")[row["mask"]]
        belief = model.observe(belief, row)
    loss = model.held_out_losses(TensorDict({"sequences": history}, [2]), Stream(0))["action"]
    torch.testing.assert_close(loss, torch.stack(terms).mean())


def test_shuffling_keeps_each_label_with_its_step_and_the_padding_last(monkeypatch):
    model, history = made(small_dpt()), steps(2, 6)
    history["mask"][1, 4:] = False
    monkeypatch.setattr(model, "negative_log_likelihood", lambda *given: given)
    (shuffled, labels), mask = model.action_losses(TensorDict({"sequences": history}, [2]), Stream(0))
    order = (shuffled["reward"][:, :, None] == history["reward"][:, None]).long().argmax(dim=2)
    assert sorted(order[0].tolist()) == list(range(6)) != order[0].tolist()
    assert torch.equal(labels, history.gather(1, order)["optimal_action"])
    assert torch.equal(mask, history["mask"])


def test_dpt_can_act_on_the_previous_episode_alone():
    model, history, query = made(small_dpt()), steps(2, 11), torch.ones(2, 2).double()
    belief = model.prior(2)
    for index, row in enumerate(history.unbind(1)):
        belief = model.observe(model.begin_episode(belief, EVERYWHERE & (index % 4 == 0), Stream(0)), row)
    previous = model.begin_episode(model.condition(history[:, 4:8]), EVERYWHERE, Stream(0))
    torch.testing.assert_close(acting_outputs(model, belief, query), acting_outputs(model, previous, query))
    assert not torch.allclose(acting_outputs(model, belief, query), acting_outputs(model, model.prior(2), query))


class Fixed(Stream):
    def __init__(self, *draws):
        self.draws = list(draws)

    def integers(self, limits, count):
        return torch.full((len(limits), count), self.draws.pop(0))


@pytest.mark.parametrize("shown", [0, 1, 2])
def test_prompt_dts_loss_is_the_squared_error_of_acting_towards_the_episodes_return(shown):
    model, episodes = made(small_prompt_dt(context_steps=4), discrete=False), steps(1, 3, 4, discrete=False)
    episodes["reward"][:, 2] += 9  # The later one is the better prompt.
    model.target_return = float(episodes["reward"][0, 0].sum())
    belief, terms = model.condition(episodes[:, 1 : 1 + shown].reshape(1, 4 * shown)), []
    if shown:
        assert torch.equal(belief["prompt", "action"], episodes["action"][:, shown, 2:])
        torch.testing.assert_close(belief["prompt", "to_go"][0, 0], episodes["reward"][0, shown, 2:].sum())
    for row in episodes[:, 0].unbind(1):
        mean = model.act(belief, row["observation"], greedy=True, stream=Stream(0))["action"]
        terms.append(-Normal(mean, 0.3).log_prob(row["action"]).sum())
        belief = model.observe(belief, row)
    loss = model.held_out_losses(TensorDict({"sequences": episodes}, [1]), Fixed(shown, 0))["action"]
    torch.testing.assert_close(loss, torch.stack(terms).mean())


def test_prompt_dt_keeps_its_best_episode_and_an_unfinished_one_only_for_want_of_any():
    model, history = made(small_prompt_dt()), steps(2, 11)
    history["reward"][0, :4] += 9
    history["reward"][1, 4:] += 9
    belief = model.begin_episode(model.condition(history), EVERYWHERE, Stream(0))
    assert torch.equal(belief["prompt", "observation"], history["observation"][[[0], [1]], [[2, 3], [6, 7]]])
    belief = model.begin_episode(model.condition(history[:, :3]), EVERYWHERE, Stream(0))
    assert torch.equal(belief["prompt", "observation"], history["observation"][:, 1:3])


@pytest.mark.parametrize("make", [small_ad, small_dpt, small_prompt_dt])
def test_it_learns_what_no_blind_policy_can(make, made_once):
    family = DarkRoom(size=2, horizon=3)
    logs = made_once("small room", lambda out: collect(family, out, policy="q-learning", episodes=8, stages=4))
    own = {small_ad: {"context_steps": 9}, small_dpt: {"context_steps": 9, "shuffle": False, "previous_episode": False}}
    model = make(
        transformer=Transformer(32, layers=1, heads=2, positions="alibi"),
        learning_rate=0.01,
        warm_up_updates=0,
        **own.get(make, {}),
    )
    data = small_data(logs, tasks_per_batch=16, val_tasks=0, test_tasks="train")
    fit(None, model=model, data=data, steps=150, evaluation=Evaluation(interval=None))
    protocol = "offline" if make is small_prompt_dt else "online"
    scores = evaluate(model, family, protocol=protocol, data=data, episodes=4)
    assert scores["return"] > np.mean([family.blind_return(), scores["oracle_return"]])


def test_a_transformer_gets_the_positions_that_its_method_needs():
    models = [make(transformer=Transformer(8)) for make in (small_ad, small_dpt, small_prompt_dt)]
    assert [model.transformer.positions for model in models] == ["alibi", "none", "none"]
    with pytest.raises(InputError, match="index itself"):
        small_prompt_dt(transformer=Transformer(positions="sinusoidal"))


def test_dpts_general_context_is_no_longer_than_its_logs():
    logs = collect("gaussian-bandit", "logs", policy="wandering", task_count=10, episodes=1)
    assert general_settings("dpt", data_dir=str(logs)).model.context_steps == 100
