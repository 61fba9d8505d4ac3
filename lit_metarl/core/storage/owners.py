"""Marks that a process leaves in a shared folder, so that others can tell whether it still needs what is there."""

import os
import socket
import time
import uuid
from pathlib import Path

import psutil

#: Another host's processes cannot be asked. Their marks count for longer than any job runs.
_LONGEST_SECONDS = 30 * 24 * 3600


def new_mark(prefix: str) -> str:
    return f"{prefix}@{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex[:8]}.lock"


def is_live(mark: Path) -> bool:
    _, host, process, _ = mark.name.split("@")
    if host == socket.gethostname():
        return psutil.pid_exists(int(process))
    try:
        return time.time() - mark.stat().st_mtime < _LONGEST_SECONDS
    except FileNotFoundError:
        return False
