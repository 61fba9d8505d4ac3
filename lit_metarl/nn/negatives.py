"""CORRO's negatives: what a row's observation and action might have led to in another task.

A row's features are its behaviour (observation and action) and then its outcome (the reward, and any next
observation). Shapes: M tasks of a batch, B rows per task, K negatives per row, F features.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.mlp import MLP, check_widths
from lit_metarl.nn.posteriors import Gaussian


class Negatives(Configurable, nn.Module, ABC):
    #: How long it trains before the encoder does, and at which rate.
    updates, learning_rate = 0, 0.0

    def build(self, behaviour_size: int, feature_size: int) -> None:
        self.sizes = [behaviour_size, feature_size - behaviour_size]

    def loss(self, rows: Tensor, stream: Stream) -> Tensor:
        """On (M, B, F) rows of all tasks, pooled."""
        raise NotImplementedError

    def forward(self, rows: Tensor, count: int, stream: Stream) -> Tensor:
        """(M, B, F) -> (M, B, K, F)."""
        behaviour, outcome = rows[:, :, None].expand(-1, -1, count, -1).split(self.sizes, dim=-1)
        return torch.cat([behaviour, self.other_outcome(behaviour, outcome, stream)], dim=-1)

    @abstractmethod
    def other_outcome(self, behaviour: Tensor, outcome: Tensor, stream: Stream) -> Tensor: ...


class NoisyRewards(Negatives):
    """Negatives that differ from their row by noise on the reward. They suit tasks that differ in nothing else.

    Args:
        noise: Its standard deviation.
    """

    def __init__(self, noise: float = 0.5) -> None:
        super().__init__()
        require_range(0, noise=noise)
        self.noise = noise

    def other_outcome(self, behaviour: Tensor, outcome: Tensor, stream: Stream) -> Tensor:
        reward, rest = outcome.tensor_split([1], dim=-1)
        return torch.cat([reward + self.noise * stream.normal(reward), rest], dim=-1)


class GeneratedOutcomes(Negatives):
    """Negatives from the prior of a conditional VAE, which is first fitted to all tasks together.

    Args:
        hidden_sizes: Widths of the hidden layers of its encoder and decoder.
        latent_size: Size of its latent.
        kl_weight: Multiplies its KL to N(0, I).
        updates: How long it is fitted.
        learning_rate: For that.
        rows_per_task: It learns from only so many of the B rows. By default from all.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (64,),
        latent_size: int = 5,
        kl_weight: float = 0.2,
        updates: int = 20_000,
        learning_rate: float = 3e-4,
        rows_per_task: int | None = None,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(1, latent_size=latent_size, updates=updates, rows_per_task=rows_per_task)
        require_range(0, kl_weight=kl_weight, learning_rate=learning_rate)
        self.hidden_sizes, self.latent_size, self.kl_weight = hidden_sizes, latent_size, kl_weight
        self.updates, self.learning_rate, self.rows_per_task = updates, learning_rate, rows_per_task

    def build(self, behaviour_size: int, feature_size: int) -> None:
        super().build(behaviour_size, feature_size)
        self.encoder = MLP(feature_size, self.hidden_sizes, 2 * self.latent_size, "fan_in", 0.1)
        self.decoder = MLP(behaviour_size + self.latent_size, self.hidden_sizes, self.sizes[1], "fan_in", 0.1)

    def loss(self, rows: Tensor, stream: Stream) -> Tensor:
        rows = rows[:, : self.rows_per_task]
        behaviour, outcome = rows.split(self.sizes, dim=-1)
        mean, log_variance = self.encoder(rows).chunk(2, dim=-1)
        posterior = Gaussian(mean, log_variance.exp())
        decoded = self.decoder(behaviour, posterior.sample(stream.normal(mean)))
        # The reward counts as much as the whole next observation, if there is one.
        pairs = zip(decoded.tensor_split([1], dim=-1), outcome.tensor_split([1], dim=-1), strict=True)
        errors = [mse_loss(guess, truth) for guess, truth in pairs if truth.shape[-1]]
        return torch.stack(errors).sum() + self.kl_weight * posterior.divergence().mean()

    def other_outcome(self, behaviour: Tensor, outcome: Tensor, stream: Stream) -> Tensor:
        noise = stream.normal(behaviour.new_empty(*behaviour.shape[:-1], self.latent_size))
        with torch.no_grad():
            return self.decoder(behaviour, noise)
