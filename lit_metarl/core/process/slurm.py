"""What SLURM tells a process, and asking it for more time."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from lit_metarl.core.errors import InputError
from lit_metarl.core.process.console import console
from lit_metarl.core.process.signals import Stopped, stop_signals


def array_share() -> slice:
    """This element's entries of a list. An array of any length covers all of them between its elements."""
    if "SLURM_ARRAY_TASK_ID" not in os.environ:
        return slice(None)
    own, first, last, count = (int(os.environ[f"SLURM_ARRAY_TASK_{name}"]) for name in ("ID", "MIN", "MAX", "COUNT"))
    if last - first + 1 != count:
        raise InputError("This SLURM array has gaps. Submit a plain range, such as 0-7: finished runs are skipped.")
    return slice(own - first, None, count)


def requeue() -> None:
    """Put this job back in the queue, if it is one. SLURM then ends it. Each element of an array has its own id."""
    if job := os.environ.get("SLURM_JOB_ID"):
        if "SLURM_ARRAY_JOB_ID" in os.environ:
            # The last element's id is also the whole array's.
            job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        try:
            subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
        except (OSError, subprocess.SubprocessError) as error:
            console(stderr=True).print(f"The job was not requeued ({error}). Submit it again.")


@contextmanager
def requeueing_before_training() -> Iterator[None]:
    """Answers SIGUSR1 until training takes it over. Building a cache may take long, and leaves nothing to save."""

    def answer(number: int, _frame: object) -> None:
        if os.environ.get("SLURM_PROCID", "0") == "0":  # The others stay, or SLURM might end this one first.
            requeue()
            raise Stopped(number)

    if "SLURM_JOB_ID" not in os.environ or not stop_signals():
        yield
        return
    before = signal.signal(signal.SIGUSR1, answer)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)
