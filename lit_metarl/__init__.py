"""Meta-reinforcement learning on PyTorch Lightning."""

from typing import TYPE_CHECKING

from lit_metarl.acceleration.threads import let_threads_yield
from lit_metarl.runtime.errors import InputError, TrainingDiverged
from lit_metarl.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.workflows.deployment import load_agent

__version__ = "0.4.0"
__all__ = ["InputError", "TrainingDiverged", "load_agent"]
__getattr__ = lazy_exports(__name__, load_agent="workflows.deployment")

let_threads_yield()
