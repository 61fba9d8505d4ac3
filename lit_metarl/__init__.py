"""Meta-reinforcement learning on PyTorch Lightning."""

from typing import TYPE_CHECKING

from lit_metarl.runtime.errors import InputError, TrainingDiverged
from lit_metarl.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.workflows.deployment import load_agent

__version__ = "0.3.0"
__all__ = ["InputError", "TrainingDiverged", "load_agent"]
__getattr__ = lazy_exports(__name__, load_agent="workflows.deployment")
