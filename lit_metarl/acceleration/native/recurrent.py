"""A whole LSTM or GRU layer as one step of a program, and its gradient as another.

Shapes: T steps, N sequences, H hidden size, G = 4H for an LSTM and 3H for a GRU.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils._python_dispatch import _disable_current_modes

from lit_metarl.acceleration.native.program import Program

#: More than the columns of a panel in library.cpp, on any processor.
_PADDING = 64


def recurrent_layer(program: Program, inputs: Tensor, state: Any, weights: list[Tensor], *options: Any) -> Any:
    """Takes and gives what `torch.lstm` and `torch.gru` do, or gives None for what the kernels do not cover."""
    states = list(state) if isinstance(state, list | tuple) else [state]
    if len(weights) != 4 or not options[0] or not options[-1] or any(part.requires_grad for part in states):
        return None
    input_weight, weight, input_bias, bias = weights
    added = torch.nn.functional.linear(inputs.transpose(0, 1).contiguous(), input_weight, input_bias)
    hidden, cell = _Recurrence.apply(program, added, weight, bias, *states)
    return hidden[1:].transpose(0, 1), hidden[-1:], *[cell[-1:]] * (len(states) - 1)


def _note(program: Program, name: str, tensors: list[Any], carried: Any, writes: list[Tensor], lstm: bool) -> None:
    """`tensors` are the members of `Recurrence` in library.cpp before its `panels`."""
    (steps, rows, _), (gates, size) = tensors[0].shape, tensors[3].shape
    panels = program.temporary([(size + _PADDING) * (gates + _PADDING)], writes[0].dtype)
    words = [*tensors, panels, carried, steps, rows, size, int(lstm)]
    program.call(name, words, [*writes, panels], rows * gates * size * steps // 8)


class _Recurrence(torch.autograd.Function):
    """It computes nothing now. A recording's values are thrown away, and the replay has the real ones."""

    @staticmethod
    def forward(context: Any, program: Program, added: Tensor, weight: Tensor, bias: Tensor, *first: Tensor) -> Any:
        (steps, rows, _), size, lstm = added.shape, weight.shape[1], len(first) == 2
        with _disable_current_modes():
            gates = program.temporary([steps, rows, 4 * size], added.dtype)
            hidden, cell = (program.temporary([steps * kept + 1, rows, size], added.dtype) for kept in (True, lstm))
            for states, state in zip((hidden, cell), first, strict=False):
                program.assign(states[:1], "{x}", x=state)
            tensors = [gates, hidden, cell, weight, bias, added, 0, 0, 0]
            _note(program, "recurrence", tensors, 0, [gates, hidden, cell], lstm)
        context.program, context.lstm = program, lstm
        context.save_for_backward(gates, hidden, cell, weight)
        context.set_materialize_grads(False)
        return hidden, cell

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_hidden: Tensor | None, d_cell: Tensor | None) -> Any:
        program, lstm, (gates, hidden, cell, weight) = context.program, context.lstm, context.saved_tensors
        d_hidden = (torch.zeros_like(hidden) if d_hidden is None else d_hidden)[1:].contiguous()
        carried = hidden.new_zeros(2, *hidden.shape[1:])
        if d_cell is not None:  # Only the last is given out.
            carried[1] = d_cell[-1]
        with _disable_current_modes():
            d_added = program.temporary([*gates.shape[:2], len(weight)], gates.dtype)
            d_own = d_added if lstm else program.temporary(d_added.shape, gates.dtype)
            tensors = [gates, hidden, cell, weight, 0, 0, d_hidden, d_added, d_own]
            _note(program, "recurrence_backward", tensors, carried, [d_added, d_own, carried], lstm)
        d_own = d_own.flatten(end_dim=1)
        return None, d_added, d_own.T @ hidden[:-1].flatten(end_dim=1), d_own.sum(dim=0), *[None] * (1 + lstm)
