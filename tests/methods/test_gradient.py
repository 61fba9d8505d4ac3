"""MAML and ProMP: the inner step, the meta-gradient, the outer steps, and adapting as an agent."""

import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict
from torch.distributions import Normal, kl_divergence
from torch.nn.utils import vector_to_parameters

from lit_metarl import InputError, evaluate, load_agent
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.agent import Spec
from lit_metarl.core.family import Scoring
from lit_metarl.envs import BernoulliBandit
from lit_metarl.learners.linear_baseline import standardised_advantages
from lit_metarl.methods.gradient.maml import conjugate_gradient
from lit_metarl.nn import TanhGaussianHead
from lit_metarl.nn.policies import ClippedGaussian
from tests.on_policy import Doors, Ledge, built
from tests.sequence import small_adaptations, small_maml, small_promp
from tests.support import fit

both = pytest.mark.parametrize("make", [small_maml, small_promp])


@given(st.integers(0, 99), st.sampled_from([0.5, 1.0]))
def test_advantages_are_those_of_a_regression_in_each_task(seed, gae_lambda):
    random = np.random.default_rng(seed)
    observation, reward, lengths = (
        random.normal(size=(2, 6, 7, 2)),
        random.normal(size=(2, 6, 7)),
        random.integers(4, 8, (2, 6)),
    )
    mask = np.arange(7) < lengths[..., None]
    found = standardised_advantages(*map(torch.tensor, (observation, reward, mask)), 0.9, gae_lambda).numpy()
    for task in range(2):
        places = np.argwhere(mask[task])
        features = np.array([[*(s := observation[task, e, t]), *s**2, *(t / 7) ** np.arange(4)] for e, t in places])
        returns = [sum(0.9**k * reward[task, e, t + k] for k in range(lengths[task, e] - t)) for e, t in places]
        value = np.zeros((6, 8))
        value[tuple(places.T)] = features @ np.linalg.solve(
            features.T @ features + 1e-5 * np.eye(8), features.T @ returns
        )
        errors = (reward[task] + 0.9 * value[:, 1:] - value[:, :-1]) * mask[task]
        advantage = np.array([sum((0.9 * gae_lambda) ** k * errors[e, t + k] for k in range(7 - t)) for e, t in places])
        np.testing.assert_allclose(found[task][mask[task]], (advantage - advantage.mean()) / advantage.std(), atol=1e-6)
    assert not found[~mask].any()


def test_a_clipped_action_has_the_chance_of_its_tail():
    mean, spread = torch.tensor([0.3, -0.8, 0.5]).double(), torch.tensor([0.7, 0.4, 2.0]).double()
    normal, policy = Normal(mean, spread), ClippedGaussian(mean, spread.log())
    action = torch.tensor([1, -1, 0.2]).double()
    expected = (1 - normal.cdf(action)[0]).log() + normal.cdf(action)[1].log() + normal.log_prob(action)[2]
    torch.testing.assert_close(policy.log_prob(action), expected)
    other = ClippedGaussian(-mean, spread)
    torch.testing.assert_close(policy.divergence(other), kl_divergence(normal, Normal(-mean, spread.exp())).sum())


def model_and_stages(make, rows=64, discrete=False, **settings):
    """Two tasks, with so many rows in each stage of each."""
    torch.manual_seed(0)
    model, shape = (
        make(step_size=0.5, **settings),
        (2, model_stages := settings.get("training_adaptations", 1) + 1, 4, rows // 4),
    )
    model.ensure_built(Spec(2, 3, discrete=discrete, horizon=rows // 4))
    action = torch.eye(3)[torch.randint(3, shape)] if discrete else torch.randn(*shape, 3).clamp(-1, 1)
    steps = {"observation": torch.randn(*shape, 2), "action": action, "reward": torch.randn(shape) + action[..., 0]}
    steps["mask"] = torch.arange(rows // 4) <= torch.randint(rows // 8, rows // 4, (*shape[:-1], 1))
    episodes = model.double().to_own_device(TensorDict(steps, shape))
    return model, [model.stage_of(episodes[:, stage]) for stage in range(model_stages)]


def alone(model, weights):
    """One task's policy, as an ordinary module."""
    vector_to_parameters(weights.detach().clone(), (policy := copy.deepcopy(model.policy)).parameters())
    return policy


def real(stage, task):
    return (stage[key][task][stage["mask"][task]] for key in ("observation", "action", "advantage"))


def after_inner_step(model, weights, stage, task, old=None):
    policy, (observation, action, advantage) = alone(model, weights), real(stage, task)
    log_prob = ClippedGaussian(*policy(observation)).log_prob(action)
    terms = log_prob if old is None else (log_prob - ClippedGaussian(*old(observation)).log_prob(action).detach()).exp()
    gradient = torch.autograd.grad((terms * advantage).mean(), list(policy.parameters()))
    return alone(model, weights + 0.5 * torch.cat([part.flatten() for part in gradient]))


def ratio_and_divergence(old, new, stage, task):
    observation, action, _ = real(stage, task)
    was, now = (ClippedGaussian(*policy(observation)) for policy in (old, new))
    normals = (Normal(each.mean, each.log_std.exp()) for each in (was, now))
    return (now.log_prob(action) - was.log_prob(action)).exp(), kl_divergence(*normals).sum(dim=-1).mean()


def test_mamls_surrogate_is_that_of_each_task_alone():
    model, (before, after) = model_and_stages(small_maml)
    weights, expected = model.policy.weights().detach(), []
    moved = weights + 0.1 * torch.randn_like(weights)
    for task in range(2):
        old, new = (after_inner_step(model, own, before, task) for own in (weights, moved))
        ratio, divergence = ratio_and_divergence(old, new, after, task)
        expected.append(torch.stack([(ratio * [*real(after, task)][2]).mean(), divergence]))
    torch.testing.assert_close(torch.stack(model.surrogate([before, after])(moved)), torch.stack(expected).mean(dim=0))


def test_promps_losses_are_those_of_each_task_alone():
    model, (before, after) = model_and_stages(small_promp, clip=0.1)
    weights, expected = model.policy.weights().detach(), []
    moved = weights + 0.1 * torch.randn_like(weights)
    for task in range(2):
        old, new = (after_inner_step(model, own, before, task, model.policy) for own in (weights, moved))
        ratio, advantage = ratio_and_divergence(old, new, after, task)[0], [*real(after, task)][2]
        clipped = torch.where(advantage > 0, ratio.clamp(max=1.1), ratio.clamp(min=0.9)) * advantage
        expected.append(
            torch.stack([-clipped.mean(), ratio_and_divergence(model.policy, alone(model, moved), before, task)[1]])
        )
    found = model.losses(moved, *model.as_collected([before, after]))
    torch.testing.assert_close(torch.stack(found), torch.stack(expected).mean(dim=0))


def outer_objective(model, stages):
    if hasattr(model, "surrogate"):
        surrogate = model.surrogate(stages)
        return lambda weights: surrogate(weights)[0]
    collected = model.as_collected(stages)
    return lambda weights: -model.losses(weights, *collected)[0]


def meta_gradient(model, stages):
    weights = model.policy.weights()
    return torch.autograd.grad(outer_objective(model, stages)(weights), weights)[0]


@both
@pytest.mark.parametrize("rows", [64, 4096])
@pytest.mark.parametrize("settings", [{}, {"discrete": True, "training_adaptations": 2}])
def test_the_meta_gradient_matches_finite_differences(make, rows, settings):
    model, stages = model_and_stages(make, rows, **settings)
    objective, weights, gradient = (
        outer_objective(model, stages),
        model.policy.weights().detach(),
        meta_gradient(model, stages),
    )
    model.first_order = True
    first_order, model.first_order = meta_gradient(model, stages), False
    for direction in torch.randn(2, len(weights)).double():
        slope = float(objective(weights + 1e-6 * direction) - objective(weights - 1e-6 * direction)) / 2e-6
        assert gradient @ direction == pytest.approx(slope, abs=1e-8)
        assert first_order @ direction != pytest.approx(slope, abs=1e-5)


def test_the_first_order_gradient_is_the_mean_of_those_at_the_adapted_weights():
    model, (before, after) = model_and_stages(small_maml, first_order=True)
    adapted = model.adapted(model.policy.weights().detach().expand(2, -1), before)
    torch.testing.assert_close(meta_gradient(model, [before, after]), model.gradients(adapted, after).mean(dim=0))


def test_conjugate_gradients_solve_a_system_and_survive_having_solved_it():
    matrix, target = torch.tensor([[4.0, 1], [1, 3]]).double(), torch.tensor([1.0, 2]).double()
    torch.testing.assert_close(conjugate_gradient(matrix.mv, target, 6), torch.linalg.solve(matrix, target))
    assert not conjugate_gradient(matrix.mv, 0 * target, 3).any()


@pytest.mark.parametrize("max_kl", [1e-3, 30])
def test_trpo_takes_the_longest_natural_step_that_gains_within_its_bound(max_kl):
    model, stages = model_and_stages(small_maml, max_kl=max_kl, conjugate_steps=60, tries=8, shrinking=0.5)
    surrogate, weights = model.surrogate(stages), model.policy.weights().detach()
    curvature = torch.autograd.functional.hessian(lambda own: surrogate(own)[1], weights, vectorize=True)
    curvature += 0.1 * torch.eye(len(weights))
    step = torch.linalg.solve(curvature, meta_gradient(model, stages))
    step *= math.sqrt(2 * max_kl / (step @ curvature @ step))
    while not ((tried := surrogate(weights + step))[0] > surrogate(weights)[0] and tried[1] <= max_kl):
        step /= 2
    model.descend = lambda _, loss: loss.backward()
    model.meta_update(stages)
    torch.testing.assert_close(-torch.cat([own.grad.flatten() for own in model.policy.parameters()]), step)


@both
def test_an_agent_takes_the_steps_of_training_and_leaves_the_stored_weights(make):
    model = built(make(adaptations=2, later_step_size=0.03), small_adaptations()).double()
    stored, count = copy.deepcopy(model.state_dict()), model.episodes
    with torch.inference_mode():  # As under Lightning's `test`.
        played = evaluate(model, Ledge(), tasks=[0, 1, 2], repeats=1).transitions[:, 0]
        belief = model.condition(played.flatten(1))
    assert played.shape[1] == 2 * count + 1
    weights = model.adapted(model.policy.weights().expand(3, -1), model.stage_of(played[:, :count].clone()))
    weights = weights + 0.03 * model.gradients(weights, model.stage_of(played[:, count:-1].clone()))
    torch.testing.assert_close(belief["weights"], weights)
    # Only its last episode was greedy.
    means = model.policy.in_tasks(weights, model.scale(played["observation"][:, -1, 0])).greedy()
    torch.testing.assert_close(played["action"][:, -1, 0], means)
    assert not torch.allclose(played["action"][:, 0, 0], model.policy(model.scale(played["observation"][:, 0, 0]))[0])
    torch.testing.assert_close(model.state_dict(), stored, rtol=0, atol=0)


@both
def test_it_learns_what_no_blind_policy_can_and_adapts_when_deployed(make):
    data, model = small_adaptations(Doors(), tasks_per_batch=4), make(adapting_episodes=12, step_size=2)
    fit(None, model=model, data=data, steps=4, evaluation=Evaluation(interval=None))
    assert evaluate(model, Doors(), tasks="train")["return"] == 1
    agent = load_agent("run")
    for door in (0, 1):
        agent.reset()
        for _ in range(12):
            agent.observe([0], agent.act([0]) == door, terminated=True)
        assert agent.act([0]) == door


def test_a_head_without_a_divergence_is_refused():
    with pytest.raises(InputError, match="TanhGaussianHead lacks"):
        built(small_maml(action_head=TanhGaussianHead()), small_adaptations())


def test_a_protocol_too_short_for_one_step_gives_way():
    model = built(small_maml(), small_adaptations(bandit := BernoulliBandit(horizon=2)))
    assert evaluate(model, bandit, tasks=[0], repeats=1).transitions.shape[2] == 4
    assert model.scored_trial(model.spec, Scoring(10, 3)) == 13


def test_a_baseline_with_more_features_than_steps_leaves_an_advantage():
    torch.manual_seed(0)
    observation, reward = torch.randn(1, 40, 2, 50), torch.randn(1, 40, 2)
    advantage = standardised_advantages(observation, reward, reward < 99, 0, 1)
    assert torch.corrcoef(torch.stack([advantage.flatten(), reward.flatten()]))[0, 1] > 0.95
