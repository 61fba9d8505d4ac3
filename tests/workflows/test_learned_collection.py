import json
from pathlib import Path

import numpy as np
import pytest

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.envs import CheetahVel, HopperParams
from lit_metarl.methods import SAC
from lit_metarl.workflows import collect, collect_from, inspect
from tests.off_policy import small_replay, small_sac
from tests.on_policy import small_varibad
from tests.support import fit, small_data, snapshot

SMALL = {"task_count": 4, "episodes": 3, "updates": 6, "stages": 3, "learner": {"hidden_sizes": [8]}}


def learned(out="out", **settings):
    replay = {"warm_up_steps": 40, "rows_per_task": 4}
    return collect(HopperParams(horizon=30), out, **SMALL | {"replay": replay} | settings)


def manifest(root):
    return json.loads(Path(root, "manifest.json").read_text())


@pytest.mark.parametrize("policy", ["per-task", "conditioned"])
def test_every_stage_is_written_and_the_manifest_tells_by_whom(policy):
    root = learned(policy=policy)
    behaviour = manifest(root)["behaviour"]
    assert [(stage["step"], stage["policy"]) for stage in behaviour] == [(step, f"SAC, {policy}") for step in (2, 4, 6)]
    for stage in behaviour:
        episodes = [np.load(path, allow_pickle=True) for path in root.glob(f"*/*_step{stage['step']}.npy")]
        assert len({cells[0, 0].tobytes() for cells in episodes}) == len(episodes) == 12
        assert len({len(cells) for cells in episodes}) > 1
        assert stage["return"] == pytest.approx(np.mean([cells[:, 2].sum() for cells in episodes]), abs=1e-3)
    report = inspect(root)
    assert report.problems == []
    assert "The logs fit the tasks of hopper-params." in report._notes


def test_it_resumes_after_dying_and_writes_the_same_bytes(monkeypatch):
    def die(self, batch, stream):
        updates.append(self.updates)
        if updates == [0, 1, 2, 3]:
            raise ZeroDivisionError
        return update(self, batch, stream)

    whole, update, updates = learned("whole"), SAC.update, []
    monkeypatch.setattr(SAC, "update", die)
    with pytest.raises(ZeroDivisionError):
        learned()
    assert not Path("out").exists()
    assert sorted(snapshot(learned()).values()) == sorted(snapshot(whole).values())
    assert updates == [0, 1, 2, 3, 2, 3, 4, 5]

    with pytest.raises(InputError, match="already holds a dataset"):
        learned()
    with pytest.raises(InputError, match=r"out-behaviour: holds another run, whose model.learner.discount"):
        learned(overwrite=True, learner={"hidden_sizes": [8], "discount": 0.5})
    with pytest.raises(InputError, match=r"other stages, and lacks step-3\.ckpt"):
        learned(overwrite=True, stages=2)
    with pytest.raises(InputError, match="decay_updates is 6 and not 12"):
        learned(overwrite=True, updates=12)
    assert len(updates) == 8, "none of those trained first"


@pytest.mark.parametrize(("make", "name"), [(small_varibad, "VariBAD"), (lambda: None, "FOCAL")])
def test_it_writes_from_any_checkpoint(dataset, make, name):
    fit(dataset, model=make())
    paths = ["run/checkpoints/step-5.ckpt", "run/checkpoints/last.ckpt"]
    main(["collect", "--ckpt_path", *paths, "--out", "out", "--episodes", "3"])
    assert [(stage["step"], stage["policy"]) for stage in manifest("out")["behaviour"]] == [(5, name), (12, name)]
    assert len(list(Path("out").glob("*/*.npy"))) == 11 * 2 * 3
    assert inspect("out").problems == []
    collect_from(paths, "other", episodes=3, seed=1)
    assert not set.intersection(
        *({path.read_bytes() for path in Path(out).glob("*/*.npy")} for out in ("out", "other"))
    )
    with pytest.raises(InputError, match="no two of the same update"):
        collect_from([paths[0]] * 2, "third")
    if name == "FOCAL":
        with pytest.raises(InputError, match="was trained on"):
            collect_from(paths, dataset, overwrite=True)


class Shaky(CheetahVel):
    def step(self, action):
        self._qvel[(self._steps == 0) & (self._qvel[:, 0] > 0.1)] = 1e6
        return super().step(action)


def test_an_episode_that_diverged_is_left_out():
    fit(None, model=small_sac(), data=small_replay(Shaky(horizon=4)), steps=1)
    with pytest.warns(UserWarning, match="diverged. Their episodes are left out"):
        root = collect_from("run/checkpoints/last.ckpt", "out", episodes=6)
    lengths = [len(np.load(path, allow_pickle=True)) for path in root.glob("*/*.npy")]
    assert lengths == [4] * (66 - manifest(root)["behaviour"][0]["diverged"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "scripted"}, "policy for hopper-params cannot be 'scripted'"),
        ({"stages": 4}, "Make it a multiple"),
        ({"learner": {"discont": 0.9}}, "Did you mean 'discount'"),
        ({"learner": {"discount": "high"}}, "SoftActorCritic: a setting .* wrong type"),
        ({"noise": 0.1}, "conditioned policy has no use for noise"),
        ({"replay": {"test_tasks": 2}}, "the tasks are the dataset's"),
    ],
    ids=range(6),
)
def test_bad_settings_leave_nothing_behind(settings, message):
    with pytest.raises(InputError, match=message):
        learned(**settings)
    assert list(Path().iterdir()) == []


def test_a_grid_does_not_fit_logs_of_continuous_actions(dataset):
    with pytest.raises(InputError, match="have 2 column"):
        small_data(dataset, family="grid-5x5").setup("fit")
