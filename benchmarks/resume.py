"""Breaks `focal/sparse-point-robot` with signals at random moments, and compares it with an unbroken run.

python benchmarks/resume.py [updates]

It covers one process, two, and two started as SLURM starts them. The first break is during start-up.
"""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from lit_metarl.workflows import collect
from tests.support import assert_same_run, load

SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1, signal.SIGINT]


def launch(arguments, slurm):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        job = {"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 2, "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": 1}
        job |= {"SLURM_NODEID": 0, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1]}
    ranks = [job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in range(2)] if slurm else [{}]
    return [
        subprocess.Popen(
            [sys.executable, "-m", "lit_metarl", "fit", *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for variables in ranks
    ]


def wait_until_written(path, since):
    while not (path.exists() and path.stat().st_mtime > since):
        assert time.time() - since < 120, f"{path} was not written"
        time.sleep(0.002)


def check(folder, data, updates, devices, slurm):
    settings = ["--config", "focal/sparse-point-robot", "--data.data_dir", data, "--data.cache_dir", folder / "cache"]
    settings += ["--trainer.max_steps", updates, "--evaluation.interval", 100, "--evaluation.repeats", 1]
    settings += ["--checkpoints.seconds", 0.7, "--trainer.devices", devices]
    settings += ["--trainer.strategy", "ddp"] if devices > 1 else []
    whole, broken = ([*settings, "--trainer.default_root_dir", folder / name] for name in ("whole", "broken"))
    last, chance, history = folder / "broken/checkpoints/last.ckpt", random.Random(0), []
    assert not any(process.wait() for process in launch(whole, slurm))

    for number, by_path in zip(SIGNALS, itertools.cycle([False, True])):
        started = time.time()
        processes = launch(["--ckpt_path", last] if by_path and last.exists() else broken, slurm)
        wait_until_written(last if history else folder / "broken/metrics.csv", started)
        time.sleep(chance.uniform(0, 2) if history else 0)
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
        assert all(process.wait(120) for process in processes), "a stopped run must end non-zero"
        history.append(
            f"{number.name} at {load(folder / 'broken')['global_step'] if last.exists() else 'no checkpoint'}"
        )
    assert not any(process.wait() for process in launch(broken, slurm))
    assert_same_run(folder / "whole", folder / "broken")
    print(f"{devices} process(es){' under SLURM' * slurm}: identical after {', '.join(history)}", flush=True)


def main(updates=1200):
    with TemporaryDirectory() as folder:
        data = collect("sparse-point-robot", f"{folder}/data", episodes=5, qualities=["expert"])
        for index, (devices, slurm) in enumerate([(1, False), (2, False), (2, True)]):
            check(Path(folder, str(index)), data, updates, devices, slurm)


if __name__ == "__main__":
    main(*sys.argv[1:])
