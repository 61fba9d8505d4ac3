"""Opening HDF5 files that may come from anyone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.formats.base import check_size, optional, reading

_MOST_UNWRITTEN = 10_000


@contextmanager
def open_hdf5(path: Path, extra: str) -> Iterator[Any]:
    """The file, once it is known to read no other, and to unpack within the limit."""
    h5py = optional("h5py", extra, path)
    # Without a lock, it also opens on read-only and network file systems.
    with reading(path, "an HDF5 file"), h5py.File(path, "r", locking=False) as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        size = 0
        for name, link in links:
            item = file[name] if isinstance(link, h5py.HardLink) else None
            if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
                raise InputError(f"{path}: not read, because its {name[:80]!r} points elsewhere. Store the data in it.")
            size += item.nbytes if isinstance(item, h5py.Dataset) else 0
            check_size(path, size)
            if isinstance(item, h5py.Dataset) and _unwritten(item) > _MOST_UNWRITTEN:
                raise ValueError(f"its {name[:40]!r} has the shape {item.shape}, and not the data for that")
        yield file


def _unwritten(array: Any) -> int:
    """How many of its numbers the library would make up. For millions of small chunks, that takes minutes."""
    if array.chunks is None:
        return 0 if array.id.get_storage_size() else array.size or 0
    return int(array.size - array.id.get_num_chunks() * math.prod(array.chunks))
