"""Named random streams.

A stream is a function of a seed and a name, and a training stream's name includes the update's number.
A checkpoint therefore needs only the seed and the step to continue every stream exactly.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def derive_seed(seed: int, *name: str | int) -> int:
    digest = hashlib.blake2b("/".join(map(str, (seed, *name))).encode(), digest_size=7).digest()
    return int.from_bytes(digest, "little")


class Stream:
    """Random numbers for a batch, of which this process may hold only a share.

    With `share=(rows, total)` every draw is made for all `total` entries of the first axis, and only
    `rows` are returned. An entry then gets the same numbers however the batch is divided.
    """

    def __init__(
        self,
        seed: int,
        *name: str | int,
        device: torch.device | str = "cpu",
        share: tuple[slice | Tensor, int] | None = None,
    ) -> None:
        self.generator = torch.Generator(device).manual_seed(derive_seed(seed, *name))
        self._share = share

    def normal(self, like: Tensor) -> Tensor:
        """Standard normal numbers with the shape and type of `like`."""
        return self._keep(self._blank(like).normal_(generator=self.generator)).to(like)

    def uniform(self, like: Tensor) -> Tensor:
        """Numbers in [0, 1) with the shape and type of `like`."""
        return self._keep(self._blank(like).uniform_(generator=self.generator)).to(like)

    def integers(self, limits: Tensor, count: int) -> Tensor:
        """(N,) limits -> (N, count) integers, each below the limit of its row."""
        total = self._share[1] if self._share else len(limits)
        drawn = torch.randint(2**62, (total, count), generator=self.generator, device=self.generator.device)
        return self._keep(drawn).to(limits.device) % limits[:, None]

    def _blank(self, like: Tensor) -> Tensor:
        total = self._share[1] if self._share else len(like)
        # Always single precision, so that a float64 run follows the same noise.
        return torch.empty(total, *like.shape[1:], dtype=torch.float32, device=self.generator.device)

    def _keep(self, drawn: Tensor) -> Tensor:
        return drawn[self._share[0]] if self._share else drawn


@contextmanager
def seeded_globally(seed: int, *name: str | int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators for a while, for layers that take none (initialisers, dropout)."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index or 0])
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(derive_seed(seed, *name))
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
