"""A recorded function as a list of steps on buffers, which are the storages of its tensors.

Views cost nothing here, and an operation in place is like any other: each only says where it reads and writes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_leaves, tree_map_only

Reduction = Literal["sum", "larger", "smaller"]
#: Sizes and strides from the outermost loop on. Neighbours that can be walked as one are joined.
Walk = tuple[tuple[int, int], ...]
#: Fewer multiplications are done before another thread has woken.
_IN_A_THREAD = 2**22
#: Rows are added one after another, so a sum of more needs double precision.
_MOST_ROWS_IN_SINGLE = 2**14


@dataclass(eq=False)
class Buffer:
    size: int
    #: Set for what outlives a call, such as weights and results. The others share memory as their lives allow.
    storage: UntypedStorage | None


class Place(NamedTuple):
    """A tensor without its values. `offset` counts entries."""

    buffer: Buffer
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Access(NamedTuple):
    """How a loop goes through a buffer. What it finds at `lookup` is added to the offset."""

    buffer: Buffer
    dtype: torch.dtype
    offset: int
    walk: Walk
    lookup: "Access | None" = None

    @property
    def revisited(self) -> bool:
        """Whether the loops come back to an entry after they have been elsewhere."""
        return any(not stride for _, stride in self.walk[:-1])


class Indexed(NamedTuple):
    """An operand whose entries lie `offsets` beyond those of `tensor`."""

    tensor: Tensor
    offsets: Tensor


Operand = Tensor | Indexed | float


@dataclass
class Assignment:
    """For each entry, target = formula(operands), computed in `dtype`. Entries that meet in the target are reduced."""

    target: Access
    formula: str
    operands: dict[str, Access | float]
    dtype: torch.dtype
    reduction: Reduction | None

    def sources(self) -> Iterator[Access]:
        given = [operand for operand in self.operands.values() if isinstance(operand, Access)]
        yield from (access.lookup for access in (*given, self.target) if access.lookup)
        yield from given

    def __post_init__(self) -> None:
        self.reads, self.writes = [access.buffer for access in self.sources()], [self.target.buffer]


@dataclass
class Kernel:
    """A function of `library.cpp`. A place among its arguments stands for its address."""

    name: str
    dtype: torch.dtype
    arguments: list[Place | int]
    writes: list[Buffer]

    def __post_init__(self) -> None:
        self.reads = [part.buffer for part in self.arguments if isinstance(part, Place)]


@dataclass
class TorchCall:
    """What has no rule is left to torch. Its new tensors are copied to `results`."""

    function: Callable[..., Any]
    arguments: Any
    results: list[Place | None]
    writes: list[Buffer]
    reads: list[Buffer]


Step = Assignment | Kernel | TorchCall


class Program:
    """Is told of steps in terms of the tensors of one real call."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        #: Counts the indices that were out of range.
        self.faults = torch.zeros((), dtype=torch.int64)
        self._buffers: WeakKeyDictionary[UntypedStorage, Buffer] = WeakKeyDictionary()

    # Buffers

    def buffer(self, tensor: Tensor) -> Buffer:
        """One that was not made within the call must have been there before."""
        storage = tensor.untyped_storage()
        return self._buffers.get(storage) or self._buffers.setdefault(storage, Buffer(storage.nbytes(), storage))

    def made(self, tensor: Tensor) -> Tensor:
        self._buffers[tensor.untyped_storage()] = Buffer(tensor.untyped_storage().nbytes(), None)
        return tensor

    def temporary(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return self.made(torch.zeros(shape, dtype=dtype))

    def keep(self, tensor: Tensor) -> None:
        self.buffer(tensor).storage = tensor.untyped_storage()

    def place(self, tensor: Tensor) -> Place:
        return Place(self.buffer(tensor), tensor.dtype, int(tensor.storage_offset()), tensor.shape, tensor.stride())

    # Steps

    def assign(self, target: Tensor, formula: str, dtype: torch.dtype | None = None, /, **operands: Operand) -> None:
        """`formula` is C++ with the operands' names in braces. They are broadcast to the target."""
        self._assign(target, target, formula, operands, dtype or target.dtype, None)

    def scatter(self, target: Indexed, values: Operand, *, add: bool) -> None:
        self._assign(target.tensor, target, "{x}", {"x": values}, target.tensor.dtype, "sum" if add else None)

    def reduce(self, target: Tensor, reduction: Reduction, formula: str, over: Tensor, /, **operands: Operand) -> None:
        """Over the axes in which the target has 1 entry. The loops follow the shape and layout of `over`."""
        step = self._assign(over, target, formula, operands, target.dtype, reduction)
        if not (step and step.target.revisited):
            return
        self.steps.pop()
        if (
            reduction == "sum"
            and target.dtype == torch.float32
            and over.numel() > _MOST_ROWS_IN_SINGLE * target.numel()
        ):
            precise = self.temporary(target.shape, torch.float64)
            self.reduce(precise, reduction, formula, over, **operands)
            self.assign(target, "{x}", x=precise)
        else:  # Its entries need a first value.
            self.assign(target, "{x}", x=neutral(reduction, target.dtype))
            self.steps.append(step)

    def _assign(
        self,
        layout: Tensor,
        target: Tensor | Indexed,
        formula: str,
        operands: dict[str, Operand],
        dtype: torch.dtype,
        reduction: Reduction | None,
    ) -> Assignment | None:
        if not layout.numel():
            return None
        shape, strides = layout.shape, layout.stride()
        axes = [axis for axis in range(len(shape)) if shape[axis] > 1]
        if all(strides[axis] for axis in axes):
            axes.sort(key=lambda axis: -strides[axis])

        def access(operand: Tensor | Indexed) -> Access:
            if isinstance(operand, Indexed):
                return access(operand.tensor)._replace(lookup=access(operand.offsets))
            own = operand.stride() if operand.shape == shape else operand.expand(shape).stride()
            walk = _joined([(shape[axis], own[axis]) for axis in axes])
            return Access(self.buffer(operand), operand.dtype, int(operand.storage_offset()), walk)

        found = {name: access(own) if isinstance(own, Tensor | Indexed) else own for name, own in operands.items()}
        self.steps.append(step := Assignment(access(target), formula, found, dtype, reduction))
        return step

    def call(self, name: str, arguments: Sequence[Tensor | int], writes: Sequence[Tensor], work: int) -> None:
        """Its last argument is how many threads so many multiplications can keep busy."""
        parts = [self.place(part) if isinstance(part, Tensor) else part for part in arguments]
        self.steps.append(Kernel(name, writes[0].dtype, [*parts, threads_for(work)], [*map(self.buffer, writes)]))

    def leave_to_torch(
        self, function: Callable[..., Any], arguments: Any, changed: list[Tensor], results: list[Tensor | None]
    ) -> None:
        reads = [self.buffer(part) for part in tree_leaves(arguments) if isinstance(part, Tensor)]
        writes = [self.buffer(part) for part in (*changed, *results) if part is not None]
        places = [None if result is None else self.place(result) for result in results]
        self.steps.append(TorchCall(function, tree_map_only(Tensor, self.place, arguments), places, writes, reads))

    def needed_steps(self) -> list[Step]:
        """Without those that nothing comes of. Torch's own may have effects unseen, such as on a generator."""
        read: set[Buffer] = set()
        needed = []
        for step in reversed(self.steps):
            if isinstance(step, TorchCall) or any(own.storage is not None or own in read for own in step.writes):
                read.update(step.reads)
                needed.append(step)
        return needed[::-1]


def threads_for(work: int) -> int:
    return max(min(torch.get_num_threads(), work // _IN_A_THREAD), 1)


def neutral(reduction: Reduction, dtype: torch.dtype) -> float:
    if reduction == "sum":
        return 0
    if dtype.is_floating_point or dtype == torch.bool:
        lowest, highest = (0, 1) if dtype == torch.bool else (-torch.inf, torch.inf)
    else:
        lowest, highest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return lowest if reduction == "larger" else highest


def _joined(axes: list[tuple[int, int]]) -> Walk:
    walk = axes[:1]
    for size, stride in axes[1:]:
        if walk[-1][1] == size * stride:
            walk[-1] = (walk[-1][0] * size, stride)
        else:
            walk.append((size, stride))
    return tuple(walk)
