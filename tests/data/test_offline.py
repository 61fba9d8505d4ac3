import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lit_metarl import InputError
from lit_metarl.core.random import Stream
from lit_metarl.envs import Semicircle
from lit_metarl.needs import Logs
from lit_metarl.workflows import collect
from tests.support import as_cells, episode, small_data, snapshot, write_logs


def opened(root, **settings):
    data = small_data(root, **settings)
    data.setup("fit")
    return data


def rows_of(data, task, count=600):
    return data.sampler.sample(torch.tensor([task]), count, Stream(0))[0]


def files_of(data, task):
    """The (step, number) of each file that the task's rows come from."""
    return {divmod(int(reward) - task * 100_000, 100) for reward in rows_of(data, task)["reward"]}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(20, {20}), ([10, 30], {10, 30}), ("20..30", {20, 30}), ("..25", {10, 20}), ("last", {30}), ("all", {10, 20, 30})],
)
def test_selection_by_checkpoint(steps, expected):
    data = opened(write_logs("logs", steps=(10, 20, 30)), steps=steps)
    assert files_of(data, 1) == {(step, number) for step in expected for number in (0, 1)}


def test_selection_is_by_number_and_separate_for_test_tasks():
    logs = write_logs("logs", steps=(10, 20), files=13)
    data = opened(logs, steps=10, files_per_task=12, test_steps=20, test_files_per_task=2, test_tasks=[3])
    assert files_of(data, 0) == {(10, number) for number in range(12)}
    assert files_of(data, 3) == {(20, 0), (20, 1)}


@pytest.mark.parametrize(("actions", "numbers"), [("sampled", {0}), ("mean", {1}), ("both", {0, 1})])
def test_sampled_and_mean_action_files(actions, numbers):
    for path in list(write_logs("logs").glob("*/trj_evalsample1_*")):
        path.rename(path.with_name(path.name.replace("sample", "")))
    assert files_of(opened("logs", actions=actions), 2) == {(100, number) for number in numbers}


def test_every_row_of_a_task_is_drawn_whole_and_about_equally():
    data = opened(write_logs("logs", lengths=(2, 8)), episode_limit=8)
    drawn = rows_of(data, 2, 5000)
    packed = torch.cat([drawn["observation"], drawn["action"], drawn["next_observation"]], dim=1)
    rows, counts = np.unique(packed.numpy(), axis=0, return_counts=True)
    written = np.vstack([episode(length, seed=[2, 100, number]) for number, length in enumerate((2, 8))])
    np.testing.assert_array_equal(rows, np.unique(np.delete(written, 5, axis=1), axis=0))
    assert 400 < counts.min() <= counts.max() < 600


@pytest.mark.parametrize(("limit", "terminal_files"), [(8, [0]), (9, [0, 1])])
def test_only_an_episode_short_of_the_limit_ends_in_a_terminal(limit, terminal_files):
    drawn = rows_of(opened(write_logs("logs", lengths=(3, 8)), episode_limit=limit), 0)
    ends = [episode((3, 8)[number], seed=[0, 100, number])[-1, -3:] for number in terminal_files]
    found = np.unique(drawn["next_observation"][drawn["terminated"]].numpy(), axis=0)
    np.testing.assert_array_equal(found, np.unique(ends, axis=0))


def test_a_family_that_never_ends_early_has_no_terminals(dataset):
    assert not rows_of(opened(dataset, episode_limit=200), 0)["terminated"].any()


def test_batches_follow_seed_and_step_and_hold_training_tasks_only():
    data = opened(write_logs("logs", tasks=10))
    batches = [data.training_batch(0, step, Logs(extra_batches=2)) for step in range(40)]
    assert {task for batch in batches for task in batch["task"].tolist()} == set(data.split["train"])
    assert any(len(batch["task"].unique()) < 4 for batch in batches)
    for part in ("context", "transitions", "extra"):
        owners = batches[0][part]["reward"].flatten(1) // 100_000
        assert (owners == batches[0]["task"][:, None]).all()
    assert (batches[3] == data.training_batch(0, 3, Logs(extra_batches=2))).all()
    assert not (batches[3] == data.training_batch(1, 3, Logs(extra_batches=2))).all()


def test_distinct_tasks():
    data = opened(write_logs("logs", tasks=7), distinct_tasks=True)
    assert all(len(data.training_batch(0, step)["task"].unique()) == 4 for step in range(20))


def test_strays_links_and_odd_paths_change_nothing():
    clean, odd = write_logs("clean"), write_logs("données [1] *?: $x#/a b")
    for stray in (".DS_Store", "._trj_evalsample0_step100.npy", "actor_step100.pkl", "train0.csv", "log.txt"):
        (odd / stray).write_text("stray")
        (odd / "goal_idx0" / stray).write_text("stray")
    for folder in ("tb", "goal_idx1/tb", "goal_idx2 copy"):
        (odd / folder).mkdir()
    (odd / "._goal_idx0").write_text("stray")
    (odd / "goal_idx3").rename("elsewhere")
    (odd / "goal_idx3").symlink_to(Path("elsewhere").absolute())
    assert opened(odd).fingerprint == opened(clean).fingerprint


def test_a_normaliser_is_undone_for_the_check_and_handed_to_the_method(dataset):
    shutil.copytree(dataset, "scaled")
    for path in Path("scaled").glob("*/*.npy"):
        cells = np.load(path, allow_pickle=True)
        for row in cells:
            row[0], row[3] = row[0] / [2, 4], row[3] / [2, 4]
        np.save(path, cells)
    with pytest.raises(InputError, match="do not fit"):
        opened("scaled")
    np.savez("scaled/normalizer.npz", abs_max=[2.0, 4.0])
    assert opened("scaled", standardise=[]).spec.observation_scale == (2, 4)
    assert torch.equal(rows_of(opened("scaled"), 0)["observation"], rows_of(opened(dataset), 0)["observation"])


def test_how_rows_are_read_is_part_of_the_fingerprint():
    prints = {opened(write_logs("logs")).fingerprint, opened("logs", episode_limit=6).fingerprint}
    np.savez("logs/normalizer.npz", abs_max=[1, 2, 3])
    assert len(prints | {opened("logs").fingerprint}) == 3


def test_a_family_given_by_name_keeps_the_manifests_settings():
    logs = collect(Semicircle(horizon=7), "logs", task_count=4, episodes=1)
    families = [None, "semicircle", Semicircle(), "sparse-point-robot"]
    assert [opened(logs, family=family).family.horizon for family in families] == [7, 7, 20, 20]


def test_held_out_losses_cover_the_whole_split():
    data = opened(write_logs("logs", tasks=12), test_tasks=9)
    assert sorted(data.held_out_batch("test")["task"].tolist()) == sorted(2 * data.split["test"])


def test_a_folders_tasks_have_indices_and_no_names():
    assert opened(write_logs("logs"), test_tasks=[0, "2"]).split["test"] == [0, 2]
    with pytest.raises(InputError, match="only a table's tasks have names"):
        opened("logs", test_tasks=["north"])


def test_actions_out_of_bounds_are_refused():
    np.save(write_logs("logs") / "goal_idx0/trj_evalsample0_step100.npy", episode() * 50)
    with pytest.raises(InputError, match="goal_idx0: actions lie outside action_bounds"):
        opened("logs")


def test_a_manifest_saved_on_windows(dataset):
    manifest = shutil.copytree(dataset, Path("copy")) / "manifest.json"
    manifest.write_text(manifest.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert torch.equal(opened("copy").tasks, opened(dataset).tasks)


@pytest.mark.parametrize("family", ["point-robot", "sparse-point-robot", "point-robot-wind"])
def test_without_a_manifest_the_task_list_is_checked(family):
    root = collect(family, "logs", task_count=10, episodes=1)
    expected = opened(root).tasks
    (root / "manifest.json").unlink()
    assert torch.equal(opened(root, family=family, task_list="focal", task_count=10).tasks, expected)
    with pytest.raises(InputError, match="Set task_list"):
        opened(root, family=family)
    (root / "goal_idx0").rename(root / "spare")
    (root / "goal_idx1").rename(root / "goal_idx0")
    (root / "spare").rename(root / "goal_idx1")
    with pytest.raises(InputError, match=r"goal_idx[01]: the logged rewards or motion do not fit.*2 of 10"):
        opened(root, family=family, task_list="focal", task_count=10)


def test_a_manifest_is_not_overruled_by_another_list(dataset):
    with pytest.raises(InputError, match="are not sparse-point-robot's task_list 'focal-shuffled'"):
        opened(dataset, task_list="focal-shuffled")


def test_flat_files_that_do_not_chain_need_their_size():
    for path in write_logs("logs", flat=True).glob("*/*.npy"):
        np.save(path, np.load(path)[::2])
    with pytest.raises(InputError, match="Set observation_size"):
        opened("logs")
    assert opened("logs", observation_size=3).spec.sizes == (3, 2)


def replace(rows, observation_size=3):
    return lambda: np.save("logs/goal_idx2/trj_evalsample1_step100.npy", as_cells(rows, observation_size))


def manifest(**content):
    return lambda: Path("logs/manifest.json").write_text(json.dumps({"format_version": 1, "family": "x"} | content))


def nothing():
    pass


BAD_INPUT = {
    "no dataset": (lambda: shutil.rmtree("logs"), {}, "logs: no such dataset folder"),
    "empty dataset": (lambda: [shutil.rmtree(path) for path in Path("logs").iterdir()], {}, "dataset is empty"),
    "missing folder": (lambda: shutil.rmtree("logs/goal_idx2"), {}, "missing task folder goal_idx2"),
    "missing last folder": (nothing, {"task_count": 6}, "missing task folder goal_idx5"),
    "missing by manifest": (manifest(tasks=[[0]] * 6), {}, "missing task folder goal_idx5"),
    "empty folder": (lambda: Path("logs/goal_idx5").mkdir(), {}, "goal_idx5: the task folder is empty"),
    "two folders": (lambda: Path("logs/goal_idx01").mkdir(), {}, "both task 1"),
    "broken link": (lambda: Path("logs/goal_idx0/trj_evalsample9_step1.npy").symlink_to("gone"), {}, "Mend the link"),
    "no such step": (nothing, {"steps": [100, 7]}, "no file matches steps 7.*steps that exist: 100"),
    "no such test step": (nothing, {"test_steps": "1..9"}, "no file matches test_steps 1..9"),
    "no such actions": (nothing, {"actions": "mean"}, "only sampled-action files"),
    "no files": (nothing, {"files_per_task": 0}, "files_per_task keeps"),
    "nan": (replace(episode() * np.nan), {}, "goal_idx2/trj_evalsample1_step100.npy: row 0 holds a NaN"),
    "other width": (replace(episode(action_size=3)), {}, "trj_evalsample1_step100.npy: its shape differs"),
    "same width": (replace(episode(5, 2, 4), 2), {}, "trj_evalsample1_step100.npy: its shape differs"),
    "other family": (nothing, {"family": "semicircle", "task_list": "csro", "task_count": 5}, "from the family's"),
    "other size": (nothing, {"observation_size": 2}, "observation_size is 2"),
    "past the limit": (nothing, {"episode_limit": 4}, "an episode has 5 steps"),
    "overlap": (nothing, {"val_tasks": [1], "test_tasks": [1]}, "overlap"),
    "few tasks": (nothing, {"distinct_tasks": True}, "only 3 training tasks"),
    "broken manifest": (lambda: Path("logs/manifest.json").write_text("{"), {}, "not a valid manifest"),
    "ragged manifest": (manifest(tasks=[[0], [0, 1]]), {}, "not a valid manifest"),
    "newer manifest": (manifest(tasks=[[0]], format_version=2), {}, "Upgrade"),
    "pickled normaliser": (lambda: np.savez("logs/normalizer.npz", abs_max=[{}] * 3), {}, "not a valid normaliser"),
    "short normaliser": (lambda: np.savez("logs/normalizer.npz", abs_max=[1, 2]), {}, "must be 3 finite"),
}


@pytest.mark.parametrize(("spoil", "settings", "message"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_is_named_and_leaves_nothing_behind(spoil, settings, message):
    write_logs("logs")
    spoil()
    before = snapshot(".")
    with pytest.raises(InputError, match=message):
        opened("logs", **settings)
    assert snapshot(".") == before
