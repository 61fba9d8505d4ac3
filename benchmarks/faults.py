"""Breaks runs of the command line, and compares how they end with unbroken ones: bit for bit, logs included.

python benchmarks/faults.py kills [COUNT]
python benchmarks/faults.py nodes
python benchmarks/faults.py disk FOLDER     on a small file system: mount -t tmpfs -o size=64m none FOLDER
"""

import contextlib
import itertools
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from lit_metarl.core.storage.checkpoint import read_checkpoint
from lit_metarl.workflows import collect
from tests.support import assert_same_run, snapshot

#: Shipped configs, cut to some seconds.
CASES = {
    "offline": "focal/sparse-point-robot --trainer.max_steps 600 --evaluation.interval 100 --data.data_dir logs",
    "on-policy": "varibad/grid-5x5 --trainer.max_steps 60 --evaluation.interval 10 --data.environments 32",
    "off-policy": "pearl/point-robot --trainer.max_steps 500 --evaluation.interval 100 --evaluation.tasks 4",
}
KILLS_PER_RUN = 12
LAST = "checkpoints/last.ckpt"


def launch(case, run, *flags, launcher=(), cache="cache"):
    flags = [*CASES[case].split(), "--evaluation.repeats", 1, "--checkpoints.seconds", 0.3, *flags]
    arguments = [*launcher, "-m", "lit_metarl", "fit", "--config", *flags, "--trainer.default_root_dir", run]
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"LIT_METARL_CACHE": cache, "OMP_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    for process in processes:
        errors = process.communicate(timeout=600)[1]
        assert process.returncode == 0, errors


def kill(process):
    """With its children. False if it had already ended."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            each.kill()
    errors = process.communicate()[1]
    assert process.returncode in (0, -9), errors
    return process.returncode == -9


def wait_for(happened, process):
    while process.poll() is None and not happened():
        time.sleep(0.0002)


def renewed(path):
    """Tells whether the file has been written since this call."""
    since = time.time()

    def happened():
        with contextlib.suppress(FileNotFoundError):
            return path.stat().st_mtime > since

    return happened


def write_logs():
    collect("sparse-point-robot", "logs", episodes=20, qualities=["expert"])


# Kills


def kill_at(moment, case, run, chance):
    """Start the run and kill it. Returns the moment that was hit, going by what is left behind."""
    saving, saved = run / "checkpoints/.last.ckpt.partial", renewed(run / LAST)
    if moment == "cache building":
        shutil.rmtree("cache", ignore_errors=True)
    writing, process = renewed(saving), launch(case, run)
    if moment == "start-up":
        time.sleep(chance.uniform(0, 10))
    elif moment == "cache building":
        wait_for(lambda: any(Path("cache").glob("*/building@*")), process)
        time.sleep(chance.uniform(0, 0.4))
    else:
        wait_for(saved, process)
        time.sleep(chance.uniform(0, 1.5))
        if moment == "saving":
            wait_for(saving.exists, process)
            time.sleep(chance.uniform(0, 0.003))
    if not kill(process):
        return None
    if case == "offline" and not saved() and moment == "cache building" and any(Path("cache").glob("*/building@*")):
        return "cache building"
    return "saving" if writing() else "training" if saved() else "start-up"


def kills(count="100"):
    write_logs()
    chance, total = random.Random(0), Counter()
    for case in CASES:
        finish(launch(case, case))
    for number, case in enumerate(itertools.cycle(CASES)):
        run, hits = Path(f"broken-{number}"), Counter()
        moments = ["start-up", "saving", "training", *["cache building"] * (case == "offline")]
        while hits.total() < min(KILLS_PER_RUN, int(count) - total.total()):
            if (hit := kill_at(chance.choice(moments), case, run, chance)) is None:
                break
            hits[hit] += 1
        finish(launch(case, run))
        assert_same_run(case, run)
        total += hits
        print(f"{case}: the same after {dict(hits)}", flush=True)
        if total.total() >= int(count):
            return print(f"{total.total()} kills in {number + 1} runs: {dict(total)}")


# Losing a node


def two_nodes(case, run):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    flags = "--trainer.strategy", "DDPStrategy", "--trainer.strategy.timeout", "0:00:30", "--trainer.num_nodes", 2
    return [
        launch(case, run, *flags, launcher=f"{torchrun} --node-rank {node}".split(), cache=f"cache-{node}")
        for node in range(2)
    ]


def nodes():
    write_logs()
    for case in CASES:
        finish(*two_nodes(case, case))
        run = Path(f"broken-{case}")
        for lost, silently in [(1, False), (0, False), *[(1, True)] * (case == "offline")]:
            saved, processes = renewed(run / LAST), two_nodes(case, run)
            wait_for(saved, processes[0])
            time.sleep(2)
            if silently:  # As in a power cut, no connection is closed.
                for child in psutil.Process(processes[lost].pid).children():
                    child.suspend()
            else:
                assert kill(processes[lost])
            started, survivor = time.perf_counter(), processes[1 - lost]
            survivor.communicate(timeout=120)
            seconds, step = time.perf_counter() - started, read_checkpoint(run / LAST)["global_step"]
            assert survivor.returncode != 0
            assert not silently or kill(processes[lost])
            fate = "froze" if silently else "died"
            print(f"{case}: node {lost} {fate} after update {step}. The other exited in {seconds:.1f} s", flush=True)
        finish(*two_nodes(case, run))
        assert_same_run(case, run)
        print(f"{case}: the same as unbroken", flush=True)


# A full disk


def fill(leaving):
    with contextlib.suppress(OSError), Path("ballast").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**20))
    os.truncate("ballast", max(Path("ballast").stat().st_size - leaving, 0))


def refused(process, when):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 1, errors
    assert "The disk is full" in errors.splitlines()[-1], errors
    assert "Traceback" not in errors, errors
    print(f"{when}: {errors.splitlines()[-1]}", flush=True)
    Path("ballast").unlink()


def disk(_folder):
    assert shutil.disk_usage(".").total < 2**30, "This fills the file system, so give a folder on a small one."
    write_logs()
    logs = snapshot("logs")
    fill(100_000)
    overwrite = [sys.executable, "-m", "lit_metarl", "collect", "--family=semicircle", "--out=logs", "--overwrite"]
    refused(subprocess.Popen(overwrite, stderr=subprocess.PIPE, text=True), "replacing the dataset")
    fill(100_000)
    refused(launch("offline", "broken-offline"), "building the cache")
    for case in CASES:
        finish(launch(case, case))
        run = Path(f"broken-{case}")
        for leaving in (0, 50_000):
            saved, process = renewed(run / LAST), launch(case, run)
            wait_for(saved, process)
            time.sleep(1)
            fill(leaving)
            refused(process, f"{case}, with {leaving} bytes left")
            read_checkpoint(run / LAST)
        fill(0)
        refused(launch(case, run), f"{case}, resuming")
        finish(launch(case, run))
        assert_same_run(case, run)
        for folder in (case, run):
            shutil.rmtree(folder)
    assert snapshot("logs") == logs
    print("All end the same as unbroken, and the dataset is unchanged.")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    with TemporaryDirectory(dir=arguments[0] if name == "disk" else None) as folder, contextlib.chdir(folder):
        {"kills": kills, "nodes": nodes, "disk": disk}[name](*arguments)
