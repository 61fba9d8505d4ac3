"""Keeps score of the episodes that are collected for training. Shapes: N environments, R steps, V values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.distributed import gather

_LEAST_KEPT = 10


class EpisodeLog:
    """The length, return and summed `info` of the latest finished episodes: ten, or one per environment."""

    def __init__(self, environments: int, info_names: Sequence[str]) -> None:
        self._info_names, self._kept = info_names, max(environments, _LEAST_KEPT)
        self._running = torch.zeros(environments, 2 + len(info_names), dtype=torch.float64)
        self._finished = self._running[:0]

    def add(self, rollout: TensorDict) -> None:
        """Take in this rank's (N, R) steps. Every rank must call it."""
        reward, ended = rollout["reward"], rollout["terminated"] | rollout["truncated"]
        columns = torch.stack([rollout["step"] > 0, ended, torch.ones_like(reward), reward], dim=-1)
        columns = torch.cat([columns, rollout["info"]], dim=-1) if self._info_names else columns
        running = self._running.numpy()  # For so few numbers, NumPy's calls are quicker.
        for step in gather(columns).cpu().numpy().swapaxes(0, 1):
            running = np.where(step[:, :1], running, 0) + step[:, 2:]
            if step[:, 1].any():
                self._finished = torch.cat([self._finished, torch.from_numpy(running[step[:, 1] > 0])])[-self._kept :]
        self._running = torch.from_numpy(running)

    def metrics(self) -> dict[str, float]:
        if not len(self._finished):
            return {}
        lengths, returns, *infos = self._finished.unbind(dim=1)
        metrics = {
            f"info_{name}": total.sum() / lengths.sum() for name, total in zip(self._info_names, infos, strict=True)
        }
        for name, values in (("return", returns), ("length", lengths)):
            metrics |= {name: values.mean(), **extremes(name, values)}
        return {f"rollout/{name}": float(value) for name, value in metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"running": self._running, "finished": self._finished.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._running, self._finished = state["running"], state["finished"]


def extremes(name: str, values: Tensor) -> dict[str, Tensor]:
    """How single episodes differ."""
    return {f"{name}_spread": values.std(correction=0), f"{name}_min": values.min(), f"{name}_max": values.max()}
