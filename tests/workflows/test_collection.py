import json
from pathlib import Path

import numpy as np
import pytest

from lit_metarl import InputError
from lit_metarl.workflows import collect, writing
from tests.support import snapshot


def small(out="out", **settings):
    return collect("point-robot-wind", out, **{"task_count": 3, "episodes": 4} | settings)


def test_the_files_follow_the_dynamics_and_the_manifest_tells_their_return():
    manifest = json.loads((small(seed=5) / "manifest.json").read_text())
    assert (manifest["family"], manifest["seed"], manifest["episode_limit"]) == ("point-robot-wind", 5, 25)
    for behaviour in manifest["behaviour"]:
        returns = []
        for task, wind in enumerate(manifest["tasks"]):
            for number in range(4):
                path = f"out/goal_idx{task}/trj_evalsample{number}_step{behaviour['step']}.npy"
                observation, action, reward, moved = map(np.stack, np.load(path, allow_pickle=True).T)
                assert abs(action).max() <= 1
                np.testing.assert_allclose(moved, observation + 0.1 * action + wind, atol=1e-6)
                returns.append(reward.sum())
        assert behaviour["return"] == pytest.approx(np.mean(returns), abs=1e-3)
    ranked = sorted(manifest["behaviour"], key=lambda behaviour: behaviour["return"])
    assert [behaviour["quality"] for behaviour in ranked] == ["random", "medium", "expert"]


def test_the_seed_decides_the_bytes():
    first, again, other = (
        sorted(snapshot(small(out, seed=seed)).values()) for out, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == again != other


def test_a_dataset_is_replaced_only_when_asked_and_then_whole():
    before = snapshot(small())
    with pytest.raises(InputError, match="already holds a dataset"):
        small(task_count=2)
    assert snapshot("out") == before
    small(task_count=2, overwrite=True)
    assert sorted(path.name for path in Path("out").iterdir()) == ["goal_idx0", "goal_idx1", "manifest.json"]


def test_an_existing_folder_stays_the_same_folder():
    before = Path().stat().st_ino
    assert (small(".") / "manifest.json").exists()
    assert Path.cwd().stat().st_ino == before


def test_other_files_are_never_replaced():
    (small() / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"other files \(notes.txt\)"):
        small(overwrite=True)


def test_an_interrupted_collection_leaves_things_as_they_were(monkeypatch):
    def interrupt(root, task, *rest):
        if task == 2:
            raise KeyboardInterrupt
        return write(root, task, *rest)

    before, write = snapshot(small().parent), writing.write_episode
    monkeypatch.setattr(writing, "write_episode", interrupt)
    with pytest.raises(KeyboardInterrupt):
        small(seed=1, overwrite=True)
    assert snapshot(".") == before
