"""Collectives among a few CPU ranks of one node, through local sockets.

Gloo hands each to a thread of its own, which then waits milliseconds for a core that the ranks keep busy.
"""

import socket
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from lit_metarl.core.distributed import gather_objects, rank, world_size

#: All passes through rank 0, so for more ranks gloo's ring is faster.
MOST_NEIGHBOURS = 4
#: As long as gloo waits by default.
_PATIENCE_SECONDS = 1800


def meet_neighbours() -> "Neighbours | None":
    """Every rank must call it. It gives None if one cannot reach rank 0, as from a container of its own."""
    link = socket.socket(socket.AF_UNIX)
    with TemporaryDirectory() as folder:  # Only this user can enter it.
        address, reached = str(Path(folder, "ranks")), False
        with suppress(OSError):
            if rank() == 0:
                link.bind(address)
                link.listen()
                reached = True
        address = gather_objects(address)[0]
        with suppress(OSError):
            if rank():
                link.connect(address)
                reached = link.send(bytes([rank()])) == 1
        everyone = all(gather_objects(reached))
    if everyone and rank():
        return Neighbours([link])
    with link:
        accepted = [link.accept()[0] for _ in range(1, world_size() * everyone)]
    return Neighbours(sorted(accepted, key=lambda own: own.recv(1))) if everyone else None


class Neighbours:
    """Its methods stand in for those of `torch.distributed`. Rank 0 has a link to each other, and those have one."""

    def __init__(self, links: list[socket.socket]) -> None:
        self._links = links
        for link in links:
            link.settimeout(_PATIENCE_SECONDS)

    def all_reduce(self, tensor: Tensor) -> None:
        if rank():
            return self._ask(tensor, [tensor])
        for link in self._links:
            tensor += _received(link, torch.empty_like(tensor))
        return self._tell([tensor])

    def all_gather(self, parts: list[Tensor], own: Tensor) -> None:
        if rank():
            return self._ask(own, parts)
        parts[0].copy_(own)
        for link, part in zip(self._links, parts[1:], strict=True):
            _received(link, part)
        return self._tell(parts)

    def _ask(self, own: Tensor, answers: list[Tensor]) -> None:
        self._links[0].sendall(_bytes_of(own))
        for answer in answers:
            _received(self._links[0], answer)

    def _tell(self, answers: list[Tensor]) -> None:
        for link in self._links:
            for answer in answers:
                link.sendall(_bytes_of(answer))

    def close(self) -> None:
        for link in self._links:
            link.close()


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data


def _received(link: socket.socket, tensor: Tensor) -> Tensor:
    room = _bytes_of(tensor)
    while room:
        if not (count := link.recv_into(room)):
            raise ConnectionError("Another rank has ended. Run the same command to resume.")
        room = room[count:]
    return tensor
