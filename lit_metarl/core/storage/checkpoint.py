"""The checkpoint file: a Lightning checkpoint with our record of the run under one key."""

import functools
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from lit_metarl.core.errors import InputError
from lit_metarl.core.limits import check_extent, check_sizes
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.upgrades import upgrade_checkpoint

# Format 2 adds fields to the spec, and an on-policy DataModule's state. Format 3 adds `family` and `action_bounds`.
# Format 4 adds `policy_updates`, `seen`, `changes`, `spaces`, `action_options` and `signature`.
FORMAT_VERSION = 4
RECORD = "lit_metarl"
#: The key of a replay buffer within a DataModule's state.
BUFFER = "buffer"
_MOST_PACKED = 20


def read_checkpoint(path: Path, *, weights: bool = True) -> dict[str, Any]:
    """Load a checkpoint onto the CPU, without running code from it.

    Args:
        weights: Whether its large tensors will be used. If not, they are neither checked nor read.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint. Give a file from a run's checkpoints folder.")
    try:
        # torch.load skips the checksums, so a flipped bit would become a silently wrong weight.
        with zipfile.ZipFile(path) as archive:
            # torch.save compresses nothing, so a file that unpacks to much more than its size is not from there.
            modest = sum(entry.file_size for entry in archive.infolist()) <= _MOST_PACKED * path.stat().st_size
            intact = modest and (not weights or archive.testzip() is None)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=not weights) if intact else None
    except PermissionError:
        raise
    except Exception:  # Damage surfaces as almost any error type.
        checkpoint = None
    if checkpoint is None:
        raise InputError(
            f"{path}: the checkpoint is damaged, or holds more than tensors and plain data. "
            "Copy it again, or use another from the run's checkpoints folder."
        )
    if not isinstance(checkpoint, dict) or RECORD not in checkpoint:
        raise InputError(f"{path}: not a lit_metarl checkpoint. Give one that `fit` wrote.")
    try:
        _check_record(path, checkpoint[RECORD])
        upgrade_checkpoint(checkpoint[RECORD], checkpoint)
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path}: its record of the run is damaged. Give a checkpoint that `fit` wrote.") from None
    return checkpoint


def _check_record(path: Path, record: dict[str, Any]) -> None:
    def parts(value: Any) -> Any:
        if isinstance(value, dict):
            return [*value, *value.values()]
        return value if isinstance(value, str | list | tuple) else ()

    check_extent(path, record, parts)
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: checkpoint format {record['format_version']} is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade lit_metarl."
        )
    check_sizes(record["spec"])


def chosen_checkpoint(path: str | Path) -> Path:
    """That file, or the one with a run's agent: `best.ckpt`, and where that does not deserve it `last.ckpt`."""
    path = Path(path).expanduser()
    if not (path / runs.LAST).is_file():
        return path / runs.BEST if (path / runs.BEST).is_file() else path
    best = read_checkpoint(path / runs.BEST, weights=False) if (path / runs.BEST).is_file() else None
    if best and best[RECORD]["format_version"] >= 4:
        return path / runs.BEST
    last = read_checkpoint(path / runs.LAST, weights=False)
    if best and _deserves(best, last):
        return path / runs.BEST
    if not last[RECORD]["policy_updates"]:
        raise InputError(
            f"{path}: its policy has had no update yet. Resume the run, or name {runs.LAST} to load it all the same."
        )
    return path / runs.LAST


def _deserves(best: dict[str, Any], last: dict[str, Any]) -> bool:
    """Before format 4, `best.ckpt` could be untrained, chosen by the action error, or left behind by training."""
    config = last[RECORD]["config"]
    by_error = "loss/" in best.get("best_by", "") and config.get("checkpoints", {}).get("monitor") is None
    left_behind = best["global_step"] < last["global_step"] and config.get("evaluation", {}).get("interval") is None
    return best[RECORD]["policy_updates"] > 0 and not (by_error or left_behind)


def _has_buffer(state: Any) -> bool:
    return isinstance(state, dict) and BUFFER in state


def without_buffers(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The same checkpoint, less any DataModule's replay buffer."""
    return {
        key: {name: part for name, part in state.items() if name != BUFFER} if _has_buffer(state) else state
        for key, state in checkpoint.items()
    }


@functools.cache
def library_versions() -> dict[str, str]:
    names = ("lit-metarl", "torch", "pytorch-lightning", "tensordict", "numpy", "gymnasium", "mujoco")
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    return {name: found.version for name, found in installed.items() if found is not None}
