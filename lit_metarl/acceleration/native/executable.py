"""Gives a program's buffers their memory, compiles its loops, and runs it."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_leaves, tree_map

from lit_metarl.acceleration.memory import in_huge_pages
from lit_metarl.acceleration.native.compiler import built, library
from lit_metarl.acceleration.native.loops import TYPES, Nest, fused, private_buffers
from lit_metarl.acceleration.native.program import Access, Buffer, Kernel, Place, Program, TorchCall

#: Bytes. Buffers begin at a line of the cache, and lie a few lines apart, lest those of one size evict one another.
_LINE, _SKEW = 64, 320


class Executable:
    """Between two of torch's own operations, all steps run in one call from Python."""

    def __init__(self, program: Program) -> None:
        self.steps = steps = fused(program.needed_steps())
        private = private_buffers(steps)
        self._storages = _memory(steps, private)
        nests = {id(step): step.source(private) for step in steps if isinstance(step, Nest)}
        # Minibatches and layers repeat the same loops on other addresses, and those are compiled once.
        names = {body: f"loop{at}" for at, body in enumerate(dict.fromkeys(body for body, _ in nests.values()))}
        self.source = "".join(f'extern "C" void {name}(void** p) {{\n{body}\n}}\n' for body, name in names.items())
        loops, kinds = built(self.source), {step.dtype for step in steps if isinstance(step, Kernel)}
        libraries = {dtype: library(TYPES[dtype]) for dtype in kinds or [torch.float32]}
        run = next(iter(libraries.values())).run
        run.argtypes, run.restype = [ctypes.c_void_p, ctypes.c_int64], None

        def entry(step: Any) -> tuple[Any, Any]:
            if isinstance(step, Kernel):
                return getattr(libraries[step.dtype], step.name), step.arguments
            body, pointers = nests[id(step)]
            return getattr(loops, names[body]), pointers

        self._faults, self._rows = program.faults.numpy(), list[Any]()
        self._calls: list[Callable[[], Any]] = []
        for by_torch, stretch in groupby(steps, lambda step: isinstance(step, TorchCall)):
            if by_torch:
                self._calls += [self._torch_call(step) for step in stretch if isinstance(step, TorchCall)]
            else:
                table = [word for step in stretch for word in self._step(*entry(step))]
                self._calls.append(partial(run, self._row(table), len(table) // 2))

    def __call__(self) -> None:
        for call in self._calls:
            call()
        if self._faults:
            self._faults[...] = 0
            raise IndexError("An index is out of range in compiled code. Set graphs.capture to false to see where.")

    def _row(self, words: list[int]) -> int:
        """The address of a copy that lasts."""
        self._rows.append((ctypes.c_int64 * len(words))(*words))
        return ctypes.addressof(self._rows[-1])

    def _step(self, function: Any, arguments: list[Place | Access | int]) -> tuple[int, int]:
        words = [part if isinstance(part, int) else self._address(part) for part in arguments]
        return ctypes.cast(function, ctypes.c_void_p).value or 0, self._row(words)

    def _address(self, part: Place | Access) -> int:
        return self._storages[part.buffer].data_ptr() + part.offset * part.dtype.itemsize

    def _tensor(self, part: Any) -> Any:
        if not isinstance(part, Place):
            return part
        return torch.empty(0, dtype=part.dtype).set_(self._storages[part.buffer], part.offset, part.shape, part.strides)

    def _torch_call(self, step: TorchCall) -> Callable[[], None]:
        arguments, options = tree_map(self._tensor, step.arguments, is_leaf=lambda part: isinstance(part, Place))
        targets: list[Tensor | None] = [self._tensor(result) for result in step.results]

        def call() -> None:
            made = step.function(*arguments, **options)
            for target, result in zip(targets, [made] if isinstance(made, Tensor) else tree_leaves(made), strict=False):
                if target is not None:
                    target.copy_(result)

        return call


def _memory(steps: list[Nest | Kernel | TorchCall], private: set[Buffer]) -> dict[Buffer, UntypedStorage]:
    """A buffer takes over the memory that one of its size has left most recently, which may still be in the cache."""
    used = [dict.fromkeys(own for own in (*step.reads, *step.writes) if own not in private) for step in steps]
    last_use = {buffer: at for at, buffers in enumerate(used) for buffer in buffers}
    starts: dict[Buffer, int] = {}
    free, end = defaultdict[int, list[int]](list), 0
    for at, buffers in enumerate(used):
        passing = [buffer for buffer in buffers if buffer.storage is None]
        for buffer in (own for own in passing if own not in starts):
            if not free[buffer.size]:
                free[buffer.size].append(end)
                end += math.ceil(buffer.size / _LINE) * _LINE + _SKEW
            starts[buffer] = free[buffer.size].pop()
        for buffer in (own for own in passing if last_use[own] == at):
            free[buffer.size].append(starts[buffer])
    block = in_huge_pages(end)
    lasting = {buffer: buffer.storage for buffer in last_use if buffer.storage is not None}
    return lasting | {buffer: block[start : start + buffer.size] for buffer, start in starts.items()}
