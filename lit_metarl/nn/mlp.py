"""ReLU networks. Shapes: M tasks, B rows per task, Z latent size."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lit_metarl.core.errors import InputError, require_choice
from lit_metarl.core.precision import narrowed

#: Hidden layers start as torch's do (`fan_in`), or as in rlkit (`fan_out`): weights within
#: ±1/√fan_out and biases at 0.1. The latter makes a narrow input faint, and early learning slow.
Initialisation = Literal["fan_in", "fan_out"]


def check_layers(hidden_sizes: Sequence[int], initialisation: str) -> None:
    require_choice("initialisation", initialisation, ("fan_in", "fan_out"))
    check_widths(hidden_sizes)


def check_widths(hidden_sizes: Sequence[int]) -> None:
    if not hidden_sizes or min(hidden_sizes) < 1:
        raise InputError(f"hidden_sizes is {list(hidden_sizes)}. Give at least one positive width.")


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
        hidden = torch.cat(inputs, dim=-1)
        *inner, last = (partial(_with_fixed_weights, layer) if frozen else layer for layer in self.layers)
        outer_type = hidden.dtype
        for index, layer in enumerate(inner):
            with narrowed(hidden.device) if index else nullcontext():
                hidden = layer(hidden).relu()
        return last(hidden.to(outer_type))


def _with_fixed_weights(layer: nn.Module, inputs: Tensor) -> Tensor:
    return functional_call(layer, {name: tensor.detach() for name, tensor in layer.named_parameters()}, inputs)
