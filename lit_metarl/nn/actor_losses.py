"""How AMAGO's actor learns from its critics. Shapes: C critics, G discounts."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from lit_metarl.core.errors import require_range
from lit_metarl.core.settings import Configurable

_LARGEST_WEIGHT = 20


class ActorLoss(Configurable, ABC):
    """The base of both."""

    #: Whether the actor climbs the critics, and so finds their errors. Their targets then take a minimum.
    climbs: bool

    @abstractmethod
    def __call__(self, log_prob: Tensor, taken: Tensor, chosen: Callable[[], Tensor]) -> Tensor:
        """The (..., G) losses.

        Args:
            log_prob: (..., G) of the action in the data.
            taken: (C, ..., G) normalised values of that action, without gradient.
            chosen: Gives those of a fresh action of the policy. Their gradient reaches the actor alone.
        """


class CriticGradient(ActorLoss):
    """AMAGO's: climb the lowest critic, and imitate a little those actions that were better than the policy's.

    Args:
        imitation_weight: λ_bc. It gives a gradient also where the policy is nearly certain, or the critics flat.
    """

    climbs = True

    def __init__(self, imitation_weight: float = 0.1) -> None:
        super().__init__()
        require_range(0, imitation_weight=imitation_weight)
        self.imitation_weight = imitation_weight

    def __call__(self, log_prob: Tensor, taken: Tensor, chosen: Callable[[], Tensor]) -> Tensor:
        values = chosen()
        better = taken.mean(dim=0) > values.mean(dim=0)
        return -values.amin(dim=0) - self.imitation_weight * better * log_prob


class FilteredImitation(ActorLoss):
    """AMAGO-2's: only imitate the better actions. No value's size enters it, and it stays near the data, as logs need.

    Args:
        samples: Actions of the policy that the advantage's baseline is a mean over.
        advantage_weight: If given, an action weighs exp(that × its normalised advantage), up to 20. With 0 that is
            behaviour cloning. Otherwise it weighs 1 if its advantage is positive, and else nothing.
    """

    climbs = False

    def __init__(self, samples: int = 3, advantage_weight: float | None = None) -> None:
        super().__init__()
        require_range(1, samples=samples)
        require_range(0, advantage_weight=advantage_weight)
        self.samples, self.advantage_weight = samples, advantage_weight

    def __call__(self, log_prob: Tensor, taken: Tensor, chosen: Callable[[], Tensor]) -> Tensor:
        with torch.no_grad():
            advantage = taken.mean(dim=0) - torch.cat([chosen() for _ in range(self.samples)]).mean(dim=0)
        if self.advantage_weight is None:
            return -log_prob * (advantage > 0)
        return -log_prob * (self.advantage_weight * advantage).exp().clamp(max=_LARGEST_WEIGHT)
