"""Meta-reinforcement learning on PyTorch Lightning."""

from contextlib import suppress
from typing import TYPE_CHECKING

from lit_metarl.core.errors import InputError, TrainingDiverged
from lit_metarl.core.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl import needs
    from lit_metarl.core.agent import Agent, Memoryless, Spec
    from lit_metarl.core.random import Stream
    from lit_metarl.evaluation.evaluate import Scores, evaluate
    from lit_metarl.workflows.deployment import load_agent

__version__ = "0.4.0"
__all__ = [
    "Agent",
    "InputError",
    "Memoryless",
    "Scores",
    "Spec",
    "Stream",
    "TrainingDiverged",
    "evaluate",
    "load_agent",
    "needs",
]
__getattr__ = lazy_exports(
    __name__,
    **dict.fromkeys(["Agent", "Memoryless", "Spec"], "core.agent"),
    **dict.fromkeys(["Scores", "evaluate"], "evaluation.evaluate"),
    needs="needs",
    Stream="core.random",
    load_agent="workflows.deployment",
)

with suppress(ModuleNotFoundError):
    from lit_metarl.acceleration.threads import let_threads_yield

    let_threads_yield()
