"""Making an environment's random draws follow from a seed, wherever it takes them from."""

import ctypes
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice
from logging import Logger
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec

_DRAWING = np.random.Generator | np.random.RandomState | random.Random | torch.Generator | gymnasium.Space
_PLAIN = str | int | float | np.ndarray | np.number | None
_OPAQUE = _DRAWING | _PLAIN | gymnasium.Env | EnvSpec | Logger | type | ModuleType | FunctionType | MethodType
_MOST_ITEMS = 50
#: The Mersenne Twister's 624 words and its place among them.
_TWISTER_BYTES = 625 * 4
#: The objects whose methods `random` and `np.random` hand out, and where their fields begin in memory.
_PYTHONS, _NUMPYS = (cast(Any, module.random).__self__ for module in (random, np.random))
_HEADER = object.__basicsize__


# The global generators


def seed_globally(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002
    random.seed(int(seed))
    torch.default_generator.manual_seed(int(seed))


@contextmanager
def leaving_globals() -> Iterator[None]:
    """Leave the global generators as they were."""
    numpys, pythons, torchs = np.random.get_state(), random.getstate(), torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpys)  # noqa: NPY002
        random.setstate(pythons)
        torch.set_rng_state(torchs)


def _memory(address: int, size: int) -> Any:
    return (ctypes.c_char * size).from_address(address)


@lru_cache(maxsize=1)
def _global_memory(bits: np.random.BitGenerator) -> list[Any]:
    """NumPy's own fields, among which is its spare normal number, and then the twisters."""
    twisters = [id(_PYTHONS) + _HEADER, *[bits.ctypes.state_address] * (type(bits) is np.random.MT19937)]
    fields = _memory(id(_NUMPYS) + _HEADER, type(_NUMPYS).__basicsize__ - _HEADER)
    return [fields, *(_memory(address, _TWISTER_BYTES) for address in twisters)]


class GlobalWatch:
    """Tells whether anything has drawn from the global generators since it was made.

    It compares NumPy's and Python's as bytes in memory, since asking for their states takes as long as ten steps of a
    pendulum.
    """

    def __init__(self) -> None:
        self._bits = np.random.get_bit_generator()  # type: ignore[attr-defined]
        self._memory, self._torchs = _global_memory(self._bits), torch.default_generator.get_state()
        self._states = self._read(self._torchs)

    def _read(self, torchs: torch.Tensor) -> list[Any]:
        return [*map(bytes, self._memory), _PYTHONS.gauss_next, _memory(torchs.data_ptr(), torchs.nbytes).raw]

    def drawn(self) -> bool:
        known = type(self._bits) is np.random.MT19937
        return not (known and self._states == self._read(torch.default_generator.get_state()))

    def undo(self) -> None:
        """Both also drop a spare normal number, which may be left from what was drawn."""
        for twister, state in zip(self._memory[1:], self._states[1:], strict=False):
            twister.raw = state
        np.random.set_bit_generator(self._bits)  # type: ignore[attr-defined]
        _PYTHONS.gauss_next = None
        torch.set_rng_state(self._torchs)


# An environment's own


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Its wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


# Every episode asks these of every attribute, and `isinstance` is slow with so many classes.
_is_opaque: Callable[[type], bool] = cache(lambda kind: issubclass(kind, _OPAQUE))
_draws: Callable[[type], bool] = cache(lambda kind: issubclass(kind, _DRAWING))


def held_by(env: gymnasium.Env) -> Iterator[tuple[str, Any]]:
    """All layers' attributes by their paths, and what lies a few levels down in dicts, lists and plain objects."""

    def inside(owner: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        listed = dict(enumerate(owner[:_MOST_ITEMS])) if isinstance(owner, list | tuple) else None
        parts = owner if isinstance(owner, dict) else listed or getattr(owner, "__dict__", {})
        for key, value in islice(parts.items(), _MOST_ITEMS if prefix else None):
            yield f"{prefix}{key}", value
            if depth and not _is_opaque(type(value)):
                yield from inside(value, f"{prefix}{key}.", depth - 1)

    return (pair for layer in layers(env) for pair in inside(layer, "", depth=2))


def start_episode(env: gymnasium.Env, seed: int) -> Any:
    """Its first observation. Generators and spaces that it keeps of its own are seeded too.

    Left alone, one with a fixed seed would give every instance the same episodes, and one without could not be resumed.
    """
    seed_globally(seed)
    held = [value for name, value in held_by(env) if _draws(type(value)) and name != "_np_random"]
    seeds = np.random.SeedSequence(seed).generate_state(len(held)).tolist() if held else []
    for generator, own in zip(held, seeds, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            (generator.manual_seed if isinstance(generator, torch.Generator) else generator.seed)(own)
    env.unwrapped.np_random = np.random.default_rng(seed)  # Its `reset` may not pass the seed on.
    return env.reset(seed=seed)[0]
