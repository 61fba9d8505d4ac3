"""Parting a flat observation's pixels from its other entries, and joining them. Shapes: S observation size."""

import torch
from torch import Tensor

from lit_metarl.core.spaces import Images


def _side_by_side(parts: list[Tensor]) -> Tensor:
    filled = [part for part in parts if part.shape[-1]]
    return torch.cat(filled, dim=-1) if len(filled) > 1 else (filled or parts)[0]


def other_entries(observation: Tensor, images: Images) -> Tensor:
    """(..., S) -> (..., any): all that lies in no image."""
    if not images:
        return observation
    starts, stops = [0, *(image.span.stop for image in images)], [*(image.start for image in images), None]
    return _side_by_side([observation[..., start:stop] for start, stop in zip(starts, stops, strict=True)])


def pixels_of(observation: Tensor, images: Images) -> Tensor:
    """(..., S) -> (..., any): the entries of all images."""
    return _side_by_side([observation[..., image.span] for image in images])


def with_pixels(others: Tensor, pixels: Tensor, images: Images) -> Tensor:
    """The inverse of the two above. Bytes stay bytes where there are no other entries."""
    parts, position = [], 0
    for image in images:
        gap, others = others[..., : image.start - position], others[..., image.start - position :]
        parts += [gap, pixels[..., : image.size]]
        pixels, position = pixels[..., image.size :], image.span.stop
    return _side_by_side([*parts, others])
