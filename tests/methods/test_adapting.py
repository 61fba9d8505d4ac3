"""Adapting within the first episode, and from the sparse reward alone."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import load_agent
from lit_metarl.core.random import Stream
from lit_metarl.methods.context import probe
from lit_metarl.nn import LeastSquaresEncoder, RecursiveLeastSquares
from lit_metarl.nn.least_squares import ridge_solution
from tests.data.test_offline import opened
from tests.support import METHODS, small_data, small_trainer


@given(st.integers(1, 6), st.integers(0, 9), st.integers(0, 99))
def test_the_ridge_solution_is_numpys(unknowns, rows, seed):
    equations = 10 * np.random.default_rng(seed).normal(size=(rows, unknowns + 2))
    normal = equations[:, :unknowns].T @ equations
    expected = np.linalg.solve(normal[:, :unknowns] + np.eye(unknowns), normal[:, unknowns:])
    np.testing.assert_allclose(ridge_solution(torch.tensor(normal)), expected, atol=1e-9)


def test_both_encoders_solve_the_same_equations_whole_or_step_by_step():
    of_sets, of_sequences, rows = LeastSquaresEncoder(3, [8], 4), RecursiveLeastSquares(3, [8]), torch.randn(2, 6, 4)
    of_sets.build(4)
    of_sequences.build(4, 4)
    of_sequences.load_state_dict(of_sets.state_dict())
    whole, memory = of_sequences(rows), torch.zeros(2, *of_sequences.memory_shape)
    for step in range(6):
        output, memory = of_sequences.step(rows[:, step], memory, torch.full([2], step))
        torch.testing.assert_close(output, whole[:, step])
        torch.testing.assert_close(output[:, :3], of_sets(rows, (torch.arange(6) <= step).expand(2, -1)))
    assert (whole[:, :4, 3:].diff(dim=1) <= 1e-6).all()


def test_probing_pushes_each_entry_up_and_then_down():
    assert probe(torch.arange(5)[:, None], 2).tolist() == [[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]]


@pytest.mark.parametrize(("name", "adapts"), [("stepwise unicorn", True), ("unicorn", False)])
def test_the_latent_follows_each_step_only_if_asked(trained, name, adapts):
    agent, other, actions = load_agent(trained(name)), load_agent(trained(name)), []
    for _ in range(3):
        actions.append(agent.act([0.1, 0.2]))
        agent.observe([0.1, 0.2], 0.5)
    other.condition([[0.1, 0.2]] * 3, actions, [-1] * 3, [[0.1, 0.2]] * 3, sparse_reward=[0.5] * 3)
    assert np.allclose(agent.latent, other.latent, atol=1e-6) == adapts
    assert np.array_equal(actions[:2], np.eye(2)) == adapts


def test_short_contexts_begin_an_episode_and_end_with_the_encoders_training(dataset):
    rows = opened(dataset).sampler.beginnings(torch.zeros(400, dtype=torch.long), 8, Stream(0))
    assert not rows["observation"][:, 0].any()
    assert torch.equal(rows["observation"][:, 1:], rows["next_observation"][:, :-1])
    assert rows["mask"].sum(dim=1).unique().tolist() == list(range(1, 9))
    trainer = small_trainer(steps=1)
    trainer.fit(METHODS["stepwise unicorn"](), datamodule=(data := small_data(dataset, tasks_per_batch=32)))
    assert [data.training_batch(0, step)["context", "mask"].all() for step in (6, 7)] == [False, True]


@pytest.mark.parametrize("name", ["smac", "focal", "csro", "corro", "unicorn", "borel"])
def test_in_a_sparse_family_no_belief_follows_the_dense_reward(trained, name):
    def latent(sparse, dense):
        agent, zeros = load_agent(trained(name)), np.zeros((3, 2))
        agent.condition(zeros, zeros, [dense] * 3, zeros, sparse_reward=[sparse] * 3)
        return agent.latent.tolist()

    assert latent(0, -0.5) == latent(0, -1.5) != latent(0.9, -0.5)


def test_smac_learns_nothing_from_the_dense_reward(trained, dataset):
    model, batch = load_agent(trained("smac"))._method, opened(dataset).held_out_batch("train")
    losses = model.losses_on("train", batch)
    for part in ("context", "transitions"):
        batch[part, "reward"] = batch[part, "reward"] - 5
    assert model.losses_on("train", batch) == losses
