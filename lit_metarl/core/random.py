"""Named random streams.

A stream is a function of a seed and a name, and a training stream's name includes the update's number.
A checkpoint therefore needs only the seed and the step to continue every stream exactly.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Literal

import torch
from torch import Tensor

Draw = Literal["normal", "uniform", "integers"]
# Always single precision, so that a float64 run follows the same noise.
_DRAW: dict[Draw, Callable[..., Tensor]] = {
    "normal": partial(torch.randn, dtype=torch.float32),
    "uniform": partial(torch.rand, dtype=torch.float32),
    "integers": partial(torch.randint, 2**62),
}


def derive_seed(seed: int, *name: str | int) -> int:
    digest = hashlib.blake2b("/".join(map(str, (seed, *name))).encode(), digest_size=7).digest()
    return int.from_bytes(digest, "little")


class Stream:
    """Random numbers for a batch, of which this process may hold only a share.

    With `share=(rows, total)` every draw is made for all `total` entries of the first axis, and only
    `rows` are returned. An entry then gets the same numbers however the batch is divided.
    """

    #: While this is a list, the kind and shape of every draw are added to it.
    log: list[tuple[Draw, tuple[int, ...]]] | None = None

    def __init__(
        self,
        seed: int,
        *name: str | int,
        device: torch.device | str = "cpu",
        share: tuple[slice | Tensor, int] | None = None,
    ) -> None:
        self._seed, self._name, self._device, self._share = seed, name, device, share

    @cached_property
    def generator(self) -> torch.Generator:
        """Made at the first draw, as many streams never have one."""
        return torch.Generator(self._device).manual_seed(derive_seed(self._seed, *self._name))

    def normal(self, like: Tensor) -> Tensor:
        """Standard normal numbers with the shape and type of `like`."""
        return self.draw("normal", like.shape).to(like)

    def uniform(self, like: Tensor) -> Tensor:
        """Numbers in [0, 1) with the shape and type of `like`."""
        return self.draw("uniform", like.shape).to(like)

    def integers(self, limits: Tensor, count: int) -> Tensor:
        """(N,) limits -> (N, count) integers, each below the limit of its row."""
        return self.draw("integers", (len(limits), count)).to(limits.device) % limits.unsqueeze(1)

    def places(self, like: Tensor) -> Tensor:
        """(N,): where each row of `like` lies in the whole batch, evenly spaced within (0, 1). It draws nothing."""
        rows, total = self._share or (slice(None), len(like))
        return ((torch.arange(total, device=like.device).to(like) + 0.5) / total)[rows]

    def draw(self, kind: Draw, shape: tuple[int, ...]) -> Tensor:
        if self.log is not None:
            self.log.append((kind, shape))
        rows, total = self._share or (None, shape[0])
        drawn = _DRAW[kind]((total, *shape[1:]), generator=self.generator, device=self._device)
        return drawn if rows is None or (isinstance(rows, slice) and shape[0] == total) else drawn[rows]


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
