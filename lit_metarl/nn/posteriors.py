"""Context encoders that give a Gaussian over the latent: its mean and variance, side by side.

Shapes: M tasks, C context rows, F features per row, Z latent size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lit_metarl.nn.encoders import ContextEncoder
from lit_metarl.nn.mlp import MLP, check_widths

_LEAST_VARIANCE = 1e-7


class Gaussian(NamedTuple):
    """Diagonal, with both parameters (..., Z)."""

    mean: Tensor
    variance: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.variance.sqrt() * noise

    def surprise(self, value: Tensor) -> Tensor:
        """(..., Z): minus the log density of each entry, but for its constant."""
        return 0.5 * ((value - self.mean).square() / self.variance + self.variance.log())

    def divergence(self, other: "Gaussian | None" = None) -> Tensor:
        """(...): KL(self ‖ other), by default to N(0, I)."""
        mean, variance = other or (0, 1)
        ratio = self.variance / variance
        return 0.5 * (ratio - ratio.log() - 1 + (self.mean - mean).square() / variance).sum(dim=-1)


def _as_gaussian(output: Tensor) -> Gaussian:
    mean, spread = output.chunk(2, dim=-1)
    return Gaussian(mean, softplus(spread).clamp(min=_LEAST_VARIANCE))


class ProductEncoder(ContextEncoder):
    """PEARL's encoder: every row gives a Gaussian, and the posterior is their product.

    Args:
        latent_size: Z.
        hidden_sizes: Widths of the hidden layers.
    """

    probabilistic = True

    def __init__(self, latent_size: int = 5, hidden_sizes: Sequence[int] = (200, 200, 200)) -> None:
        super().__init__(latent_size)
        check_widths(hidden_sizes)
        self.hidden_sizes = hidden_sizes

    def build(self, feature_size: int) -> None:
        self.network = MLP(feature_size, self.hidden_sizes, 2 * self.latent_size, "fan_in")

    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        factors = _as_gaussian(self.network(context))
        precisions = mask[..., None] / factors.variance
        variance = 1 / precisions.sum(dim=1)
        return torch.cat([variance * (precisions * factors.mean).sum(dim=1), variance], dim=-1)


class RecurrentEncoder(ContextEncoder):
    """PEARL's other encoder: an LSTM reads the embedded rows in order, and its last output gives the posterior.

    Args:
        latent_size: Z.
        hidden_sizes: Widths of the layers before the LSTM. The last is also the LSTM's.
    """

    probabilistic = ordered = True

    def __init__(self, latent_size: int = 5, hidden_sizes: Sequence[int] = (200, 200, 200)) -> None:
        super().__init__(latent_size)
        check_widths(hidden_sizes)
        self.hidden_sizes = hidden_sizes

    def build(self, feature_size: int) -> None:
        *first, width = self.hidden_sizes
        self.embedding = MLP(feature_size, first, width, "fan_in", output_scale=[feature_size, *first][-1] ** -0.5)
        self.memory, self.head = nn.LSTM(width, width, batch_first=True), nn.Linear(width, 2 * self.latent_size)

    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        # Episodes that ended early leave gaps, which are moved to the end.
        order = (torch.arange(mask.shape[1], device=mask.device) + mask.shape[1] * ~mask).argsort(dim=1)
        outputs, _ = self.memory(self.embedding(context.take_along_dim(order[..., None], dim=1)).relu())
        last = outputs.take_along_dim(mask.sum(dim=1)[:, None, None] - 1, dim=1)[:, 0]
        return torch.cat(_as_gaussian(self.head(last)), dim=-1)
