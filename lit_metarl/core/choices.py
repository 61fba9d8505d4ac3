"""Discrete actions. One is made of K choices, and is held as their one-hot vectors side by side.

Shapes: A is the number of options in all K choices together.
"""

import torch
from torch import Tensor

#: The number of options in each choice. It is empty for a continuous action.
Choices = tuple[int, ...]


def one_hot(indices: Tensor, choices: Choices) -> Tensor:
    """(..., K) indices -> (..., A) flags."""
    options = (torch.arange(count, device=indices.device) for count in choices)
    return torch.cat([index[..., None] == own for index, own in zip(indices.unbind(-1), options, strict=True)], dim=-1)


def chosen(scores: Tensor, choices: Choices) -> Tensor:
    """(..., A) -> (..., K): the index of each choice's highest score."""
    return torch.stack([part.argmax(dim=-1) for part in scores.split(list(choices), dim=-1)], dim=-1)


def best_action(scores: Tensor, choices: Choices) -> Tensor:
    """(..., A) -> (..., A): the action that takes each choice's highest score."""
    return one_hot(chosen(scores, choices), choices).to(scores)
