"""Nothing about logs is guessed, and nothing stored is lost."""

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.core.tasks import near_tasks
from lit_metarl.data import write_dataset
from lit_metarl.data.datasets.checks.survey import Chain, Survey, combined, with_ends
from lit_metarl.data.datasets.files.episodes import Episode, Shape
from lit_metarl.data.datasets.formats import open_logs
from lit_metarl.data.datasets.scaling import divisors
from lit_metarl.data.held_out import copied_logs
from lit_metarl.envs import Semicircle
from lit_metarl.methods import FOCAL
from lit_metarl.workflows import inspect
from tests.data.test_offline import opened
from tests.formats import end_to_end, point_episode, some_tasks, write_macaw, write_own, write_seed_goal
from tests.support import as_cells, episode, fit, small_data, small_trainer, snapshot, write_logs

SHAPE = Shape(3, 2)


def changed(change, flat=False, **settings):
    """`change` gets and gives the rows of an episode."""
    for path in write_logs("logs", flat=True, **settings).glob("*/*.npy"):
        rows = change(np.load(path))
        np.save(path, rows if flat else as_cells(rows))
    return "logs"


def with_done(column):
    return lambda rows: np.insert(rows * [1, 1, 1, 1, 1, 1e-6, 1, 1, 1], column, np.arange(len(rows)) == 4, axis=1)


def with_actions(change):
    return lambda rows: np.c_[rows[:, :3], change(rows[:, 3:5]), rows[:, 5:]]


def throttle(actions):
    return np.c_[actions[:, 0], abs(actions[:, 1])]


def far_away(rows):
    path = 5e6 + np.arange(6) / 2
    return np.c_[path[:-1], rows[:, 1:6], path[1:], rows[:, 7:]]


DOUBTS = {
    "outside action_bounds": (lambda: changed(with_actions(lambda own: own + 5)), {"action_bounds": [4, 6]}),
    "run only from 0": (lambda: changed(with_actions(abs)), {"action_bounds": [0, 1]}),
    "run only from -0.0": (lambda: changed(with_actions(lambda own: own / 20)), {"action_bounds": [-1, 1]}),
    "column 6 .* done flag": (lambda: changed(with_done(6), flat=True), {"action_size": 3, "action_bounds": [-1, 1]}),
    "column 5 .* done flag": (lambda: changed(with_done(5), flat=True), {"action_size": 3, "action_bounds": [-1, 1]}),
    "followed by another column": (lambda: changed(with_done(9), flat=True), None),
    "every next observation equals": (lambda: changed(lambda rows: np.c_[rows[:, :6], rows[:, :3]]), None),
    "or the episode's last": (lambda: changed(lambda rows: np.c_[rows[:, :6], rows[[-1] * 5, 6:]]), None),
    "are swapped": (lambda: changed(lambda rows: rows[:, [6, 7, 8, 3, 4, 5, 0, 1, 2]]), None),
    "several episodes": (lambda: changed(lambda rows: np.r_[rows, rows]), {"episode_limit": 10}),
    "from 0.* in entry 1": (lambda: changed(with_actions(throttle)), {"action_bounds": [[-1, 0], [1, 1]]}),
    "from -0.4 to 0.4": (
        lambda: changed(with_actions(lambda own: own.clip(-0.4, 0.4))),
        {"action_bounds": [-0.4, 0.4]},
    ),
    "Subtract an origin": (lambda: changed(far_away), None),
    "5 to 6 steps.*episode_limit": (lambda: write_logs("logs", files=3, lengths=(5, 5, 6)), {"episode_limit": 6}),
}


@pytest.mark.parametrize("message", DOUBTS)
def test_a_doubt_stops_fit_and_inspect_until_the_user_settles_it(message):
    write, settled = DOUBTS[message]
    with pytest.raises(InputError, match=message) as refusal:
        opened(root := Path(write()).absolute())
    assert any(str(refusal.value).rpartition(". ")[2] in problem for problem in inspect(root).problems)
    if settled:
        assert opened(root, **settled).spec.observation_size == 3
        assert inspect(root, **settled).problems == []


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows * [0, 0, 0, 1, 1, 1, 0, 0, 0],
        lambda rows: np.c_[rows[:, :5], rows[:, 0] > 0, rows[:, 6:]],
        lambda rows: rows[[2, 0, 4, 1, 3]],
        lambda rows: np.c_[rows[:, :6], rows[:, 6:].round(4)],
        lambda rows: rows * [0, 1, 1, 1, 1, 1, 0, 1, 1] + [1e6 / 3, 0, 0, 0, 0, 0, 1e6 / 3, 0, 0],
    ],
    ids=["a bandit", "rewards of 0 and 1", "shuffled rows", "fewer decimals", "constants"],
)
def test_what_only_looks_doubtful_is_read(change):
    assert opened(changed(change, flat=True), observation_size=3).spec.sizes == (3, 2)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(0, 99))
def test_surveys_add_up_to_that_of_the_whole(lengths, seed):
    parts = [with_ends(Episode(episode(length, seed=[seed, n]) + 1000, SHAPE)) for n, length in enumerate(lengths)]
    found, rows = combined(Survey.of(part, SHAPE) for part in parts), np.vstack(parts)[:, :-1].astype(float)
    np.testing.assert_allclose([found.mean, found.spread], [rows.mean(axis=0), rows.std(axis=0)], atol=1e-9)
    np.testing.assert_array_equal(found.extremes, [rows.min(axis=0), rows.max(axis=0)])
    assert Chain(*found.chain) == (sum(lengths) - len(lengths), 0, 0, 0, lengths.count(1))
    assert found.shortest_unexplained == min(lengths)


@pytest.mark.parametrize(
    ("column", "constant"),
    [
        (lambda noise: 1e-17 * noise, True),
        (lambda noise: 1e-16 * noise.cumsum(), True),
        (lambda noise: 3e-8 * noise, True),
        (lambda noise: 300 + 2e-5 * noise, True),
        (lambda noise: 1e-9 * noise.cumsum(), False),
        (lambda noise: 1e-3 * noise, False),
    ],
    ids=range(6),
)
def test_rounding_is_told_from_a_reading_in_small_units(column, constant):
    rows, values = episode(500), column(np.random.default_rng(0).normal(size=501))
    rows[:, 0], rows[:, 6] = values[:-1], values[1:]
    expected = max(abs(rows[:, 0]).max(), 1) if constant else rows[:, 0].std()
    assert divisors(Survey.of(with_ends(Episode(rows, SHAPE)), SHAPE), SHAPE)[0] == pytest.approx(expected, 1e-4)


FILE = "goal_idx1/trj_evalsample1_step100.npy"


@pytest.mark.parametrize(
    ("right", "typed"),
    [("goal_idx4", "Goal_IDX_4"), (FILE, FILE.replace(".npy", ".NPY")), (FILE, FILE.replace("step", "step-"))],
)
def test_names_as_people_type_them_are_read(right, typed):
    clean = opened(write_logs("logs")).fingerprint
    Path("logs", right).rename(Path("logs", typed))
    assert opened("logs").fingerprint == clean


@pytest.mark.parametrize(
    ("write", "pattern", "name"),
    [
        (write_own, "goal_idx4", "gaol_idx4"),
        (write_own, "goal_idx4", "fifth"),
        (write_own, "goal_idx1/trj_evalsample1_*", "trj_evalsample1.npy"),
        (write_own, "goal_idx1/trj_evalsample1_*", "episode_1.npy"),
        (write_own, "goal_idx1/terminals.json", "terminal.json"),
        (write_seed_goal, "seed_4_*", "seed4_goal_0.429"),
        (write_macaw, "buffers_*_4_*", "buffers_point_2d_train_4_sub_task_0.h5"),
    ],
)
def test_what_is_almost_a_task_or_an_episode_is_refused_by_name(write, pattern, name):
    (path,) = write("logs", some_tasks(5)).glob(pattern)
    path.rename(path.with_name(name))
    with pytest.raises(InputError, match=f"{name}: .*Rename it"):
        opened("logs")


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "as if killed"])
@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), KeyboardInterrupt()], ids=["disk", "Ctrl-C"])
def test_an_overwrite_that_fails_at_any_move_leaves_a_whole_dataset(error, lasting, monkeypatch):
    def content(root):
        return {path.relative_to(root): data for path, data in snapshot(root).items()}

    tasks = {"old": some_tasks(3), "new": some_tasks(2, [(4, False)])}
    wanted, moves = [content(write_own(name, own)) for name, own in tasks.items()], []
    for fault in count():
        out = shutil.copytree("old", Path(f"out-{fault}"))

        def failing(move, fault=fault):
            def moved(*paths):
                moves.append(paths)
                if len(moves) == fault + 1 or (lasting and len(moves) > fault):
                    raise error
                move(*paths)

            return moved

        with monkeypatch.context() as patched:
            for name in ("rename", "replace"):
                patched.setattr(os, name, failing(getattr(os, name)))
            moves.clear()
            with suppress(type(error)):
                write_dataset(out, map(end_to_end, tasks["new"]), overwrite=True)
        if lasting:
            open_logs(out)
        assert content(out) in wanted
        if len(moves) <= fault:
            break
    assert fault > 5


@pytest.mark.parametrize("files", [1, "all"])
def test_a_copy_of_a_test_tasks_logs_is_not_trained_on(files):
    shutil.copytree(write_logs("logs") / "goal_idx1", "logs/goal_idx5")
    with pytest.warns(UserWarning, match="tasks 1 equal held-out ones"):
        assert opened("logs", val_tasks=0, test_tasks=[5], test_files_per_task=files).split["train"] == [0, 2, 3, 4]


def test_tasks_are_alike_by_rounding_but_not_by_an_episode_that_many_share():
    tasks = Semicircle().task_list(count=1000).double()
    tasks[7] = tasks[400].round(decimals=6)
    assert [sorted(pair) for pair in near_tasks(tasks)] == [[7, 400]]
    hashes = {0: [9, 9, 9, 1], 1: [9, 9, 9, 2], 2: [9, 3, 4, 5], 3: [3, 4, 6]}
    assert copied_logs({task: np.array(own) for task, own in hashes.items()}) == [(2, 3)]


def test_a_task_or_episodes_out_of_reach_are_not_passed_over():
    shutil.rmtree(write_logs("logs") / "goal_idx4")
    Path("logs/goal_idx4").symlink_to("unmounted")
    with pytest.raises(InputError, match="goal_idx4: looks like a task"):
        opened("logs")
    Path("logs/goal_idx4").unlink()
    shutil.move("logs/goal_idx3", "logs/goal_idx2/more")
    with pytest.raises(InputError, match="more: holds episodes"):
        opened("logs")


def test_the_next_observation_must_come_last_even_where_its_size_is_given():
    with pytest.raises(InputError, match="begins in column 3"):
        opened(changed(lambda rows: rows[:, [0, 1, 2, 6, 7, 8, 3, 4, 5]], flat=True), observation_size=3)


def test_terminals_stay_where_the_environment_resets_itself():
    tasks = some_tasks(5, [(4, True), (4, True)])
    for folder in write_seed_goal("logs", tasks).iterdir():
        np.save(folder / "next_obs.npy", np.roll(np.load(folder / "obs.npy"), -1, axis=0))
    table = opened("logs").sampler.table
    assert (table.lengths.tolist(), table.stated_terminals(5)) == ([4] * 10, True)


def test_a_task_that_has_been_trained_on_is_never_a_test_task():
    split = {"val_tasks": [3], "test_tasks": [4]}
    fit(None, data=small_data(write_logs("logs"), **split), steps=1)
    model = FOCAL.load_from_checkpoint("run/checkpoints/last.ckpt")
    for old, new in (("goal_idx0", "x"), ("goal_idx4", "goal_idx0"), ("x", "goal_idx4")):
        Path("logs", old).rename(Path("logs", new))
    with pytest.raises(InputError, match="trained on the same tasks as the test tasks 4"):
        small_trainer("scored").test(model, datamodule=small_data("logs", **split))
    with pytest.raises(InputError, match="trained on the same tasks as the test tasks 1"):
        fit(None, "tuned", model=model, data=small_data("logs", val_tasks=[3], test_tasks=[1]))


@pytest.mark.parametrize(("radius", "centre", "near"), [(0, 0, True), (0.3, 0, True), (0.3, 3, False), (4, 0, False)])
def test_logs_must_come_near_the_simulators_start(radius, centre, near):
    goals = Semicircle().task_list(count=8).numpy()
    starts = centre + radius * np.exp(1j * np.linspace(0, 2 * np.pi, 40))[:, None].view(float)
    tasks = [
        [point_episode(goal, 5, n, start) for n, start in enumerate(starts[task::2])] for task, goal in enumerate(goals)
    ]
    write_dataset("logs", map(end_to_end, tasks), task_parameters=goals, family="semicircle")
    assert ("never come near" not in json.dumps(inspect("logs").problems)) == near
    if not near:
        with pytest.raises(InputError, match="never come near where semicircle starts"):
            opened("logs")
    assert opened("logs", allow_mismatch=not near).family.name == "semicircle"
