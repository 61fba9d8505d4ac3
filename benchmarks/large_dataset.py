"""Memory and speed of FOCAL on 8 GB of logs, from the first load on, with the cache's pages cold and warm.

python benchmarks/large_dataset.py [GIGABYTES [UPDATES]]

It needs twice that on the disk that holds the working directory, and Linux.
"""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

#: The cheetah's sizes, in episodes of 1,000 steps.
TASKS, ROWS, OBSERVATION, ACTION, BLOCK = 100, 1000, 20, 6, 100


def write_logs(gigabytes):
    generator, files = np.random.default_rng(0), gigabytes * 1e9 / (4 * ROWS * (2 * OBSERVATION + ACTION + 1) * TASKS)
    for task in range(TASKS):
        (folder := Path("logs", f"goal_idx{task}")).mkdir(parents=True)
        for number in range(int(np.ceil(files))):
            drawn = 2 * generator.random((ROWS + 1, OBSERVATION + ACTION), dtype=np.float32) - 1
            reward = -abs(drawn[1:, :1] - task / TASKS)
            rows = np.hstack([drawn[:-1], reward, drawn[1:, :OBSERVATION]])
            np.save(folder / f"trj_evalsample{number}_step0.npy", rows)


def evict(folder):
    os.sync()
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def own_megabytes():
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def measure(stage, updates):
    """In a fresh process, whose memory is sampled from before it imports torch."""

    def watch():
        while not time.sleep(0.05):
            peak[0] = max(peak[0], own_megabytes())

    peak, along = [0], []
    threading.Thread(target=watch, daemon=True).start()

    from stopwatch import spread, timed_fit

    from lit_metarl.core.configs import read_config
    from lit_metarl.core.settings import Configurable, rebuild
    from lit_metarl.data import OfflineDataModule

    config = read_config("focal/cheetah-vel")
    sizes = {key: config["data"]["init_args"][key] for key in ("tasks_per_batch", "rows_per_task", "context_size")}
    data, started = OfflineDataModule("logs", cache_dir="cache", **sizes), time.perf_counter()
    data.setup()
    print(f"{stage}: opened {data.sampler.table.rows.nbytes / 1e9:.1f} GB in {time.perf_counter() - started:.1f} s")
    if repeats := int(updates) // BLOCK:
        model = rebuild(config["model"], Configurable)
        model.encoder_updates, model.pretraining_updates = None, 0  # So that all updates do the same work.
        blocks, _ = timed_fit(
            model, data, from_start=True, block=BLOCK, repeats=repeats, between=lambda: along.append(own_megabytes())
        )
        rates = [1 / own["all"] for own in blocks]
        print(f"  Updates/s in the first blocks of {BLOCK}: {np.round(rates[:8], 1)}, then {spread(rates[8:], 1)}")
        print(f"  Own MB along the run: {np.round([part[-1] for part in np.array_split(along, 10)])}")
    print(f"  Peak of own memory: {peak[0]:.0f} MB", flush=True)


def main(gigabytes="8", updates="10000"):
    script = Path(__file__).resolve()
    with TemporaryDirectory(dir=Path.cwd()) as folder:
        os.chdir(folder)
        write_logs(float(gigabytes))
        for stage, count, evicted in (("First load", 0, "logs"), ("Cold", updates, "cache"), ("Warm", 2000, None)):
            if evicted:
                evict(evicted)
            subprocess.run([sys.executable, script, "--measure", stage, str(count)], check=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if "--measure" in sys.argv else main(*sys.argv[1:])
