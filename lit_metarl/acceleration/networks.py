"""Gives a method's `MLP`s a faster forward pass for as long as it is trained or scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lit_metarl.acceleration.matmul import relu_network
from lit_metarl.nn.mlp import MLP


def _is_plain(layer: nn.Module) -> bool:
    """Whether reading its weight and bias does all that calling it would. Pruning and probes work through hooks."""
    hooked = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks
    return type(layer) is nn.Linear and not hooked


class _FusedMLP(MLP):
    def forward(self, *inputs: Tensor, frozen: bool = False) -> Tensor:
        if not all(map(_is_plain, self.layers)):
            return super().forward(*inputs, frozen=frozen)
        parameters: list[Any] = [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]
        rows = torch.cat(inputs, dim=-1).flatten(end_dim=-2)
        output = relu_network(rows, [tensor.detach() if frozen else tensor for tensor in parameters])
        return output.unflatten(0, inputs[0].shape[:-1])


@contextmanager
def fused_networks(owner: nn.Module) -> Iterator[None]:
    """The class is exchanged, and not the method, so that a copy of a network reads its own weights."""
    networks = [module for module in owner.modules() if type(module) is MLP]
    for network in networks:
        network.__class__ = _FusedMLP
    try:
        yield
    finally:
        for network in networks:
            network.__class__ = MLP
