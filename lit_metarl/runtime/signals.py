"""Holding a stop signal until the run has reached a point where it can save."""

import signal
import threading
from types import FrameType

_NAMES = ("SIGTERM", "SIGINT", "SIGUSR1")


class Stopped(SystemExit):
    """Ends the process with the shell's status for the signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


def end_on_sigterm() -> None:
    """Where there is nothing to save. Lightning would ignore the signal."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class SignalTrap:
    """Notes SIGTERM, Ctrl-C and SLURM's SIGUSR1. Lightning puts the old handlers back when it tears down."""

    def __init__(self) -> None:
        self.received = 0
        if threading.current_thread() is threading.main_thread():
            for name in _NAMES:
                if hasattr(signal, name):
                    signal.signal(getattr(signal, name), self._note)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait.
        self.received = number
