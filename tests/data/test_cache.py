import gc
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from lit_metarl.data.datasets import cache
from lit_metarl.data.datasets.formats import goal_idx
from tests.support import as_cells, episode, small_data, snapshot, write_logs

FILE = Path("logs/goal_idx1/trj_evalsample1_step100.npy")


@pytest.fixture
def reads(monkeypatch):
    """The files that are converted. Besides, every opening looks at one file for the shape of its observations."""
    paths, read = [], goal_idx.read_episode
    monkeypatch.setattr(goal_idx.GoalIdx, "observation_space", lambda _: None)
    monkeypatch.setattr(goal_idx, "read_episode", lambda path: paths.append(path) or read(path))
    write_logs("logs")
    return paths


def fingerprint(root="logs"):
    data = small_data(root)
    data.setup()
    found, data = data.fingerprint, None
    gc.collect()  # Its table is in use until then.
    return found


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


@pytest.mark.parametrize("name", ["rows.f32", "index.json", "lengths.npy", "surveys.npz"])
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
    rows.parent.rename(rows.parent.with_name(f"building@{socket.gethostname()}@{2**22 + 1}@0"))
    assert fingerprint() == before
    assert np.fromfile(rows, "f4").any()
    assert not list(Path("cache").rglob("building*"))


def test_the_table_of_a_live_run_stays_until_it_ends(reads):
    (live := small_data("logs")).setup()
    (mapped,) = Path("cache").rglob("rows.f32")
    change_but_keep_size_and_date()
    assert fingerprint() != live.fingerprint
    assert mapped.exists()
    del live
    gc.collect()
    FILE.unlink()
    fingerprint()
    assert not mapped.exists()


def test_another_hosts_table_stays_and_its_dead_lock_is_passed(reads, monkeypatch):
    fingerprint()
    (mapped,) = Path("cache").rglob("rows.f32")
    mapped.parent.with_name(f"{mapped.parent.name}@elsewhere@1@0").touch()
    FILE.unlink()
    monkeypatch.setattr(cache, "_PATIENCE_SECONDS", 0.01)
    with FileLock(mapped.parents[1].with_suffix(".lock")):
        fingerprint()
    assert mapped.exists()
    assert len(list(Path("cache").rglob("rows.f32"))) == 2


def test_nothing_is_mapped_before_its_folder_has_its_name(reads, monkeypatch):
    mapped, memmap = [], np.memmap
    monkeypatch.setattr(np, "memmap", lambda path, **options: mapped.append(path) or memmap(path, **options))
    fingerprint()
    assert mapped
    assert all(path.exists() for path in mapped)


def test_runs_that_start_at_once_share_one_build(reads):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(fingerprint, ["logs"] * 4))) == 1
    assert len(reads) == 10
