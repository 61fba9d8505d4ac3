"""Transitions as rows of numbers. Stored rows keep their bytes apart, which takes a quarter of the memory.

Shapes: W numbers per row, P pixels of bytes per observation.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.pixels import other_entries, pixels_of, with_pixels
from lit_metarl.core.spaces import Images
from lit_metarl.data.datasets.files.episodes import Shape

OBSERVATIONS = ("observation", "next_observation")


def pack(transitions: TensorDict) -> Tensor:
    """(...) -> (..., W): the columns of an episode file, then `terminated`."""
    reward = transitions["reward"].unsqueeze(-1)
    parts = [transitions["observation"], transitions["action"], reward, transitions["next_observation"]]
    return torch.cat([*parts, transitions["terminated"].unsqueeze(-1).to(reward.dtype)], dim=-1)


def take_pixels(rows: Tensor, shape: Shape, images: Images) -> tuple[Tensor, Tensor]:
    """(..., W) -> the rows without those images, and the (..., 2, P) bytes of both observations."""
    before, between, after, rest = rows.split(
        [shape.observation_size, shape.action_size + 1, shape.observation_size, 1], -1
    )
    numbers = torch.cat([other_entries(before, images), between, other_entries(after, images), rest], dim=-1)
    return numbers, torch.stack([pixels_of(before, images), pixels_of(after, images)], dim=-2).byte()


def unpack(rows: Tensor, shape: Shape, images: Images = (), pixels: Tensor | None = None) -> dict[str, Tensor]:
    """The named columns of (..., any) rows, with any `pixels` put back."""
    columns = {name: rows[..., where] for name, where in shape.without(images).columns.items()}
    if pixels is not None:
        for name, own in zip(OBSERVATIONS, pixels.unbind(dim=-2), strict=True):
            columns[name] = with_pixels(columns[name], own, images)
    return columns
