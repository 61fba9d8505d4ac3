"""Encoders that solve for the task. Each step states one learned linear equation about it, u · z = y, and

    z = (I + Σ u uᵀ)⁻¹ Σ u y

is their ridge solution. Under a mean each row votes for a task, and a row that cannot tell it alone votes by where its
behaviour went. An equation can leave directions open for other rows to settle, so a few steps of any behaviour are
enough. Shapes: M tasks, C context rows, N sequences, T steps, F features, Z unknowns.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.nn.encoders import Embedded, MeanEncoder
from lit_metarl.nn.mlp import MLP, check_widths
from lit_metarl.nn.sequences import SequenceEncoder


def ridge_solution(system: Tensor) -> Tensor:
    """(..., Z, Z + K) normal equations [A | B] -> (..., Z, K): (I + A)⁻¹B, by Gauss-Jordan elimination.

    I + A is positive definite, so no pivots are needed. Torch's solvers wait for the device, and ONNX has none.
    """
    size = system.shape[-2]
    identity = torch.eye(*system.shape[-2:], dtype=system.dtype, device=system.device)
    system = system + identity
    for index in range(size):
        # Each turn clears the first column, which is then left behind.
        column, system = system[..., :1], system[..., 1:]
        row = system[..., index, None, :] / column[..., index, None, :]
        system = system - (column - identity[:, index, None]) * row
    return system


def _capped(rows: Tensor, most: int) -> Tensor:
    """The weight of each row. More rows than in training would outweigh I, and move z to where it has never been."""
    return most / rows.clamp(min=most)


def _equations(input_size: int, hidden_sizes: Sequence[int], unknowns: int) -> MLP:
    """(..., F) -> (..., Z + 1): u, then y. Near 0 their product would have no gradient, so they start larger."""
    return MLP(input_size, hidden_sizes, unknowns + 1, "fan_in", output_scale=0.3)


class LeastSquaresEncoder(MeanEncoder):
    """The ridge solution of a context's rows, in any order.

    Args:
        latent_size: Z. Leave room beyond what the task needs, or training may stall.
        hidden_sizes: Widths of the hidden layers. With few training tasks, a small network generalises better.
        most_rows: A longer context weighs only as much as so many rows. Make it the size of those in training.
    """

    def __init__(self, latent_size: int = 8, hidden_sizes: Sequence[int] = (32,), most_rows: int = 40) -> None:
        super().__init__(latent_size, hidden_sizes, "fan_in")
        require_range(1, most_rows=most_rows)
        self.most_rows = most_rows

    def build(self, feature_size: int) -> None:
        self.network = _equations(feature_size, self.hidden_sizes, self.latent_size)

    def embed(self, context: Tensor, mask: Tensor, stream: Stream | None = None) -> Embedded:
        equations = self.network(context)
        directions, targets = equations[..., :-1], equations[..., -1:]
        weights = mask * _capped(mask.to(context).sum(dim=1, keepdim=True), self.most_rows)
        latent = ridge_solution((directions * weights[..., None]).mT @ equations)[..., 0]
        return Embedded((directions * targets).tanh(), latent)


class RecursiveLeastSquares(SequenceEncoder):
    """After each step, the ridge solution so far, and the logarithm of how uncertain each of its entries still is.

    Args:
        unknowns: Z. The output has twice that size.
        hidden_sizes: Widths of the hidden layers.
    """

    def __init__(self, unknowns: int = 6, hidden_sizes: Sequence[int] = (32,)) -> None:
        super().__init__(2 * unknowns)
        check_widths(hidden_sizes)
        self.unknowns, self.hidden_sizes = unknowns, hidden_sizes

    def build(self, input_size: int, steps: int) -> None:
        self.network = _equations(input_size, self.hidden_sizes, self.unknowns)
        self.memory_shape, self.steps = (self.unknowns, self.unknowns + 1), steps

    def _terms(self, inputs: Tensor) -> Tensor:
        """(..., F) -> (..., Z, Z + 1): what a step adds to the normal equations."""
        equations = self.network(inputs)
        return equations[..., :-1, None] * equations[..., None, :]

    def _read(self, sums: Tensor, position: Tensor) -> Tensor:
        sums = sums * _capped(position.to(sums) + 1, self.steps)[..., None, None]
        identity = torch.eye(self.unknowns, dtype=sums.dtype, device=sums.device)
        solved = ridge_solution(torch.cat([sums, identity.expand(*sums.shape[:-1], -1)], dim=-1))
        variances = (solved[..., 1:] * identity).sum(dim=-1)
        return torch.cat([solved[..., 0], variances.clamp(min=1e-8).log()], dim=-1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._read(self._terms(inputs).cumsum(dim=1), torch.arange(inputs.shape[1], device=inputs.device))

    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        memory = memory + self._terms(inputs)
        return self._read(memory, position), memory
