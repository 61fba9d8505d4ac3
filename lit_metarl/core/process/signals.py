"""Holding a stop signal until the run has reached a point where it can save."""

import os
import signal
import threading
from types import FrameType

from lit_metarl.core.process.closing import close_all, opened

IN_SWEEP = "LIT_METARL_IN_SWEEP"
_NAMES = ("SIGTERM", "SIGINT", "SIGUSR1")


class Stopped(SystemExit):
    """Ends the process with the shell's status for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


def stop_signals() -> list[int]:
    """Those that this thread can trap."""
    main = threading.current_thread() is threading.main_thread()
    return [getattr(signal, name) for name in _NAMES if main and hasattr(signal, name)]


def end_on_sigterm() -> None:
    """Where there is nothing to save. Lightning would ignore the signal."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _close_and_end if opened else signal.SIG_DFL)


def _close_and_end(number: int, _frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)
    try:
        close_all()
    finally:
        signal.raise_signal(number)


def end_with_sweep() -> None:
    """A sweep holds its runs' standard input open, so that they notice even when it is killed outright."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.pop(IN_SWEEP, None):
        threading.Thread(target=watch, name="sweep watch", daemon=True).start()


class SignalTrap:
    """Notes SIGTERM, Ctrl-C and SLURM's SIGUSR1. Lightning puts the old handlers back when it tears down."""

    def __init__(self) -> None:
        self.received = 0
        for number in stop_signals():
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait.
        self.received = number
