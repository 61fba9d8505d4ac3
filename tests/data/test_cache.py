import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from lit_metarl.data.formats import goal_idx
from tests.support import as_cells, episode, small_data, snapshot, write_logs

FILE = Path("logs/goal_idx1/trj_evalsample1_step100.npy")


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], goal_idx.read_episode
    monkeypatch.setattr(goal_idx, "read_episode", lambda path: paths.append(path) or read(path))
    write_logs("logs")
    return paths


def fingerprint(root="logs"):
    data = small_data(root)
    data.setup()
    return data.fingerprint


def test_files_are_converted_once_and_the_dataset_is_not_written_to(reads):
    before = snapshot("logs")
    assert fingerprint() == fingerprint()
    assert len(reads) == 10
    assert snapshot("logs") == before


def change_but_keep_size_and_date():
    status = FILE.stat()
    np.save(FILE, as_cells(episode(seed=99)))
    os.utime(FILE, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert FILE.stat().st_size == status.st_size


@pytest.mark.parametrize(
    "change",
    [
        FILE.unlink,
        lambda: shutil.copy(FILE, FILE.with_name("trj_evalsample7_step100.npy")),
        change_but_keep_size_and_date,
    ],
    ids=["removed", "added", "changed"],
)
def test_changes_are_noticed_and_the_old_entry_goes(reads, change):
    before = fingerprint()
    change()
    assert fingerprint() != before
    assert len(list(Path("cache").rglob("rows.f32"))) == 1


def test_the_fingerprint_follows_the_transitions_alone():
    assert fingerprint(write_logs("here")) == fingerprint(write_logs("there", flat=True))


@pytest.mark.parametrize("name", ["rows.f32", "index.json", "lengths.npy"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 20)])
def test_a_damaged_entry_is_rebuilt(reads, name, damage):
    before = fingerprint()
    damage(next(Path("cache").rglob(name)))
    assert fingerprint() == before
    assert len(reads) == 20


def test_what_a_kill_leaves_is_not_trusted(reads):
    before = fingerprint()
    rows = next(Path("cache").rglob("rows.f32"))
    rows.write_bytes(bytes(rows.stat().st_size))
    rows.parents[1].rename(rows.parents[1].with_suffix(".partial"))
    assert fingerprint() == before
    assert np.fromfile(rows, "f4").any()
    assert not list(Path("cache").glob("*.partial"))


def test_runs_that_start_at_once_share_one_build(reads):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(fingerprint, ["logs"] * 4))) == 1
    assert len(reads) == 10
