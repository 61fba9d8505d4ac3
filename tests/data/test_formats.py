import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform, run_episode
from lit_metarl.data import write_dataset
from lit_metarl.data.datasets.files.columns import as_columns, split_episodes
from lit_metarl.data.datasets.formats import open_logs
from lit_metarl.data.datasets.trials import LoggedEpisodes
from lit_metarl.envs import Semicircle
from lit_metarl.needs import LoggedTrials, Logs
from lit_metarl.workflows import inspect
from tests.formats import (
    KEYS,
    arrays,
    end_to_end,
    some_tasks,
    write_macaw,
    write_minari,
    write_own,
    write_pickled,
    write_seed_goal,
)
from tests.support import as_cells, episode, load, small_data, snapshot, write_config

WRITERS = {"own": write_own, "seed_goal": write_seed_goal, "macaw": write_macaw, "minari": write_minari}
WRITERS |= {"pickled": write_pickled}
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
MANY = {"tasks_per_batch": 16, "rows_per_task": 64}


def opened(root, **settings):
    data = small_data(root, **MANY | settings)
    data.setup("fit")
    return data


def batches(data):
    trials = LoggedEpisodes(data.dataset).trials(torch.arange(4), LoggedTrials(9), 0, Stream(0))
    return [
        data.training_batch(0, 0, Logs(extra_batches=1)).to_dict(),
        data.held_out_batch("test").to_dict(),
        trials.to_dict(),
    ]


@pytest.mark.parametrize(
    "write", [*WRITERS.values(), lambda *given: write_minari(*given, "arrow")], ids=[*WRITERS, "arrow"]
)
def test_the_same_transitions_give_the_same_batches(write):
    tasks = some_tasks(endings=[(5, False), (1, True), (5, False), (3, True)])
    for task, episodes in enumerate(tasks):
        Path(f"plain/goal_idx{task}").mkdir(parents=True)
        for number, each in enumerate(episodes):
            rows = np.column_stack([each[key] for key in KEYS][:4])
            np.save(f"plain/goal_idx{task}/trj_evalsample{number}_step0.npy", as_cells(rows))
    root = write("my données", tasks)
    for stray in ("notes.txt", ".DS_Store", "._buffers_a_train_0_sub_task_0.hdf5"):
        (root / stray).write_text("stray")
    for settings in ({}, {"files_per_task": 2, "steps": "last"}):
        torch.testing.assert_close(
            batches(opened(root, **settings)), batches(opened("plain", episode_limit=5, **settings)), rtol=0, atol=0
        )
    assert inspect(root).problems == []
    assert not Path("ran").exists()


@every_format
def test_real_terminals_are_kept(write):
    tasks = some_tasks(5)
    rows = opened(write("logs", tasks)).sampler.sample(torch.arange(5), 16, Stream(0), ordered=True)
    for key in KEYS:
        np.testing.assert_array_equal(rows[key], [end_to_end(episodes)[key] for episodes in tasks])


@given(seed=st.integers(0, 999), endings=st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=6))
def test_episodes_laid_end_to_end_part_again(seed, endings):
    episodes = [episode(length, seed=[seed, number]) for number, (length, _) in enumerate(endings)]
    joined = end_to_end([arrays(rows, terminal) for rows, (_, terminal) in zip(episodes, endings, strict=True)])
    found = split_episodes(as_columns("task", joined))
    assert [(len(each.rows), each.terminal) for each in found] == endings
    np.testing.assert_array_equal(np.vstack([each.rows for each in found]), np.vstack(episodes))


def semicircle(count=7):
    family = Semicircle(4)
    goals, agent = family.task_list("csro", count), Uniform(family, torch.device("cpu"))
    logs, _ = run_episode(
        agent, agent.prior(count), family, goals.float(), greedy=False, stream=Stream(0), starts=Stream(1)
    )
    return goals.numpy(), [[{key: each[key].numpy() for key in KEYS}] for each in logs.unbind(0)]


@pytest.mark.parametrize("name", WRITERS)
def test_each_is_inspected_trained_on_and_scored_from_the_command_line(name, capsys):
    (goals, tasks), known = semicircle(), {}
    if name == "own":
        write_dataset("logs", map(end_to_end, tasks), task_parameters=goals, family="semicircle")
    elif name == "seed_goal":
        write_seed_goal("logs", tasks, goals)
    else:
        known = {"task_list": "csro", "task_count": 7}
        WRITERS[name]("logs", tasks)
    main(["inspect", "logs", "--family", "semicircle", *(f"--{key}={value}" for key, value in known.items())])
    assert "The logs fit the tasks of semicircle" in capsys.readouterr().out
    data = small_data("logs", family="semicircle", **known)
    main(["fit", "--config", write_config("config.yaml", None, steps=1, data=data)])
    main(["test", "--ckpt_path", "runs/0/checkpoints/last.ckpt"])
    (scored,) = json.loads(Path("runs/0/test.json").read_text())["tasks"]
    np.testing.assert_allclose(scored["parameters"], goals[scored["task"]], atol=1e-3)


def test_terminals_that_the_family_cannot_have_are_not_dropped_in_silence():
    goals, tasks = semicircle()
    tasks[0].append({key: values[:2] for key, values in tasks[0][0].items()} | {"terminated": np.array([0, 1])})
    write_dataset("logs", map(end_to_end, tasks), task_parameters=goals, family="semicircle")
    with pytest.raises(InputError, match="terminates = True"):
        opened("logs")
    assert not opened("logs", allow_mismatch=True).sampler.episodes(torch.arange(7), 9, Stream(0))["terminated"].any()


def test_folders_of_one_goal_are_one_task_and_must_fit_the_family():
    goals, tasks = semicircle()
    root = write_seed_goal("logs", [*tasks, tasks[2]], [*goals, goals[2]])
    assert opened(root).sampler.counts.tolist() == [4, 4, 8, 4, 4, 4, 4]
    torch.testing.assert_close(opened(root, family="semicircle", task_list="csro").tasks, torch.tensor(goals))
    for settings, message in (
        ({"task_list": "focal-shuffled"}, "task_list to null"),
        ({"family": "cheetah-vel"}, "states 2"),
    ):
        with pytest.raises(InputError, match=message):
            opened(root, **{"family": "semicircle"} | settings)


def test_minari_tasks_go_by_their_number_or_else_by_name():
    def names(root, *given):
        return {
            task: path.name for task, path in open_logs(write_minari(root, some_tasks(2), names=given)).places.items()
        }

    assert names("a", "walk-10-v0", "walk-9-v3") == {9: "walk-9-v3", 10: "walk-10-v0"}
    assert names("f", "task1-seed7-v0", "task0-seed7-v0") == {0: "task0-seed7-v0", 1: "task1-seed7-v0"}
    assert names("b", "west-v0", "east-v1") == {0: "east-v1", 1: "west-v0"}
    for root, pair, message in (
        ("c", ["x-v0", "x-v1"], "both task 0"),
        ("d", ["x-v0", "x-1-v0"], "no task number"),
        ("e", ["x-0-1-v0", "x-1-2-v0"], "no task number"),
    ):
        with pytest.raises(InputError, match=message):
            names(root, *pair)


def data_files(root):
    return sorted(
        path
        for path in root.rglob("*")
        if path.suffix in (".npy", ".hdf5", ".json", ".pkl") and not path.name.startswith(("namespace", "env_"))
    )


@every_format
def test_a_truncated_or_changed_file_is_noticed(write):
    root = write("logs", some_tasks(5))
    opened(root)
    for path in data_files(root)[:7]:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=f"{path.name}: .*truncated"):
            opened(root)
        assert len(inspect(root).problems) == 1
        path.write_bytes(content)


@every_format
def test_mutated_files_are_read_or_refused(write):
    root, generator, refused = write("logs", some_tasks(1)), np.random.default_rng(0), 0
    for path in generator.choice(data_files(root), 40):
        content = path.read_bytes()
        mutated = np.frombuffer(content, np.uint8).copy()
        mutated[generator.integers(len(content), size=3)] = generator.integers(256, size=3)
        path.write_bytes(mutated.tobytes())
        refused += bool(inspect(root).problems)
        path.write_bytes(content)
    assert refused


SPOILED = {
    "holds a NaN or infinite value in row 0": {"rewards": lambda values: values + np.nan},
    "has 15 rows, but there are 16": {"actions": lambda values: values[1:]},
    "other than 0 and 1": {"terminals": lambda values: values + 0.5},
    "one number per row": {"rewards": lambda values: values.repeat(2, axis=1)},
    "the observations have": {"next_obs": lambda values: values[:, :2]},
    "numbers belong": {"obs": lambda values: values.astype("S3")},
    "shape differs": dict.fromkeys(["obs", "next_obs"], lambda values: values[:, :2]),
}


@pytest.mark.parametrize("message", SPOILED)
def test_arrays_that_are_no_transitions_are_named(message):
    folders, buffers = write_seed_goal("a", some_tasks(5)), write_macaw("b", some_tasks(5))
    for name, spoil in SPOILED[message].items():
        np.save(path := next(folders.glob("seed_3_*")) / f"{name}.npy", spoil(np.load(path)))
        with h5py.File(next(buffers.glob("*_3_*")), "r+") as file:
            file[name] = spoil(file.pop(name)[()])
    for root in (folders, buffers):
        with pytest.raises(InputError, match=f"_3_.*{message}"):
            opened(root)
        assert len(inspect(root).problems) == 1


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_file_runs_code_or_reads_another():
    folders = write_seed_goal("a", some_tasks(5))
    np.save(next(folders.glob("seed_0_*")) / "obs.npy", np.array([Trap()]))
    buffers, sets = write_macaw("b", some_tasks(5)), write_minari("c", some_tasks(5))
    paths = sorted(buffers.glob("*.hdf5"))
    with h5py.File(paths[0], "r+") as first, h5py.File(paths[1], "r+") as second, h5py.File(paths[2], "r+") as third:
        del first["obs"], second["obs"], third["obs"]
        first["obs"] = h5py.ExternalLink(paths[3].absolute(), "obs")
        second.create_dataset("obs", (16, 3), "f4", external=str(paths[3].absolute()))
        third.create_dataset("obs", (2**40, 3), "f4", chunks=(1, 3))
    metadata = json.loads((path := sets / "point2d-0-v0/data/metadata.json").read_text())
    del metadata["action_space"]
    spec = {"id": "x", "entry_point": "os:mkdir", "kwargs": {"path": "ran"}, "additional_wrappers": []}
    path.write_text(json.dumps(metadata | {"env_spec": json.dumps(spec)}))
    problems = " ".join(problem for root in (folders, buffers, sets) for problem in inspect(root).problems)
    counts = {"plain numbers": 1, "points elsewhere": 2, "past the limit": 1, "does not state its action_space": 1}
    assert {words: problems.count(words) for words in counts} == counts
    assert not Path("ran").exists()


def test_what_is_ambiguous_or_mismatched_is_named():
    forward = write_macaw("a", [[{key: values[::-1] for key, values in arrays(episode(), False).items()}]] * 5)
    both = shutil.copytree(write_own("b", some_tasks(5)), write_macaw("c", some_tasks(5)), dirs_exist_ok=True)
    (gap := write_macaw("d", some_tasks(5))).joinpath("buffers_point_2d_train_2_sub_task_0.hdf5").unlink()
    discrete = [[each | {"action": np.zeros(len(each["reward"]), int)} for each in task] for task in some_tasks(5)]
    Path("f/seed_1_goal_0.5 copy").mkdir(parents=True)
    (sets := write_macaw("g", some_tasks(5))).joinpath("buffers_point_2d_test_5_sub_task_0.hdf5").touch()
    (listed := write_own("h/data", some_tasks(5))).joinpath("goal_idx1/terminals.json").write_text('["first"]')
    metadata = write_minari("i", some_tasks(5)) / "point2d-3-v0/data/metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"minari_version": "9.9"}))
    cases = [
        (sets, {}, "different sets of tasks"),
        (listed, {}, "'first' is no episode file's name"),
        ("h", {}, "Did you mean .*h/data"),
        ("i", {}, "cannot read a dataset of 9.9"),
        (forward, {}, "steps run forward"),
        (both, {}, r"several formats: goal_idx \(goal_idx0\) and MACAW"),
        (gap, {}, "missing the MACAW data of task 2"),
        (forward, {"steps": 4800}, "no behaviour checkpoints"),
        (write_minari("e", discrete, action_space=Discrete(2)), {"action_choices": [[1, 2]]}, "not among the options"),
        ("f", {}, "numbers of a goal"),
    ]
    for root, settings, message in cases:
        with pytest.raises(InputError, match=message):
            opened(root, **settings)


@pytest.mark.parametrize(("extra", "module"), [("macaw", "h5py"), ("minari", "minari"), ("minari", "h5py")])
def test_a_missing_package_is_named_with_its_command(extra, module, monkeypatch):
    root = WRITERS[extra]("logs", some_tasks(5))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'needs {module}. In your clone, run: pip install "\.\[{extra}\]"'):
        opened(root)


def test_written_arrays_are_cut_where_they_are_truncated_and_load_in_plain_numpy():
    logs = {key: torch.tensor(values) for key, values in arrays(episode(6), True).items()}
    write_dataset("logs", [logs | {"truncated": [0, 1, 0, 0, 0, 0]}])
    files = sorted(Path("logs/goal_idx0").glob("*.npy"))
    assert [np.load(path, allow_pickle=True).shape for path in files] == [(2, 4), (4, 4)]
    assert json.loads(Path("logs/goal_idx0/terminals.json").read_text()) == [files[1].name]


def test_bad_arrays_leave_the_dataset_as_it_was():
    good = end_to_end(some_tasks(1)[0])
    before = snapshot(write_dataset("logs", [good]))
    cases = [
        ([good, good | {"rewards": 0}], {}, "task 1: .*Did you mean 'reward'"),
        ([{key: good[key] for key in list(KEYS)[:4]}], {}, "lacks terminated"),
        ([good | {"action": [[1], [1, 2]]}], {}, "no array"),
        ([good, good | {"action": good["reward"]}], {}, "task 1: its shape differs"),
        ([good], {"task_parameters": [1, 2]}, "2 tasks for 1"),
        ([good], {"family": "semicircle"}, "Give task_parameters"),
        ([good], {"overwrite": False}, "already holds a dataset"),
        (good, {}, "list of up to"),
        ([], {}, "tasks is empty"),
    ]
    for tasks, settings, message in cases:
        with pytest.raises(InputError, match=message):
            write_dataset("logs", tasks, **{"overwrite": True} | settings)
    assert snapshot("logs") == before


def test_arrays_without_time_limits_train_as_one_episode_each():
    action = np.random.default_rng(0).uniform(-1, 1, (50, 1))
    path, goals = np.vstack([[0], action.cumsum(axis=0)]), [-2, -1, 0, 1, 2]
    steps = {"observation": path[:-1], "action": action, "next_observation": path[1:], "terminated": np.zeros(50, bool)}
    write_dataset("data/mine", [steps | {"reward": -abs(path[1:, 0] - goal)} for goal in goals], task_parameters=goals)
    main(["fit", "--config", "focal/logs", "--data.data_dir", "data/mine", "--trainer.max_steps", "1"])
    assert load("runs/0")["lit_metarl"]["spec"]["horizon"] == 50
