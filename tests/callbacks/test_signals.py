"""Real signals to real processes. Each run is broken several times, and must end as an unbroken one does."""

import os
import signal
from pathlib import Path

import pytest

from tests.processes import warm_command
from tests.support import SendSignal, assert_same_run, fit, load, write_config

SLURM = {
    "SLURM_NTASKS": "1",
    "SLURM_JOB_NAME": "job",
    "SLURM_JOB_ID": "7",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
}
RESUME = ("fit", "--ckpt_path", "run/checkpoints/last.ckpt")


def start(dataset, folder, *flags):
    config = write_config("config.yaml", dataset)
    sender = ("--trainer.callbacks+", "tests.support.SendSignal")
    return "fit", "--config", config, "--trainer.default_root_dir", folder, *sender, *flags


def stop(arguments, name, step, rank=0, **variables):
    done = warm_command(*arguments, SIGNAL=f"{name} {step} {rank}", **variables)
    if name == "SIGKILL":
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert load("run")["global_step"] < step
    else:
        assert done.returncode == 128 + getattr(signal, name), done.stderr
        assert load("run")["global_step"] == step + 1
        assert f"Stopped by {name}" in done.stderr
        assert "Traceback" not in done.stderr


def finish(arguments):
    done = warm_command(*arguments)
    assert done.returncode == 0, done.stderr


@pytest.fixture(autouse=True)
def requeued():
    """What SLURM has been asked, through a stand-in for its command."""
    Path("scontrol").write_text('#!/bin/sh\necho "$@" >> asked\n')
    Path("scontrol").chmod(0o755)
    Path("asked").touch()
    os.environ["PATH"] = f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"
    return lambda: Path("asked").read_text().splitlines()


def test_one_process(dataset, trained, requeued):
    same = start(dataset, "run")
    stop(same, "SIGTERM", 1)
    stop(RESUME, "SIGINT", 3)
    stop(same, "SIGUSR1", 6, **SLURM)
    stop(same, "SIGKILL", 11, **SLURM)
    finish(RESUME)
    assert_same_run(trained("focal"), "run")
    assert requeued() == ["requeue 7"]


@pytest.mark.parametrize(
    ("name", "folder", "variables", "expected"),
    [
        ("SIGUSR1", "run", {"SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "2"}, ["requeue 5_2"]),
        ("SIGUSR1", None, {}, []),  # It would start from nothing each time.
        ("SIGTERM", "run", {}, []),  # As after scancel.
    ],
)
def test_which_jobs_requeue_themselves(dataset, requeued, name, folder, variables, expected):
    os.environ |= SLURM | variables | {"SIGNAL": f"{name} 1 0"}
    with pytest.raises(SystemExit):
        fit(dataset, folder, extra=[SendSignal()])
    assert requeued() == expected


def test_two_processes(dataset):
    ddp = ("--trainer.strategy", "ddp", "--trainer.devices", 2)
    finish(start(dataset, "whole", *ddp))
    same = start(dataset, "run", *ddp)
    stop(same, "SIGTERM", 2, rank=1)
    stop(RESUME, "SIGKILL", 7)
    finish(same)
    assert_same_run("whole", "run")
