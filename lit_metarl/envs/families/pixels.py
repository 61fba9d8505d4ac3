"""The point robot, seen from above by a camera. Shapes: N tasks, T steps, S = side × side × 3."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import Image
from lit_metarl.envs.families.point import PointRobot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The picture shows this far to each side. A robot that strays beyond `_SHOWN` is drawn there.
_REACH, _SHOWN = 1.6, 1.4
_RADIUS = 0.15
_FLOOR, _ROBOT = (30, 60, 110), (250, 200, 40)


class PixelPointRobot(PointRobot):
    """The point robot, observed only as a picture of where it is. The goal is not in the picture.

    Episodes start at the centre of a pixel, so that the oracle's return can be told from the first picture.

    Args:
        horizon: Steps per episode.
        side: The picture's height and width.
    """

    name = "pixel-point-robot"

    def __init__(self, horizon: int = 20, side: int = 32) -> None:
        super().__init__(horizon)
        require_range(16, 256, side=side)
        self.side, self.images = side, (Image((side, side, 3)),)
        self.observation_size = self.images[0].size

    def _centres(self, like: Tensor) -> Tensor:
        """(side,): the coordinate of each column. Rows have the same, from the last to the first."""
        return (torch.arange(self.side).to(like) + 0.5) * (2 * _REACH / self.side) - _REACH

    def _picture(self, position: Tensor) -> Tensor:
        """(N, 2) -> (N, S) bytes. The robot's edge is soft, so a move of less than a pixel shows."""
        gaps = self._centres(position) - position.clamp(-_SHOWN, _SHOWN)[..., None]
        across, up = (-0.5 * (gaps / _RADIUS).square()).exp().unbind(dim=1)
        floor, robot = position.new_tensor([_FLOOR, _ROBOT])
        rows = (across[..., None] * (robot - floor)).flatten(1)
        return floor.repeat(self.side).addcmul(up.flip(1)[..., None], rows[:, None]).round_().byte().flatten(1)

    def _position(self, picture: Tensor, like: Tensor) -> Tensor:
        """(..., S) -> (..., 2): the robot's centre of mass."""
        red = picture.unflatten(-1, (self.side, self.side, 3))[..., 0].to(like) - _FLOOR[0]
        sums = torch.stack([red.sum(dim=-2), red.sum(dim=-1).flip(-1)], dim=-2)
        return sums @ self._centres(like) / sums.sum(dim=-1)

    def _nearest_centre(self, position: Tensor) -> Tensor:
        centres = self._centres(position)
        return centres[(position[..., None] - centres).abs().argmin(dim=-1)]

    def _starts(self, tasks: Tensor, stream: Stream) -> Tensor:
        return self._nearest_centre(super()._starts(tasks, stream))

    def reset(self, tasks: Tensor, stream: Stream) -> Tensor:
        return self._picture(super().reset(tasks, stream))

    def step(self, action: Tensor) -> TensorDict:
        outcome = super().step(action)
        return outcome.set("next_observation", self._picture(outcome["next_observation"]))

    def oracle_return(self, tasks: Tensor, starts: Tensor) -> Tensor:
        return super().oracle_return(tasks, self._nearest_centre(self._position(starts, tasks)))

    def oracle_action(self, tasks: Tensor, observation: Tensor) -> Tensor:
        return super().oracle_action(tasks, self.state["position"])

    # A picture does not tell the position exactly, so logs can be neither replayed nor paid anew.

    def place(self, tasks: Tensor, observation: Tensor) -> None:  # type: ignore[override]
        return None

    def reward_of(self, tasks: Tensor, logged: TensorDict) -> None:
        return None

    def mismatch(self, tasks: Tensor, logged: TensorDict) -> Tensor:
        """Beyond what the picture leaves open, and only where the robot is drawn in its true place."""
        position = self._position(logged["next_observation"], tasks)
        gap = super().mismatch(tasks, logged.copy().set("next_observation", position))
        return (gap - _REACH / self.side).relu().where(position.abs().amax(dim=-1) < _SHOWN - _RADIUS, 0)

    def draw(self, axes: Axes, tasks: Tensor, episodes: TensorDict, colours: np.ndarray) -> None:
        paths = {key: self._position(episodes[key], tasks) for key in ("observation", "next_observation")}
        super().draw(axes, tasks, episodes.copy().update(paths), colours)
