"""How much work an update is. That follows from the settings alone, since it decides things that change rounding."""

from typing import Any

from torch import nn

# Roughly, on one core and uncompiled.
_SECONDS_PER_UPDATE, _SECONDS_PER_STEP, _SECONDS_PER_WEIGHT_AND_ROW = 5e-3, 1e-3, 1e-10


def batch_work(method: nn.Module, data: Any) -> int:
    """Weights times the transitions in a batch that is drawn by tasks."""
    tasks, *rows = (getattr(data, name, 0) for name in ("tasks_per_batch", "rows_per_task", "context_size"))
    return sum(parameter.numel() for parameter in method.parameters()) * tasks * sum(rows)


def seconds_per_update(method: nn.Module, data: Any) -> float:
    steps = getattr(data, "rollout_steps", 0) / getattr(data, "updates_per_rollout", 1)
    fresh = sum(parameter.numel() for parameter in method.parameters()) * getattr(data, "environments", 0) * steps
    work = batch_work(method, data) + fresh
    return _SECONDS_PER_UPDATE + _SECONDS_PER_STEP * steps + _SECONDS_PER_WEIGHT_AND_ROW * work
