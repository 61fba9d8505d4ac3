"""Trains and scores a sweep's runs, each in a process of its own and on one device."""

import hashlib
import json
import os
import queue
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from lit_metarl.core.configs import read_config
from lit_metarl.core.errors import InputError
from lit_metarl.core.process import slurm
from lit_metarl.core.process.console import console
from lit_metarl.core.process.signals import IN_SWEEP, Stopped, stop_signals
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.files import write_text
from lit_metarl.evaluation.score_files import set_aside
from lit_metarl.report.metrics import read_rows

LOG, _LOCK = "log.txt", ".sweep.lock"
#: Written last. It says what was asked for, so that a changed sweep does not take the run for finished.
RECEIPT = "sweep.json"


@dataclass(frozen=True)
class Job:
    folder: Path
    arguments: list[str]
    asked: dict[str, Any]

    def receipt(self) -> str:
        """With the run's config as it is now, so that a run which was taken further by hand does not count."""
        config = hashlib.blake2b((self.folder / runs.CONFIG).read_bytes(), digest_size=8).hexdigest()
        return json.dumps(self.asked | {"config": config}, default=str)


@dataclass
class Sweep:
    #: The folders of the runs that are trained and scored, now or earlier.
    finished: list[Path] = field(default_factory=list)
    #: Those of the others, with the last line that each printed.
    failed: dict[Path, str] = field(default_factory=dict)


def job_slots(jobs: int | None, threads: int) -> list[dict[str, str]]:
    """The environment variables of each job that may run at the same time."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [visible.split(",")[index] if visible else str(index) for index in range(torch.cuda.device_count())]
    cores = len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else os.cpu_count() or 1
    return [
        {"OMP_NUM_THREADS": str(threads)} | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
        for slot in range(jobs or len(gpus) or max(cores // threads, 1))
    ]


class Pool:
    """On SIGTERM, SIGUSR1 or Ctrl-C it starts nothing more, lets the runs save, and ends as they do."""

    def __init__(self, slots: list[dict[str, str]], stage: str, result: Sweep) -> None:
        self._slots, self._stage, self._result = queue.SimpleQueue[dict[str, str]](), stage, result
        for slot in slots:
            self._slots.put(slot)
        self._processes, self._received = set[subprocess.Popen[bytes]](), 0

    def run(self, jobs: list[Job]) -> None:
        handlers = {number: signal.signal(number, self._pass_on) for number in stop_signals()}
        try:
            with ThreadPoolExecutor(self._slots.qsize()) as executor:
                list(executor.map(self._take, jobs))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if self._received:
            console(stderr=True).print("Stopped. The same command goes on from here.")
            if signal.Signals(self._received).name == "SIGUSR1":
                slurm.requeue()
            raise Stopped(self._received)

    def _pass_on(self, number: int, _frame: object) -> None:
        self._received = number
        for process in list(self._processes):
            process.terminate()

    def _take(self, job: Job) -> None:
        if self._received:
            return
        slot = self._slots.get()
        try:
            job.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(job.folder / _LOCK, timeout=0):
                failure = self._train_and_score(job, slot)
        except Timeout:
            failure = f"another sweep is running it. If that has died on another host, delete {job.folder / _LOCK}."
        finally:
            self._slots.put(slot)
        if failure is None:
            self._result.finished.append(job.folder)
            console(stderr=True).print(f"finished {job.folder}")
        elif not self._received:
            self._result.failed[job.folder] = failure
            console(stderr=True).print(f"failed   {job.folder}: {failure}")

    def _train_and_score(self, job: Job, slot: dict[str, str]) -> str | None:
        """Why that failed, if it did."""
        status = self._call(job, slot, "fit")
        if status == 0 and (shortfall := _shortfall(job.folder)):
            return shortfall
        if status == 0:
            from lit_metarl.core.storage.checkpoint import chosen_checkpoint

            try:
                chosen = chosen_checkpoint(job.folder)
            except InputError as error:
                return str(error)
            set_aside(job.folder, self._stage)  # Any scores there are those of a sweep that asked for something else.
            # A logger would take the scoring for another run.
            status = self._call(job, slot, self._stage, f"--ckpt_path={chosen}", "--trainer.logger=false")
        if status == 0:
            write_text(job.folder / RECEIPT, job.receipt())
            return None
        *_, last = ["", *(job.folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()]
        return last.removeprefix("error: ") if status > 0 else f"it was killed by {signal.Signals(-status).name}."

    def _call(self, job: Job, slot: dict[str, str], command: str, *more: str) -> int:
        variables = os.environ | slot | {IN_SWEEP: "1"}
        with (job.folder / LOG).open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "lit_metarl", command, *job.arguments, *more],
                # It is no rank of the job, and requeueing is up to the sweep.
                env={name: value for name, value in variables.items() if not name.startswith("SLURM_")},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self._processes.add(process)
        if self._received:  # It came before the process was listed.
            process.terminate()
        with process:
            status = process.wait()
        self._processes.discard(process)
        return status


def _shortfall(folder: Path) -> str | None:
    """`fit` also ends well when it is out of time, or stopped early."""
    done, wanted = (
        int(read_rows(folder / runs.METRICS)[-1]["step"]),
        read_config(str(folder / runs.CONFIG))["trainer"]["max_steps"],
    )
    return f"it stopped at update {done} of {wanted}." if done < wanted else None
