"""Fuses assignments into nests of loops, and writes those as C++."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise
from operator import mul

import torch

from lit_metarl.acceleration.native.program import (
    Access,
    Assignment,
    Buffer,
    Kernel,
    Reduction,
    Step,
    TorchCall,
    neutral,
    threads_for,
)

TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.uint8: "u8",
    torch.bool: "u8",
}
_LOOK_BACK, _MOST_ASSIGNMENTS = 6, 32
#: An innermost loop that is shorter fills no vector.
_SHORT = 8
#: A longer sum within one variable is kept in double precision.
_LONG_SUM = 1024
#: An entry of an assignment takes about as long as so many multiplications within a matrix product.
_ENTRY_WORK = 16


def _spans(access: Access) -> list[int]:
    """How many entries each of its loops covers, from the innermost on, after a 1."""
    return [*accumulate((size for size, _ in reversed(access.walk)), mul, initial=1)]


def _stride(access: Access, span: int) -> int:
    """How far it moves in a loop whose body covers `span` entries."""
    inner, stride = next(
        (inner, stride)
        for (inner, outer), (_, stride) in zip(pairwise(_spans(access)), reversed(access.walk), strict=True)
        if span < outer
    )
    return stride * span // inner


class Nest:
    """Assignments that run entry by entry in one nest of loops."""

    def __init__(self, first: Assignment) -> None:
        self.assignments, self.reads, self.writes = [first], [*first.reads], [*first.writes]
        self._spans = self._spans_of(first)

    @staticmethod
    def _spans_of(step: Assignment) -> list[int]:
        return sorted({span for access in (step.target, *step.sources()) for span in _spans(access)})

    def take(self, step: Assignment) -> bool:
        """Add it at the end, if that gives what running it afterwards would."""
        own = self._spans_of(step)
        spans = sorted({*self._spans, *own})
        if own[-1] != self._spans[-1] or any(outer % inner for inner, outer in pairwise(spans)):
            return False
        spoils_vectors = len(spans) > 1 and spans[1] < _SHORT <= max(own[1], self._spans[1])
        if spoils_vectors or len(self.assignments) == _MOST_ASSIGNMENTS:
            return False
        if not all(_fusable(earlier, step) for earlier in self.assignments):
            return False
        self.assignments.append(step)
        self.reads, self.writes, self._spans = self.reads + step.reads, self.writes + step.writes, spans
        return True

    def source(self, private: set[Buffer]) -> tuple[str, list[Access]]:
        """A function's body, and the addresses that it takes. `private` buffers never leave the registers."""
        writer = _Writer(self._spans[::-1], self.assignments)
        for step in self.assignments:
            writer.write(step, stored=step.target.buffer not in private)
        return writer.text(), writer.pointers


def _fusable(earlier: Assignment, later: Assignment) -> bool:
    if earlier.target.lookup or later.target.lookup:
        return False
    if earlier.reduction and later.reduction and earlier.target.walk != later.target.walk:
        return False
    # What one of them writes, the other may touch only at the same entry, and only once that is final.
    return all(
        access.buffer is not writer.target.buffer or (access == writer.target and not writer.reduction)
        for writer, other in ((earlier, later), (later, earlier))
        for access in (other.target, *other.sources())
    )


def fused(steps: Iterable[Step]) -> list[Nest | Kernel | TorchCall]:
    """An assignment joins one of the latest nests, if it depends on nothing that comes after that."""
    done: list[Nest | Kernel | TorchCall] = []
    for step in steps:
        if not isinstance(step, Assignment):
            done.append(step)
        elif not _joins(step, done[: -_LOOK_BACK - 1 : -1]):
            done.append(Nest(step))
    return done


def _joins(step: Assignment, latest_first: list[Nest | Kernel | TorchCall]) -> bool:
    for earlier in latest_first:
        if isinstance(earlier, Nest) and earlier.take(step):
            return True
        if step.target.buffer in earlier.reads or not {*step.reads, *step.writes}.isdisjoint(earlier.writes):
            return False
    return False


def private_buffers(steps: list[Nest | Kernel | TorchCall]) -> set[Buffer]:
    """Those that only one nest uses."""
    users = Counter(buffer for step in steps for buffer in {*step.reads, *step.writes})
    assignments = [own for step in steps if isinstance(step, Nest) for own in step.assignments]
    written = {own.target.buffer for own in assignments} - {own.target.buffer for own in assignments if own.reduction}
    return {buffer for buffer in written if users[buffer] == 1 and buffer.storage is None}


def _literal(value: float, kind: str) -> str:
    if isinstance(value, int):
        return f"{kind}({value % 2**64}ull)" if kind == "i64" else f"{kind}({int(value)})"
    special = '__builtin_nan("")' if math.isnan(value) else f"{'-' * (value < 0)}__builtin_inf()"
    return f"{kind}({value.hex() if math.isfinite(value) else special})"


class _Writer:
    """Lines go before or after the loop at a depth. At the last depth there is no loop, and they are the body."""

    def __init__(self, spans: list[int], steps: list[Assignment]) -> None:
        self._sizes, self._spans = [outer // inner for outer, inner in pairwise(spans)], spans[1:]
        self._body = len(self._sizes)
        self._before: list[list[str]] = [[] for _ in spans]
        self._after: list[list[str]] = [[] for _ in spans]
        self._values: dict[Access, str] = {}
        #: The reductions that run through the innermost loop, by their variables.
        self._running: dict[str, Reduction] = {}
        self._steps, self._names = steps, 0
        self.pointers: list[Access] = []

    def _name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def _depth(self, access: Access) -> int:
        """Within so many loops it stays the same."""
        moving = [loop + 1 for loop, span in enumerate(self._spans) if _stride(access, span)]
        return max([0, *moving, self._depth(access.lookup) if access.lookup else 0])

    def _entry(self, access: Access) -> str:
        terms = [f"i{loop} * {stride}" for loop, span in enumerate(self._spans) if (stride := _stride(access, span))]
        terms += [self._read(access.lookup)] if access.lookup else []
        if (start := access._replace(walk=(), lookup=None)) not in self.pointers:
            self.pointers.append(start)
        return f"p{self.pointers.index(start)}[{' + '.join(terms) or 0}]"

    def _read(self, access: Access) -> str:
        if access not in self._values:
            entry = self._entry(access)
            self._values[access] = name = self._name()
            self._before[self._depth(access)].append(f"const auto {name} = {entry};")
        return self._values[access]

    def write(self, step: Assignment, *, stored: bool) -> None:
        kind, target, body = TYPES[step.dtype], step.target, self._before[self._body]
        operands = {
            name: f"{kind}({self._read(own)})" if isinstance(own, Access) else _literal(own, kind)
            for name, own in step.operands.items()
        }
        value = step.formula.format(**operands)
        value = f"({value}) != 0" if target.dtype == torch.bool else value
        if target.lookup:
            body.append(f"{self._entry(target)} {'+=' if step.reduction else '='} {value};")
        elif step.reduction:
            self._reduce(step, value)
        else:
            self._values[target] = name = self._name()
            body.append(f"const {TYPES[target.dtype]} {name} = {value};")
            body += [f"{self._entry(target)} = {name};"] if stored else []

    def _reduce(self, step: Assignment, value: str) -> None:
        assert step.reduction is not None
        name, depth, entry = self._name(), self._depth(step.target), self._entry(step.target)
        long = step.dtype.is_floating_point and math.prod(self._sizes[depth:]) > _LONG_SUM
        kind = "double" if long else TYPES[step.dtype]
        first = entry if step.target.revisited else _literal(neutral(step.reduction, step.dtype), kind)
        self._before[depth].append(f"{kind} {name} = {first};")
        joined = f"{name} + ({value})" if step.reduction == "sum" else f"{step.reduction}<{kind}>({name}, {value})"
        self._before[self._body].append(f"{name} = {joined};")
        self._after[depth].append(f"{entry} = {name};")
        if depth < self._body:
            self._running[name] = step.reduction

    def _pragma(self, loop: int) -> list[str]:
        targets = [step.target for step in self._steps]
        if any(target.lookup for target in targets):  # Two entries may then meet anywhere.
            return []
        threads = threads_for(math.prod(self._sizes) * _ENTRY_WORK)
        innermost = loop == self._body - 1 and set(self._running.values()) <= {"sum"}
        shared = loop == 0 and threads > 1 and all(_stride(target, self._spans[0]) for target in targets)
        words = ["parallel for"] * shared + ["simd"] * innermost + [f"num_threads({threads})"] * shared
        words += [f"reduction(+: {', '.join(self._running)})"] if innermost and self._running else []
        return [f"#pragma omp {' '.join(words)}"] if words else []

    def text(self) -> str:
        lines = [f"const auto p{at} = ({TYPES[own.dtype]}*)p[{at}];" for at, own in enumerate(self.pointers)]
        for loop, size in enumerate(self._sizes):
            lines += [
                *self._before[loop],
                *self._pragma(loop),
                f"for (i64 i{loop} = 0; i{loop} < {size}; i{loop}++) {{",
            ]
        lines += [*self._before[-1], *self._after[-1]]
        for after in self._after[-2::-1]:
            lines += ["}", *after]
        return "\n".join(lines)
