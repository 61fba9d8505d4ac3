"""Discrete actions in logs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError, Stream, evaluate, load_agent
from lit_metarl.data import write_dataset
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.envs import DiscretePointRobot, Grid5x5
from lit_metarl.learners import IQL
from lit_metarl.workflows import collect, inspect
from lit_metarl.workflows.scripted import NoisyOracle
from tests.spaces import ACTIONS, panel
from tests.support import fit, small_data, small_focal

values = st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=4, unique=True)


def written(spell, name="logs"):
    """Five tasks. `spell` writes (rows, 2) indices among 3 and 2 options as they are to be logged."""
    generator = np.random.default_rng(0)

    def task():
        seen, ends = generator.normal(size=(41, 2)), np.arange(40) % 10 == 9
        steps = {"observation": seen[:-1], "next_observation": seen[1:], "reward": generator.normal(size=40)}
        action = spell(generator.integers([3, 2], size=(40, 2)))
        return steps | {"action": action, "terminated": ends & False, "truncated": ends}

    return write_dataset(name, [task() for _ in range(5)])


def opened(root, **settings):
    (data := small_data(root, **settings)).setup("fit")
    return data


def in_units(indices):
    return np.stack([np.array([-0.5, 0, 2.5])[indices[:, 0]], 10 * indices[:, 1]], axis=1)


def as_one_hot(indices):
    return np.hstack([np.eye(3)[indices[:, 0]], np.eye(2)[indices[:, 1]]])


@given(st.lists(values, min_size=1, max_size=3), st.randoms())
def test_any_options_survive_the_round_trip(options, random):
    coding, action = ActionOptions(options), np.array([random.choice(own) for own in options])
    assert coding.hold(action[None]).all()
    assert coding.decode(coding.encode(action)).tolist() == action.tolist()


def test_indices_values_and_one_hot_vectors_give_the_same_batches():
    spellings = [(lambda indices: indices, [3, 2]), (as_one_hot, [3, 2]), (in_units, [[-0.5, 0, 2.5], [0, 10]])]
    first, *others = (
        opened(written(spell, f"logs{number}"), action_choices=choices)
        for number, (spell, choices) in enumerate(spellings)
    )
    assert (first.spec.action_size, first.spec.action_choices) == (5, (3, 2))
    for other in others:
        assert other.spec == first.spec
        assert (other.training_batch(0, 0) == first.training_batch(0, 0)).all()


@pytest.mark.parametrize(
    ("spell", "remedy"),
    [
        (lambda indices: indices[:, 1], "[[0, 1]]"),
        (lambda indices: 2 * indices[:, 1] - 1, "[[-1, 1]]"),
        (lambda indices: 0.1 * indices[:, 0], "[[0, 0.1, 0.2]]"),
        (in_units, "[[-0.5, 0, 2.5], [0, 10]]"),
        (as_one_hot, "[3, 2]."),
        (lambda indices: as_one_hot(indices)[:, :3], "3."),
    ],
)
def test_choices_are_never_silently_taken_for_continuous_actions(spell, remedy):
    with pytest.raises(InputError, match="set action_choices to") as refusal:
        opened(root := written(spell))
    assert f"action_choices to {remedy}" in str(refusal.value)
    assert inspect(root.absolute()).problems == [str(refusal.value)]
    assert not opened(root, action_bounds=[-1, 10]).spec.discrete


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_choices": [2, 2]}, r"action \[2.0, .* is not among the options"),
        ({"action_choices": 3}, "have 2 column"),
        ({"action_choices": 2}, "is not one-hot"),
        ({"action_choices": [[0, 0], 2]}, "distinct values"),
        ({"action_choices": 10**12}, "limit"),
    ],
)
def test_options_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        opened(root := written(lambda indices: indices), **settings)
    assert len(inspect(root, **settings).problems) == 1


def test_a_deployed_agent_takes_and_gives_the_logs_own_values():
    data = small_data(written(in_units), action_choices=[[-0.5, 0, 2.5], [0, 10]])
    fit(None, model=small_focal(learner=IQL(hidden_sizes=[8])), data=data, steps=2)
    agent = load_agent("run", greedy=False)
    agent.condition([[0, 0]], [[0, 0, 1, 0, 1]], [1], [[1, 1]])
    from_one_hot = agent.latent
    agent.condition([[0, 0]], [[2.5, 10]], [1], [[1, 1]])
    assert (agent.latent == from_one_hot).all()
    taken = {tuple(agent.act([0, 0]).tolist()) for _ in range(200)}
    assert taken == {(first, second) for first in (-0.5, 0, 2.5) for second in (0, 10)}
    with pytest.raises(InputError, match="not among the agent's options"):
        agent.condition([[0, 0]], [[2, 1]], [1], [[1, 1]])


@pytest.mark.parametrize("view", ["position", "centred", "one_hot"])
def test_the_grid_is_collected_and_its_logs_replay(view):
    root = collect(family := Grid5x5(view=view), "logs", episodes=2, qualities=["expert"], noise=0)
    assert inspect(root).problems == []
    data = opened(root)
    steps = data.sampler.episodes(torch.arange(21), 1, Stream(0))[:, 0]
    torch.testing.assert_close(steps["reward"].sum(dim=1), family.oracle_return(data.tasks.float(), None))
    with pytest.raises(InputError, match="do not fit the grid-5x5 task"):
        opened(root, task_parameters=data.tasks.flip(0).tolist())


def test_the_discrete_robots_oracle_earns_what_is_claimed_for_it():
    tasks = (family := DiscretePointRobot()).task_list(count=30)
    scores = evaluate(NoisyOracle(family, tasks.float(), 0, 0), family, parameters=tasks, episodes=1, repeats=1)
    torch.testing.assert_close(scores.trials["return"], scores.trials["oracle_return"], rtol=0, atol=1e-4)


def test_collected_choices_stay_choices_without_their_family():
    sac = {"learner": {"hidden_sizes": [8]}, "replay": {"warm_up_steps": 6, "rows_per_task": 2}}
    root = collect(panel("MultiDiscrete"), "logs", episodes=3, updates=1, stages=1, accelerator="cpu", **sac)
    assert inspect(root).problems == []
    fit(root, model=small_focal(learner=IQL(hidden_sizes=[8])), steps=2)
    agent = load_agent("run")
    assert ACTIONS["MultiDiscrete"].contains(agent.act(np.zeros(14)))
