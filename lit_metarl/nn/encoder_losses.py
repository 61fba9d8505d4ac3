"""Losses that shape the latent space. Shapes: M tasks of a batch, Z latent size."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lit_metarl.core.errors import require_range
from lit_metarl.core.settings import Configurable


class EncoderLoss(Configurable, nn.Module, ABC):
    """Base of all encoder losses. Any parameters of its own are trained with the encoder."""

    @abstractmethod
    def forward(self, latents: Tensor, tasks: Tensor) -> Tensor:
        """(M, Z) latents of the whole batch, over all devices, and (M,) labels -> a scalar.

        Entries with equal labels are different contexts of one task.
        """


class MetricLoss(EncoderLoss):
    """FOCAL's distance metric loss. With m the mean squared difference between two latents:

        mean over same-task pairs of √(m + 0.001)  +  mean over other pairs of 1 / (m + softening)

    Args:
        softening: Caps the repulsion between different tasks at 1 / softening.
        decorrelation: Weight of the squared covariances between latent dimensions, summed and divided by Z.
            The authors have no such term. Without it the dimensions tend to become copies of one another,
            and then saturate one by one, which leaves neighbouring tasks hard to tell apart.
    """

    def __init__(self, softening: float = 0.1, decorrelation: float = 0.0) -> None:
        super().__init__()
        require_range(1e-12, softening=softening)
        require_range(0, decorrelation=decorrelation)
        self.softening, self.decorrelation = softening, decorrelation

    def forward(self, latents: Tensor, tasks: Tensor) -> Tensor:
        distances = (latents[:, None] - latents).square().mean(dim=-1)
        same = tasks[:, None] == tasks
        attraction = _mean_over_pairs((distances + 1e-3).sqrt(), same)
        repulsion = _mean_over_pairs((distances + self.softening).reciprocal(), ~same)
        if not self.decorrelation:
            return attraction + repulsion
        centred = latents - latents.mean(dim=0)
        covariances = centred.T @ centred / (len(latents) - 1)
        shared = 2 * covariances.triu(diagonal=1).square().sum() / latents.shape[1]
        return attraction + repulsion + self.decorrelation * shared


def _mean_over_pairs(values: Tensor, chosen: Tensor) -> Tensor:
    """Over the chosen pairs i < j. The authors' 0.001 makes it 0 when there are none."""
    weights = torch.triu(chosen, diagonal=1).to(values.dtype)
    return (values * weights).sum() / (weights.sum() + 1e-3)
