"""The checkpoint file: a Lightning checkpoint with our record of the run under one key."""

import io
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from lit_metarl.runtime.errors import InputError

# Format 2 adds fields to the spec, and an on-policy DataModule's state. Format 3 adds `family` and `action_bounds`.
FORMAT_VERSION = 3
RECORD = "lit_metarl"
#: The key of a replay buffer within a DataModule's state.
BUFFER = "buffer"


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
            intact = not weights or archive.testzip() is None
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
    version = checkpoint[RECORD]["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: checkpoint format {version} is newer than this release reads ({FORMAT_VERSION}). "
            "Upgrade lit_metarl."
        )
    if version < 3:  # A family that only the dataset's manifest named stays unknown.
        checkpoint[RECORD]["family"] = checkpoint[RECORD]["config"]["data"]["init_args"].get("family")
    return checkpoint


def without_buffers(path: Path) -> bytes:
    """The content of a checkpoint that we have just written, less any replay buffer."""
    checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    buffers = [state.pop(BUFFER) for state in checkpoint.values() if isinstance(state, dict) and BUFFER in state]
    if not buffers:
        return path.read_bytes()
    torch.save(checkpoint, content := io.BytesIO())
    return content.getvalue()


def library_versions() -> dict[str, str]:
    names = ("lit-metarl", "torch", "pytorch-lightning", "tensordict", "numpy")
    return {name: metadata.version(name) for name in names}
