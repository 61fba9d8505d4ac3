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
        self._running = np.zeros((environments, 2 + len(info_names)))
        self._finished = torch.from_numpy(self._running[:0])
        self._keys = ["terminated", "truncated", "step", "reward", *["info"] * bool(info_names)]

    def add(self, rollout: TensorDict) -> None:
        """Take in this rank's (N, R) steps. Every rank must call it."""
        # For so few numbers, NumPy's calls are quicker.
        columns = np.dstack([rollout[key].numpy(force=True) for key in self._keys]).astype(np.float64)
        columns = gather(torch.from_numpy(columns).to(rollout["step"].device)).numpy(force=True)
        endings = columns[..., 0] + columns[..., 1] > 0
        for step, ended in zip(columns.swapaxes(0, 1), endings.T, strict=True):
            before, paid = step[:, 2:3], step[:, 3:]
            self._running = np.concatenate([before + 1, np.where(before, self._running[:, 1:], 0) + paid], axis=1)
            if np.count_nonzero(ended):
                self._finished = torch.cat([self._finished, torch.from_numpy(self._running[ended])])[-self._kept :]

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
        return {"running": torch.from_numpy(self._running), "finished": self._finished.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._running, self._finished = state["running"].numpy(force=True), state["finished"]


def extremes(name: str, values: Tensor) -> dict[str, Tensor]:
    """How single episodes differ."""
    return {f"{name}_spread": values.std(correction=0), f"{name}_min": values.min(), f"{name}_max": values.max()}
