"""Images and nested observations, in buffers and in logs."""

import json
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

from lit_metarl import InputError, Spec, Stream, load_agent
from lit_metarl.core.spaces import Image, images_in, outline
from lit_metarl.data import write_dataset
from lit_metarl.data.buffers.replay import ReplayBuffer
from lit_metarl.workflows import inspect
from tests.spaces import OBSERVATIONS, Panel, panel
from tests.support import fit, small_data

TASKS, STEPS = 6, 3


@st.composite
def specs(draw):
    images, size = [], draw(st.integers(0, 2))
    for _ in range(draw(st.integers(1, 3))):
        images.append(Image((draw(st.integers(1, 3)), 2), size, draw(st.booleans())))
        size += images[-1].size + draw(st.integers(0, 2))
    return Spec(size, 2, images=tuple(images))


@given(specs(), st.integers(1, 6), st.integers(0, 99))
def test_a_buffer_gives_back_what_it_took_and_stores_bytes_as_bytes(spec, capacity, seed):
    size = spec.observation_size
    rows = torch.from_numpy(np.random.default_rng(seed).integers(256, size=(9, 2 * size + 4))).float()
    buffer, plain, loaded = (ReplayBuffer(each, 2, capacity) for each in (spec, Spec(size, 2), spec))
    for each in (buffer, plain):
        each.add(torch.arange(9) % 2, rows)
    loaded.load_state_dict(state := buffer.state_dict(), rows)
    ours, again, expected = (each.sample(torch.arange(2), 7, Stream(seed)) for each in (buffer, loaded, plain))
    assert (ours == expected).all()
    assert (again == expected).all()
    pixels = sum(image.size for image in spec.images if image.uint8)
    stored = sum(state[name][0].nbytes for name in ("rows", "pixels") if name in state)
    assert stored == 2 * pixels + 4 * (rows.shape[1] - 2 * pixels)
    assert (ours["observation"].dtype == torch.uint8) == (pixels == size)


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((20, 30, 3), "uint8", (1, 20, 30, 3)),
        ((3, 20, 30), "float32", (3, 20, 30, 1)),
        ((20, 30), "uint8", (1, 20, 30, 1)),
        ((4, 20, 30, 3), "uint8", (4, 20, 30, 3)),
        ((4, 3, 20, 30), "uint8", (12, 20, 30, 1)),
        ((20, 30), "float32", None),
        ((7, 7, 3), "uint8", None),
        ((128,), "uint8", None),
    ],
)
def test_which_arrays_are_images(shape, dtype, axes):
    found = images_in(outline(gymnasium.spaces.Box(0, 1, shape, dtype)))
    assert [image.axes for image in found] == [axes] * bool(axes)


def episode(kind, task):
    """Its observations one by one, and its actions and rewards."""
    env = Panel("Box", kind, target=np.linspace(-1, 1, TASKS)[task])
    seen, actions = [env.reset(seed=task)[0]], np.random.default_rng(task).uniform(0, 4, (STEPS, 1, 2)).astype("f4")
    steps = [env.step(action) for action in actions]
    return seen + [step[0] for step in steps], actions[:, 0], np.array([step[1] for step in steps])


def stacked(kind, seen):
    return concatenate(OBSERVATIONS[kind], seen, create_empty_array(OBSERVATIONS[kind], len(seen)))


def by_write_dataset(kind, change=lambda observations: observations, **settings):
    def arrays(seen, actions, rewards):
        observations = {"observation": stacked(kind, seen[:-1]), "next_observation": stacked(kind, seen[1:])}
        others = {"action": actions, "reward": rewards, "terminated": np.zeros(STEPS)}
        return {key: change(value) for key, value in observations.items()} | others

    write_dataset("logs", [arrays(*episode(kind, task)) for task in range(TASKS)], **settings)


def by_numpy(kind):
    """As the authors' collector would, with each picture in the memory order of a transposed one."""
    for task in range(TASKS):
        (seen, actions, rewards), cells = episode(kind, task), np.empty((STEPS, 4), dtype=object)
        for step in range(STEPS):
            for column, cell in enumerate(
                [seen[step], actions[step], rewards[step], np.asfortranarray(seen[step + 1])]
            ):
                cells[step, column] = cell
        Path(f"logs/goal_idx{task}").mkdir(parents=True)
        np.save(f"logs/goal_idx{task}/trj_evalsample0_step0.npy", cells)


def by_minari(kind):
    for task in range(TASKS):
        seen, actions, rewards = episode(kind, task)
        flags = {"terminations": [False] * STEPS, "truncations": [False] * (STEPS - 1) + [True]}
        logged = EpisodeBuffer(observations=stacked(kind, seen), actions=actions, rewards=list(rewards), **flags)
        spaces = {"observation_space": OBSERVATIONS[kind], "action_space": gymnasium.spaces.Box(0, 4, (2,))}
        minari.create_dataset_from_buffers(f"task-{task}-v0", [logged], **spaces, jpeg_encoding=False)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (by_write_dataset, "image"),
        (lambda kind: by_write_dataset(kind, observation_space=OBSERVATIONS[kind]), "mixed"),
        (by_numpy, "image"),
        (by_minari, "mixed"),
    ],
)
def test_logs_keep_their_space_without_a_family(write, kind, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("logs").absolute()))
    write(kind)
    data = fit(None, data=small_data("logs", action_bounds=[0, 4]), steps=2).datamodule
    assert data.spec.images == panel("Box", kind).images
    assert data.sampler.table.pixels.dtype == np.uint8
    rows = data.sampler.episodes(torch.tensor([1]), 1, Stream(0))[0, 0]
    expected = np.stack([gymnasium.spaces.flatten(OBSERVATIONS[kind], each) for each in episode(kind, 1)[0]])
    np.testing.assert_array_equal(rows["observation"], expected[:-1])
    np.testing.assert_array_equal(rows["next_observation"], expected[1:])
    assert rows["observation"].dtype == (torch.uint8 if kind == "image" else torch.float32)
    assert inspect("logs", action_bounds=[0, 4]).problems == []
    assert load_agent("run").act(episode(kind, 0)[0][0]).shape == (2,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda images: images.reshape(STEPS, -1) / 255, "not whole numbers from 0 to 255"),
        (lambda images: images.transpose(0, 3, 1, 2), "Log them as the environment gives them"),
        (lambda images: images[:, :, :8], "an observation with its images has 264 entries"),
    ],
)
def test_logged_images_that_are_not_the_familys_are_refused(change, message):
    by_write_dataset("image", change, task_parameters=np.linspace(-1, 1, TASKS))
    with pytest.raises(InputError, match=message):
        small_data("logs", family=panel("Box", "image"), action_bounds=[0, 4]).setup()


@pytest.mark.parametrize(
    "space", ["[", [], {"shape": [8, "x"], "type": "uint8"}, {"parts": [{}]}, {"shape": [2, 2], "type": ""}]
)
def test_a_damaged_statement_of_the_space_is_refused(space):
    by_write_dataset("image")
    Path("logs/observations.json").write_text(space if isinstance(space, str) else json.dumps(space))
    with pytest.raises(InputError, match=r"not a valid observation space|states observations of 4 entries"):
        small_data("logs", action_bounds=[0, 4]).setup()


def test_an_agent_refuses_pictures_that_are_scaled_or_turned():
    by_write_dataset("image")
    fit(None, data=small_data("logs", action_bounds=[0, 4]), steps=2)
    agent, picture = load_agent("run"), episode("image", 0)[0][0]
    np.testing.assert_array_equal(agent.act(picture), agent.act(picture.astype(float).ravel()))
    for wrong, message in ((picture / 255, "Give it unscaled"), (picture.transpose(2, 0, 1), "wrong shape")):
        with pytest.raises(InputError, match=message):
            agent.act(wrong)


def test_logs_whose_parts_lie_in_another_order_than_the_familys_are_refused():
    turned = gymnasium.spaces.Dict(list(OBSERVATIONS["nested"].items())[::-1])
    by_write_dataset("nested", observation_space=turned, task_parameters=np.linspace(-1, 1, TASKS))
    with pytest.raises(InputError, match=r"parts and sizes \[\('rest'"):
        small_data("logs", family=panel("Box"), action_bounds=[0, 4]).setup()
