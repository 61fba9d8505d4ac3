"""How the process treats freed memory."""

import ctypes
import functools
import platform


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc hands activations back to the system, and faults every page in again at the next update."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)
