"""The few collectives that training needs. On one process each returns its input."""

import atexit
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import torch
from tensordict import TensorDict
from torch import Tensor
from torch import distributed as dist

from lit_metarl.core.errors import InputError

Value = TypeVar("Value")


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


@cache
def leave_group_at_exit() -> None:
    """Lightning sees to this for NCCL alone. A thread of gloo's that outlives Python can abort a finished run."""

    @atexit.register
    def leave() -> None:
        if dist.is_initialized():
            dist.destroy_process_group()


def own_share(total: int) -> slice:
    """This rank's entries of `total`. Shares are in rank order and differ by at most one entry."""
    return slice(total * rank() // world_size(), total * (rank() + 1) // world_size())


def average(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """The mean of each tensor over the ranks, in one all-reduce."""
    if world_size() == 1:
        return tensors
    joined = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(joined)
    parts = joined.div_(world_size()).split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """This rank's part of the mean over all ranks' values: the plain mean of those parts is the weighted one."""
    (total,) = average([weights.expand_as(values).to(values).sum()])
    return (values * weights).sum() / total


def largest(values: Sequence[int], device: torch.device) -> list[int]:
    """The maximum of each value over the ranks, so that they all take the same decision."""
    if world_size() == 1:
        return list(values)
    joined = torch.tensor(values, dtype=torch.int64, device=device)
    dist.all_reduce(joined, op=dist.ReduceOp.MAX)
    return joined.tolist()


def gather(local: Tensor) -> Tensor:
    """All ranks' equal shares joined along the first axis, for a loss that every rank computes whole."""
    return local if world_size() == 1 else _Gather.apply(local)


class _Gather(torch.autograd.Function):
    """Torch's own is deprecated, and its backward pass is a second collective. Ours needs none."""

    @staticmethod
    def forward(context: Any, local: Tensor) -> Tensor:
        parts = [torch.empty_like(local) for _ in range(world_size())]
        dist.all_gather(parts, local.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        # Each rank follows the loss back through its own share only. The shares' gradients must add up,
        # but are about to be averaged like all others, hence the factor.
        return gradient[own_share(len(gradient))] * world_size()


def gather_objects(local: Value) -> list[Value]:
    if world_size() == 1:
        return [local]
    parts: list[Any] = [None] * world_size()
    dist.all_gather_object(parts, local)
    return parts


def gather_rows(local: TensorDict) -> TensorDict:
    """All ranks' rows, however many each has, joined along the first axis. The result may be on the CPU."""
    return local if world_size() == 1 else TensorDict.cat(gather_objects(local.cpu().clone()))


def decided_by_rank_zero(decide: Callable[[], Value]) -> Value:
    """Run `decide` on rank 0 and give every rank its result, or its refusal."""
    outcome: Any = None
    if rank() == 0:
        try:
            outcome = decide()
        except (InputError, OSError) as error:
            outcome = error
    outcome = gather_objects(outcome)[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
