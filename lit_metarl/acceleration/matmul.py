"""ReLU networks on large CPU batches, through oneDNN and in true fp32.

The maths is that of `linear` and `relu`. The gain is in memory traffic, and on AMD processors in the
products too, where torch's default library can be up to twice as slow. The choice follows the tensors and
the build, never a timing, so runs stay repeatable.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.func import debug_unwrap

from lit_metarl.core.precision import hidden_type, layer_types

# Activations of this many rows still fit the last-level cache.
_ROWS_AT_ONCE = 4096
_LEAST_WORK = 2**26
_AVAILABLE = hasattr(torch.ops.mkldnn, "_linear_pointwise") and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


_plain_only = ContextVar("plain_only", default=False)


@contextmanager
def plain_products() -> Iterator[None]:
    """For recording, which has products of its own and cannot skip rows by their values."""
    token = _plain_only.set(True)
    try:
        yield
    finally:
        _plain_only.reset(token)


def is_large(inputs: Tensor, weights_per_row: int) -> bool:
    """Whether `relu_network` would take these (rows, features) through oneDNN."""
    if torch.compiler.is_compiling() or hidden_type.get() or _plain_only.get():
        return False
    fits = _AVAILABLE and inputs.is_cpu and inputs.dtype == torch.float32
    return fits and len(inputs) * weights_per_row >= _LEAST_WORK


def relu_network(inputs: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """(rows, features) through the layers (weight, bias, weight, bias, ...), with ReLU between them."""
    large = is_large(inputs, sum(weight.numel() for weight in parameters[::2]))
    # torch.func wraps the tensors that it transforms, and has no rule for oneDNN's products.
    if large and all(debug_unwrap(tensor) is tensor for tensor in (inputs, *parameters)):
        return torch.cat([_Fused.apply(rows, *parameters) for rows in inputs.split(_ROWS_AT_ONCE)])
    return _plain(inputs, parameters)


def _plain(inputs: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    weights, biases = parameters[::2], parameters[1::2]
    for index, (weight, bias, dtype) in enumerate(
        zip(weights, biases, layer_types(len(weights), inputs.dtype), strict=True)
    ):
        inputs = inputs.relu_() if index else inputs
        inputs = torch.nn.functional.linear(inputs.to(dtype), weight.to(dtype), bias.to(dtype))
    return inputs


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, then, [], "")


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = parameters[::2], parameters[1::2]
        activations = [inputs]
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            activations.append(_linear(activations[-1], weight, bias, "relu"))
        context.save_for_backward(*weights, *biases, *activations)
        return _linear(activations[-1], weights[-1], biases[-1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        weights, biases, activations = (saved[part * len(saved) // 3 :][: len(saved) // 3] for part in range(3))
        if torch.is_grad_enabled():  # These gradients will be differentiated in turn, so autograd must make them.
            given = [activations[0], *(tensor for layer in zip(weights, biases, strict=True) for tensor in layer)]
            # Views, so that nothing is followed further back, as from the inputs to these same weights.
            given = [tensor.view_as(tensor) for tensor in given]
            wanted = [tensor for tensor, needed in zip(given, context.needs_input_grad, strict=True) if needed]
            found = iter(torch.autograd.grad(_plain(given[0], given[1:]), wanted, gradient, create_graph=True))
            return tuple(next(found) if needed else None for needed in context.needs_input_grad)
        learning = any(context.needs_input_grad[1:])
        # Of twin critics, each row follows only the lower one. Rows without a gradient need no products.
        rows = None if learning else gradient.any(dim=1).nonzero().squeeze(1)
        gradient = gradient if rows is None else gradient[rows]

        gradients: list[Tensor | None] = [None] * (1 + 2 * len(weights))
        for layer in reversed(range(len(weights))):
            if learning:
                # The narrow factor goes first, which is faster.
                before = activations[layer]
                gradients[1 + 2 * layer] = gradient.T @ before if layer else (before.T @ gradient).T
                gradients[2 + 2 * layer] = gradient.sum(dim=0)
            if layer > 0:
                weight = weights[layer]
                gradient = gradient * weight if len(weight) == 1 else _linear(gradient, weight.T)
                active = activations[layer] if rows is None else activations[layer].index_select(0, rows)
                torch.ops.aten.threshold_backward.grad_input(gradient, active, 0, grad_input=gradient)
        if context.needs_input_grad[0]:
            gradient = gradient @ weights[0]
            gradients[0] = gradient if rows is None else torch.zeros_like(activations[0]).index_copy_(0, rows, gradient)
        return tuple(gradients)
