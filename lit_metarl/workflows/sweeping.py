"""Crosses configs, overrides and seeds, and runs each in a process of its own, on one device."""

import hashlib
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import psutil
from filelock import FileLock, Timeout

from lit_metarl.report.metrics import read_rows
from lit_metarl.runtime import runs, slurm
from lit_metarl.runtime.configs import read_config
from lit_metarl.runtime.console import console
from lit_metarl.runtime.errors import InputError, require_choice, require_range
from lit_metarl.runtime.files import write_text
from lit_metarl.runtime.signals import Stopped

MAX_RUNS = 10_000
LOG = "log.txt"
#: Written last. It says what was asked for, so that a changed sweep does not take the run for finished.
_RECEIPT = "sweep.json"
_OWN_KEYS = ("seed_everything", "trainer.default_root_dir", "ckpt_path")
_LONGEST_NAME = 60


@dataclass(frozen=True)
class _Job:
    folder: Path
    arguments: list[str]
    receipt: str


@dataclass
class Sweep:
    #: The folders of the runs that are trained and scored, now or earlier.
    finished: list[Path] = field(default_factory=list)
    #: Those of the others, with the last line that each printed.
    failed: dict[Path, str] = field(default_factory=dict)


def sweep(
    configs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    vary: Mapping[str, Sequence[Any]] | None = None,
    flags: Sequence[str] = (),
    stage: Literal["test", "validate"] = "test",
    jobs: int | None = None,
    threads: int = 1,
    share_array: bool = False,
) -> Sweep:
    """Train and score every combination. Called again, it skips finished runs and resumes the others.

    Args:
        configs: Paths or shipped names, each a run of its own.
        out: Runs lie in `<out>/<config>/<key>=<value>/seed-<n>`.
        seeds: For `seed_everything`.
        vary: For each dotted key, the values to try.
        flags: Further arguments for every run, such as `--trainer.max_steps=100` or a `--config` to stack.
        stage: What ends each run, on its best checkpoint. Tune with `validate`.
        jobs: How many run at a time. By default one for each GPU, or else as many as the cores allow.
        threads: CPU threads of each. A resumed run is exact only with the same number.
        share_array: In a SLURM array, take only this element's share of the runs, as the command does.
    """
    require_choice("stage", stage, ("test", "validate"))
    require_range(1, jobs=jobs, threads=threads)
    names = [str(name) for name in ([configs] if isinstance(configs, str | Path) else configs)]
    planned = _plan(names, Path(out).expanduser(), seeds, vary or {}, list(map(str, flags)), stage)
    planned = planned[slurm.array_share()] if share_array else planned
    finished = {job.folder for job in planned if _is_finished(job, stage)}
    result, waiting = Sweep(list(finished)), [job for job in planned if job.folder not in finished]
    console(stderr=True).print(f"{len(planned)} run(s), of which {len(result.finished)} are finished.")
    if waiting:
        _Pool(_slots(jobs, threads), stage, result).run(waiting)
    order = {job.folder: place for place, job in enumerate(planned)}
    result.finished.sort(key=order.__getitem__)
    return result


# What to run


def _plan(
    configs: list[str], out: Path, seeds: Sequence[int], vary: Mapping[str, Sequence[Any]], flags: list[str], stage: str
) -> list[_Job]:
    if out.is_file():
        raise InputError(f"{out}: is a file. Give a folder as out.")
    for key in {*vary, *(flag[2:].partition("=")[0] for flag in flags if flag.startswith("--"))} & set(_OWN_KEYS):
        raise InputError(f"A sweep sets {key} itself. Leave it out, and use seeds and out.")
    for seed in seeds:
        require_range(0, 2**32 - 1, seeds=seed)
    for key, values in {"configs": configs, "seeds": seeds, **vary}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"{key} has no values to try. Give a list of them.")
    choices = [[f"{key}={_typed(value)}" for value in values] for key, values in vary.items()]
    crossed: list[Any] = list(itertools.islice(itertools.product(seeds, configs, *choices), MAX_RUNS + 1))
    if len(crossed) > MAX_RUNS:
        raise InputError(f"This sweep is past the limit of {MAX_RUNS:,} runs. Vary less, or split it.")

    contents = {name: read_config(name) for name in configs}
    words = [word for flag in flags for word in flag.split("=", 1 if flag.startswith("--config=") else 0)]
    stacked = [read_config(name) for flag, name in itertools.pairwise(words) if flag in ("-c", "--config")]
    jobs = []
    for seed, config, *overrides in crossed:
        name = Path(config).stem if Path(config).expanduser().is_file() else config.removesuffix(".yaml")
        folder = out.joinpath(*map(_folder_name, [name.replace("/", "-"), *overrides]), f"seed-{seed}")
        own = [*flags, *(f"--{override}" for override in overrides), f"--seed_everything={seed}"]
        receipt = json.dumps({"configs": [contents[config], *stacked], "flags": own, "stage": stage}, default=str)
        jobs.append(_Job(folder, [f"--config={config}", *own, f"--trainer.default_root_dir={folder}"], receipt))
    for path, count in Counter(str(job.folder).casefold() for job in jobs).items():
        if count > 1:
            raise InputError(f"{path}: two runs would share it. Give each seed, value and config's name once.")
    return jobs


def _typed(value: Any) -> str:
    return str(value) if isinstance(value, str | Path) else json.dumps(value)


def _folder_name(text: str) -> str:
    name = quote(text, safe="=,+")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.blake2b(name.encode(), digest_size=4).hexdigest()}"


def _is_finished(job: _Job, stage: str) -> bool:
    receipt, scores = job.folder / _RECEIPT, job.folder / f"{stage}.json"
    return scores.is_file() and receipt.is_file() and receipt.read_bytes() == job.receipt.encode()


def _shortfall(folder: Path) -> str | None:
    """`fit` also ends well when it is out of time, or stopped early."""
    done, wanted = (
        int(read_rows(folder / runs.METRICS)[-1]["step"]),
        read_config(str(folder / runs.CONFIG))["trainer"]["max_steps"],
    )
    return f"it stopped at update {done} of {wanted}." if done < wanted else None


# Running it


def _slots(jobs: int | None, threads: int) -> list[dict[str, str]]:
    """The environment variables of each job that may run at the same time."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [visible.split(",")[index] if visible else str(index) for index in range(torch.cuda.device_count())]
    cores = len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else os.cpu_count() or 1
    return [
        {"OMP_NUM_THREADS": str(threads)} | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})
        for slot in range(jobs or len(gpus) or max(cores // threads, 1))
    ]


class _Pool:
    """On SIGTERM, SIGUSR1 or Ctrl-C it starts nothing more, lets the runs save, and ends as they do."""

    def __init__(self, slots: list[dict[str, str]], stage: str, result: Sweep) -> None:
        self._slots, self._stage, self._result = queue.SimpleQueue[dict[str, str]](), stage, result
        for slot in slots:
            self._slots.put(slot)
        self._processes, self._received = set[subprocess.Popen[bytes]](), 0

    def run(self, jobs: list[_Job]) -> None:
        names = ("SIGTERM", "SIGINT", "SIGUSR1") if threading.current_thread() is threading.main_thread() else ()
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        handlers = {number: signal.signal(number, self._pass_on) for number in numbers}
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

    def _take(self, job: _Job) -> None:
        if self._received:
            return
        slot = self._slots.get()
        try:
            job.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(job.folder / ".sweep.lock", timeout=0):
                failure = self._train_and_score(job, slot)
        except Timeout:
            failure = "another sweep is running it."
        finally:
            self._slots.put(slot)
        if failure is None:
            self._result.finished.append(job.folder)
            console(stderr=True).print(f"finished {job.folder}")
        elif not self._received:
            self._result.failed[job.folder] = failure
            console(stderr=True).print(f"failed   {job.folder}: {failure}")

    def _train_and_score(self, job: _Job, slot: dict[str, str]) -> str | None:
        """Why that failed, if it did."""
        status = self._call(job, slot, "fit")
        if status == 0 and (shortfall := _shortfall(job.folder)):
            return shortfall
        # A logger would take the scoring for another run.
        scoring = f"--ckpt_path={runs.chosen_checkpoint(job.folder)}", "--trainer.logger=false"
        status = status or self._call(job, slot, self._stage, *scoring)
        if status == 0:
            write_text(job.folder / _RECEIPT, job.receipt)
            return None
        *_, last = ["", *(job.folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()]
        return last.removeprefix("error: ") if status > 0 else f"it was killed by {signal.Signals(-status).name}."

    def _call(self, job: _Job, slot: dict[str, str], command: str, *more: str) -> int:
        with (job.folder / LOG).open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "lit_metarl", command, *job.arguments, *more],
                # It is no rank of the job, and requeueing is up to the sweep.
                env={name: value for name, value in os.environ.items() if not name.startswith("SLURM_")} | slot,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._processes.add(process)
        if self._received:  # It came before the process was listed.
            process.terminate()
        status = process.wait()
        self._processes.discard(process)
        return status
