"""Taking nested arguments apart into their tensors, which happens at every replay and so must be quick."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.batches import batch_of
from lit_metarl.core.needs import Experience
from lit_metarl.core.random import Stream

_VALUES = (type(None), bool, int, float, str, torch.dtype, torch.device)
_is_dataclass: Callable[[type], bool] = cache(is_dataclass)


class Same:
    """Equals only what holds the very same object."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)


class Leaves(NamedTuple):
    tensors: list[Tensor]
    streams: list[Stream]
    #: Whatever is neither taken apart nor a plain value, such as a network.
    objects: list[Any]


def taken_apart(tree: Any, leaves: Leaves) -> Any:
    """Adds to `leaves`, and gives an outline. Two trees have equal ones if only their tensors' values differ."""
    kind = type(tree)
    if isinstance(tree, Tensor):
        leaves.tensors.append(tree)
        return Tensor, tree.shape, tree.dtype
    if kind is TensorDict:
        return kind, tree.batch_size, taken_apart(tree._tensordict, leaves)
    if isinstance(tree, dict):
        return dict, tuple(tree), [taken_apart(part, leaves) for part in tree.values()]
    if isinstance(tree, (tuple, list)):
        return list, kind, [taken_apart(part, leaves) for part in tree]
    if kind in _VALUES:
        return None, tree
    if kind is Stream:
        leaves.streams.append(tree)
        return (Stream,)
    leaves.objects.append(tree)
    if kind is Experience or _is_dataclass(kind):
        return object, kind, taken_apart(vars(tree), leaves)
    return Same, Same(tree)


def put_together(outline: Any, tensors: Iterator[Tensor], streams: Iterator[Stream]) -> Any:
    kind = outline[0]
    if kind is Tensor:
        return next(tensors)
    if kind is TensorDict:
        return batch_of(put_together(outline[2], tensors, streams), outline[1])
    if kind is dict:
        return {key: put_together(part, tensors, streams) for key, part in zip(outline[1], outline[2], strict=True)}
    if kind is list:
        parts = [put_together(part, tensors, streams) for part in outline[2]]
        return getattr(outline[1], "_make", outline[1])(parts)
    if kind is object:
        return outline[1](**put_together(outline[2], tensors, streams))
    if kind is Stream:
        return next(streams)
    return outline[1].held if kind is Same else outline[1]
