"""Embedding several inputs side by side."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Embeddings(nn.Module):
    """Passes each named input through a layer of its own, and joins the results along the last axis.

    Args:
        activation: Follows each layer.
        sizes: Per name, the input's size and the layer's width. Width 0 drops the input, and None keeps it raw.
    """

    def __init__(self, activation: Callable[[Tensor], Tensor], **sizes: tuple[int, int | None]) -> None:
        super().__init__()
        kept = {name: (size, width) for name, (size, width) in sizes.items() if size and width != 0}
        self.activation, self.names = activation, list(kept)
        self.layers = nn.ModuleDict({name: nn.Linear(size, width) for name, (size, width) in kept.items() if width})
        self.size = sum(width or size for size, width in kept.values())

    def forward(self, **inputs: Tensor) -> Tensor:
        parts = [
            self.activation(self.layers[name](inputs[name])) if name in self.layers else inputs[name]
            for name in self.names
        ]
        return torch.cat(parts, dim=-1)


def token_network(input_size: int, sizes: Sequence[int]) -> nn.Sequential:
    """Mixes all of a step into one token of the last size, which it normalises. Without sizes it does nothing."""
    if not sizes:
        return nn.Sequential()
    layers = [layer for pair in pairwise([input_size, *sizes]) for layer in (nn.Linear(*pair), nn.LeakyReLU())]
    return nn.Sequential(*layers[:-1], nn.LayerNorm(sizes[-1]))
