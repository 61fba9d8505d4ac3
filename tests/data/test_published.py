"""The files of Prompt-DT, Meta-DT, T2DA and BOReL, as their collectors write them."""

import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from lit_metarl import InputError
from lit_metarl.data.datasets.files.plain_pickle import Numbers, load_plain
from lit_metarl.data.datasets.formats import open_logs
from lit_metarl.envs import T2DAPointRobot
from lit_metarl.workflows import inspect
from tests.data.test_formats import Trap, opened
from tests.formats import as_pickled, columned, end_to_end, point_episode, some_tasks, write_pickled, write_t2da


def episodes_of(root):
    logs = open_logs(Path(root))
    return logs.read(0, logs.files(0)[0])


@given(
    arrays.arrays(st.sampled_from(["<f4", ">f8", "<i8", "bool", "u1"]), arrays.array_shapes(max_dims=2)),
    st.integers(0, 5),
    st.sampled_from([np.asarray, np.asfortranarray, list, np.ndarray.tolist]),
)
def test_numbers_read_as_numpy_reads_them(array, protocol, form):
    payload = pickle.dumps(OrderedDict(key=form(array)), protocol)
    np.testing.assert_array_equal(Numbers(payload)(load_plain(payload)["key"]), array)


def as_meta_dt(episodes):
    """Its terminals are also true at a time limit, and only its masks tell."""
    stored = OrderedDict(as_pickled(end_to_end(episodes)))
    ends = np.concatenate([np.arange(len(each["reward"]))[::-1] == 0 for each in episodes])
    return stored | {"terminals": ends, "masks": ~stored["terminals"]}


def with_other_names(episodes):
    names = {"observations": "states", "next_observations": "Next_States", "terminals": "dones"}
    return {names.get(key, key): list(values) for key, values in as_pickled(end_to_end(episodes)).items()}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (as_meta_dt, "dataset_task_{}.pkl"),
        (with_other_names, "Dataset_Task_{}.PKL"),
        (lambda episodes: [as_pickled(each) for each in episodes], "ML1-pick-place-v2-{}-expert.pkl"),
    ],
    ids=["Meta-DT", "other names", "Prompt-DT"],
)
def test_each_layout_gives_the_same_table(content, name):
    root = write_pickled("theirs", some_tasks(5), content, name)
    for prompts in ("dataset_task_prompt0.pkl", "ML1-pick-place-v2-0-prompt-expert.pkl"):
        (root / prompts).write_text("not read")
    assert opened(root).fingerprint == opened(write_pickled("plain", some_tasks(5))).fingerprint


def test_without_next_observations_a_row_is_kept_if_what_follows_is_known():
    def content(episodes):
        return [{key: part for key, part in as_pickled(each).items() if "next" not in key} for each in episodes]

    tasks = some_tasks(1, [(4, False), (3, True)])
    cut, ended = episodes_of(write_pickled("logs", tasks, content))
    whole = episodes_of(write_pickled("whole", tasks))
    np.testing.assert_array_equal(cut.rows, whole[0].rows[:-1])
    np.testing.assert_array_equal(ended.rows[:, :6], whole[1].rows[:, :6])
    assert (cut.terminal, ended.terminal) == (False, True)


def deep_key():
    return b"\x80\x04})" + b"\x85" * 100_000 + b"Ns."


def repeated():
    rows = [[0.5] * 1000] * 1000
    return pickle.dumps(dict.fromkeys(["observations", "actions", "rewards", "terminals"], rows))


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (lambda: pickle.dumps({"observations": Trap()}), "would run .*mkdir"),
        (deep_key, "neither text nor"),
        (repeated, "past the limit"),
        (lambda: pickle.dumps({"observations": np.zeros(3)}), "lacks actions, rewards, terminals"),
        (lambda: pickle.dumps(np.zeros(3)), "neither a dict"),
    ],
    ids=range(5),
)
def test_a_pickle_that_is_no_logs_is_refused_and_runs_nothing(payload, message):
    (write_pickled("logs", some_tasks(5)) / "dataset_task_3.pkl").write_bytes(payload())
    with pytest.raises(InputError, match=f"dataset_task_3.pkl: .*{message}"):
        opened("logs")
    assert not Path("ran").exists()


def test_two_qualities_in_one_folder_are_refused():
    (write_pickled("logs", some_tasks(2), name="ant_dir-{}-expert.pkl") / "ant_dir-0-medium.pkl").touch()
    with pytest.raises(InputError, match="different sets of tasks or qualities"):
        open_logs(Path("logs"))


def test_t2das_goals_and_test_tasks_are_the_familys():
    data = opened(write_t2da("logs"), family="t2da-point-robot", task_list="t2da", test_tasks="standard")
    assert data.split["test"] == [45, 46, 47, 48, 49]
    assert data.sampler.table.lengths.tolist() == [20] * 100
    tasks, family = data.tasks[45:], T2DAPointRobot()
    assert family.oracle_return(tasks, torch.zeros(5, 2)).mean() == pytest.approx(-2.98, abs=0.005)
    Path("logs/task_goals.pkl").write_bytes(pickle.dumps([{"goal": goal} for goal in data.tasks.numpy()[::-1]]))
    with pytest.raises(InputError, match="do not fit the t2da-point-robot task"):
        opened("logs", family="t2da-point-robot")


def write_borel(root, starts, flagged=True):
    """Trials of two episodes of five steps. It marks the third step of each as being at the goal."""
    episodes = [point_episode([1, 0], 5, number, start) for number, start in enumerate(starts)]
    stored, last = columned(episodes), np.arange(5 * len(starts))[:, None] % 5 == 4
    stored["terminals"][2::5] = 1
    if flagged:
        stored["obs"], stored["next_obs"] = np.c_[stored["obs"], 0 * last], np.c_[stored["next_obs"], last]
        stored["obs"][5::10] = stored["next_obs"][4::10]
    (folder := Path(root, "seed_0_goal_1.0_0.0")).mkdir(parents=True)
    for name, values in stored.items():
        np.save(folder / name, values)
    return [each.rows for each in episodes_of(write_pickled(f"{root}-plain", [episodes]))]


@pytest.mark.parametrize("flagged", [True, False])
def test_borels_trials_are_read_as_the_episodes_that_were_run(flagged):
    expected = write_borel("logs", [(0, 0)] * 4, flagged)
    np.testing.assert_array_equal([each.rows for each in episodes_of("logs")], expected)
    assert not any(each.terminal for each in episodes_of("logs"))
    assert inspect("logs", family="semicircle").problems == []


def test_a_start_that_borel_did_not_log_is_not_made_up():
    expected = write_borel("logs", np.random.default_rng(0).uniform(-1, 1, (4, 2)))
    for number, (found, rows) in enumerate(zip(episodes_of("logs"), expected, strict=True)):
        np.testing.assert_array_equal(found.rows, rows[number % 2 :])
