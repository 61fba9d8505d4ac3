"""How the process gets and frees memory."""

import ctypes
import functools
import mmap
import platform
from contextlib import suppress

import torch

_HUGE_PAGE = 2**21


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc hands activations back to the system, and faults every page in again at the next update."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def in_huge_pages(size: int) -> torch.UntypedStorage:
    """Where Linux has them. Small ones are scattered over the caches unevenly, and each must be looked up."""
    pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    storage = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
    return storage[-storage.data_ptr() % _HUGE_PAGE :]
