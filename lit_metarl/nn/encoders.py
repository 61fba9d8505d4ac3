"""Context encoders: from a task's transitions to one latent vector.

Shapes: M tasks, C context rows, F features per row, Z latent size.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.mlp import MLP, Initialisation, check_layers
from lit_metarl.nn.observations import ObservationEncoder

_NOISE_VARIANCES = (0.1, 10)


class Embedded(NamedTuple):
    """(M, C, Z) embeddings of the rows, and the (M, Z) latent that they give."""

    rows: Tensor
    latent: Tensor


def _pooled(rows: Tensor, weights: Tensor) -> Embedded:
    """With the mean under (M, C) weights as the latent."""
    return Embedded(rows, (weights[:, None] @ rows).squeeze(1))


def _even_weights(mask: Tensor, like: Tensor) -> Tensor:
    weights = mask.to(like.dtype)
    return weights / weights.sum(dim=1, keepdim=True)


def _attention(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).softmax(dim=1)


class ContextEncoder(Configurable, nn.Module, ABC):
    """Base of all context encoders. Take settings in `__init__` and create layers in `build`.

    Args:
        latent_size: Z.
    """

    #: Whether it gives (M, 2Z): the mean and the variance of a Gaussian.
    probabilistic = False
    #: Whether its rows must be consecutive.
    ordered = False
    #: What a row's observations have passed through. Its method puts it here, so that the two learn together.
    observation_encoder: ObservationEncoder

    def __init__(self, latent_size: int) -> None:
        super().__init__()
        require_range(1, latent_size=latent_size)
        self.latent_size = latent_size

    @abstractmethod
    def build(self, feature_size: int) -> None:
        """Create the layers. Called once the data's shapes are known, under the run's seed."""

    @abstractmethod
    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        """(M, C, F) rows and their (M, C) mask, true at least once per task -> (M, Z)."""

    def sample(self, context: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        """The same, with any noise that the encoder is trained under."""
        return self(context, mask)


class MeanEncoder(ContextEncoder):
    """FOCAL's encoder: the mean over the rows of tanh(MLP(row)).

    Args:
        latent_size: Size of the latent vector.
        hidden_sizes: Widths of the hidden layers.
        initialisation: fan_out is the authors', fan_in is torch's.
    """

    def __init__(
        self,
        latent_size: int = 20,
        hidden_sizes: Sequence[int] = (200, 200, 200),
        initialisation: Initialisation = "fan_out",
    ) -> None:
        super().__init__(latent_size)
        check_layers(hidden_sizes, initialisation)
        self.hidden_sizes, self.initialisation = hidden_sizes, initialisation

    def build(self, feature_size: int) -> None:
        self.network = MLP(feature_size, self.hidden_sizes, self.latent_size, self.initialisation)

    def embed(self, context: Tensor, mask: Tensor, stream: Stream | None = None) -> Embedded:
        return _pooled(self.network(context).tanh(), _even_weights(mask, context))

    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        return self.embed(context, mask).latent


class AttentionEncoder(MeanEncoder):
    """A mean of tanh(MLP(row)), weighted by a softmax over one more output of the same network.

    Under a plain mean, the latent moves with the number of uninformative rows that a context happens to
    hold. Learned weights can ignore those rows, which matters most when rewards are sparse.

    Args:
        latent_size: Size of the latent vector.
        hidden_sizes: Widths of the hidden layers.
        initialisation: fan_out is the authors', fan_in is torch's.
    """

    def build(self, feature_size: int) -> None:
        self.network = MLP(feature_size, self.hidden_sizes, 1 + self.latent_size, self.initialisation)

    def embed(self, context: Tensor, mask: Tensor, stream: Stream | None = None) -> Embedded:
        output = self.network(context)
        # tanh is several times faster on the whole output than on a strided part of it.
        return _pooled(output.tanh()[..., 1:], _attention(output[..., 0], mask))


class NoisyEncoder(MeanEncoder):
    """UNICORN's encoder: the mean of tanh(MLP(row) + noise), with a learned variance between 0.1 and 10.

    Outside training, each row gives its expected value under that noise.

    Args:
        latent_size: Size of the latent vector.
        hidden_sizes: Widths of the hidden layers.
    """

    def __init__(self, latent_size: int = 5, hidden_sizes: Sequence[int] = (64, 64)) -> None:
        super().__init__(latent_size, hidden_sizes, "fan_in")

    def build(self, feature_size: int) -> None:
        super().build(feature_size)
        self.log_variance = nn.Parameter(torch.zeros(self.latent_size))

    def embed(self, context: Tensor, mask: Tensor, stream: Stream | None = None) -> Embedded:
        output, variance = self.network(context), self.log_variance.exp().clamp(*_NOISE_VARIANCES)
        if stream is None:  # The probit approximation, which is within 0.04.
            output = output * (1 + math.pi / 2 * variance).rsqrt()
        else:
            output = output + variance.sqrt() * stream.normal(output)
        return _pooled(output.tanh(), _even_weights(mask, context))

    def sample(self, context: Tensor, mask: Tensor, stream: Stream) -> Tensor:
        return self.embed(context, mask, stream).latent


class UnitEncoder(MeanEncoder):
    """CORRO's encoder: MLP(row) at length 1, in a mean weighted by a softmax over a linear score of it.

    The rows learn only through `rows`. A loss on z reaches nothing but the score.

    Args:
        latent_size: Size of the latent vector.
        hidden_sizes: Widths of the hidden layers.
    """

    def __init__(self, latent_size: int = 5, hidden_sizes: Sequence[int] = (64, 64)) -> None:
        super().__init__(latent_size, hidden_sizes, "fan_in")

    def build(self, feature_size: int) -> None:
        self.network = MLP(feature_size, self.hidden_sizes, self.latent_size, self.initialisation, output_scale=0.1)
        # A softmax would cancel a bias.
        self.pooling = nn.Linear(self.latent_size, 1, bias=False)

    def rows(self, features: Tensor) -> Tensor:
        """(..., F) -> (..., Z)."""
        return normalize(self.network(features), dim=-1)

    def embed(self, context: Tensor, mask: Tensor, stream: Stream | None = None) -> Embedded:
        with torch.no_grad():
            rows = self.rows(context)
        return _pooled(rows, _attention(self.pooling(rows)[..., 0], mask))
