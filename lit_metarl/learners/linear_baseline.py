"""Advantages against a linear baseline that is fitted anew to each task's episodes (Duan et al., ICML 2016).

Shapes: M tasks, E episodes, T steps, S observation size.
"""

import torch
from torch import Tensor

from lit_metarl.learners.advantages import discounted_sums

_RIDGE, _STEPS_PER_FEATURE = 1e-5, 3


def standardised_advantages(
    observation: Tensor, reward: Tensor, mask: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """(M, E, T, S) and (M, E, T) each -> (M, E, T), with mean 0 and spread 1 over each task's real steps.

    The baseline regresses the discounted return on (s, s², u, u², u³, 1), where u is the step's share of the horizon.
    Nothing follows an episode's last step, even at the time limit.
    """
    state, paid = observation.double().clamp(-10, 10), reward.double().where(mask, 0)
    time = torch.arange(mask.shape[-1], device=mask.device).double()[:, None] / mask.shape[-1]
    clock = (time ** torch.arange(4, device=mask.device)).expand(*mask.shape, -1)
    # With too few steps it would fit the returns exactly, and leave no advantage. The time alone serves then.
    state = state * (mask.sum(dim=(1, 2)) >= _STEPS_PER_FEATURE * (2 * state.shape[-1] + 4))[:, None, None, None]
    features = torch.cat([state, state.square(), clock], dim=-1).where(mask[..., None], 0).flatten(1, 2)
    gram = features.mT @ features
    ridge = _RIDGE * torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    returns = discounted_sums(paid, discount).flatten(1, 2)[..., None]
    value = (features @ torch.linalg.solve_ex(gram + ridge, features.mT @ returns).result).view(mask.shape)

    errors = paid + discount * torch.nn.functional.pad(value[..., 1:], (0, 1)) - value
    advantage = discounted_sums(errors, discount * gae_lambda)
    centred = (advantage - task_mean(advantage, mask)[:, None, None]) * mask
    return (centred / (task_mean(centred.square(), mask).sqrt()[:, None, None] + 1e-8)).to(reward)


def task_mean(values: Tensor, mask: Tensor) -> Tensor:
    """(..., E, T) -> (...), over the real steps."""
    return values.where(mask, 0).sum(dim=(-2, -1)) / mask.sum(dim=(-2, -1)).clamp(min=1)
