"""Context encoders: from a task's transitions to one latent vector.

Shapes: M tasks, C context rows, F features per row, Z latent size.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_metarl.nn.mlp import MLP, Initialisation, check_layers
from lit_metarl.runtime.errors import require_range
from lit_metarl.runtime.settings import Configurable


class ContextEncoder(Configurable, nn.Module, ABC):
    """Base of all context encoders. Take settings in `__init__` and create layers in `build`.

    Args:
        latent_size: Z.
    """

    #: Whether it gives (M, 2Z): the mean and the variance of a Gaussian.
    probabilistic = False
    #: Whether its rows must be consecutive.
    ordered = False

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

    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        weights = mask.to(context.dtype)
        return _weighted_sum(self.network(context).tanh(), weights / weights.sum(dim=1, keepdim=True))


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

    def forward(self, context: Tensor, mask: Tensor) -> Tensor:
        output = self.network(context)
        weights = output[..., 0].masked_fill(~mask, -torch.inf).softmax(dim=1)
        # tanh is several times faster on the whole output than on a strided part of it.
        return _weighted_sum(output.tanh(), weights)[:, 1:]


def _weighted_sum(rows: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ rows).squeeze(1)
