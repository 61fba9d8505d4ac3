"""ReLU networks. Shapes: M tasks, B rows per task, Z latent size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lit_metarl.runtime.errors import InputError, require_choice
from lit_metarl.runtime.matmul import relu_network

#: Hidden layers start as torch's do (`fan_in`), or as in rlkit (`fan_out`): weights within
#: ±1/√fan_out and biases at 0.1. The latter makes a narrow input faint, and early learning slow.
Initialisation = Literal["fan_in", "fan_out"]


def check_layers(hidden_sizes: Sequence[int], initialisation: str) -> None:
    require_choice("initialisation", initialisation, ("fan_in", "fan_out"))
    check_widths(hidden_sizes)


def check_widths(hidden_sizes: Sequence[int]) -> None:
    if not hidden_sizes or min(hidden_sizes) < 1:
        raise InputError(f"hidden_sizes is {list(hidden_sizes)}. Give at least one positive width.")


def _is_plain(layer: nn.Module) -> bool:
    """Whether reading its weight and bias does all that calling it would. Pruning and probes work through hooks."""
    hooked = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks
    return type(layer) is nn.Linear and not hooked


class MLP(nn.Module):
    """(..., input_size) -> (..., output_size). The output starts near 0, within `output_scale`."""

    def __init__(
        self,
        input_size: int,
        hidden_sizes: Sequence[int],
        output_size: int,
        initialisation: Initialisation,
        output_scale: float = 3e-3,
    ) -> None:
        super().__init__()
        layers = [nn.Linear(*sizes) for sizes in pairwise([input_size, *hidden_sizes, output_size])]
        if initialisation == "fan_out":
            for layer in layers[:-1]:
                nn.init.uniform_(layer.weight, -(layer.out_features**-0.5), layer.out_features**-0.5)
                nn.init.constant_(layer.bias, 0.1)
        for parameter in layers[-1].parameters():
            nn.init.uniform_(parameter, -output_scale, output_scale)
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs: Tensor, frozen: bool = False) -> Tensor:
        """Several inputs are joined along their last axis. If `frozen`, gradients reach only the inputs."""
        if not all(map(_is_plain, self.layers)):
            return self._through_layers(torch.cat(inputs, dim=-1), frozen)
        parameters: list[Any] = [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]
        rows = torch.cat(inputs, dim=-1).flatten(end_dim=-2)
        output = relu_network(rows, [tensor.detach() if frozen else tensor for tensor in parameters])
        return output.unflatten(0, inputs[0].shape[:-1])

    def _through_layers(self, hidden: Tensor, frozen: bool) -> Tensor:
        for index, layer in enumerate(self.layers):
            fixed = {name: tensor.detach() for name, tensor in layer.named_parameters() if frozen}
            hidden = functional_call(layer, fixed, hidden.relu() if index else hidden)
        return hidden
