"""Keeping torch's threads from starving one another on a busy machine.

After each parallel operation, OpenMP's threads spin for milliseconds in wait for the next. Where another process takes
a core, the thread that has work then waits for the one that spins, and training slows down a hundredfold.
"""

import os
import sys
import threading
from functools import cache

_WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
#: Whether OpenMP had read its settings before they could be changed.
_too_late = False


def let_threads_yield() -> None:
    """Have them sleep after a short spin, unless the user has said how they wait."""
    global _too_late
    if not any(name in os.environ for name in _WAITING):
        _too_late = "torch" in sys.modules
        os.environ.update(GOMP_SPINCOUNT="1000", KMP_BLOCKTIME="0")


def throttle_spinning() -> None:
    """For a program that imported torch first. Call it before training."""
    import torch

    if _too_late and torch.get_num_threads() > 1:
        _park_a_team()


@cache
def _park_a_team() -> None:
    """GNU OpenMP stops spinning once it manages more threads than there are cores, so it gets a second, idle team."""
    import torch

    def idle() -> None:
        torch.ones(2**22).sum()
        ready.set()
        threading.Event().wait()

    ready = threading.Event()
    threading.Thread(target=idle, name="idle OpenMP team", daemon=True).start()
    ready.wait()
