"""MuJoCo, imported at its first use. Without the graphics library that it is told to use, even that fails."""

import importlib
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from lit_metarl.core.errors import InputError


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        try:
            module = importlib.import_module("mujoco")
        except Exception as error:  # Each graphics back end fails in a way of its own.
            raise InputError(
                f"This family needs MuJoCo, and `import mujoco` fails ({type(error).__name__}: {error}). "
                "Install it again, or unset MUJOCO_GL."
            ) from None
        return vars(self).setdefault(name, getattr(module, name))


def has_batches() -> bool:
    """The release that Meta-World pins steps only one simulation at a time."""
    return Version(mujoco.mj_versionString()) >= Version("4.2")


if TYPE_CHECKING:
    import mujoco
else:
    mujoco = _OnFirstUse()

__all__ = ["has_batches", "mujoco"]
