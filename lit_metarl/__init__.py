"""Meta-reinforcement learning on PyTorch Lightning."""

from lit_metarl.runtime.errors import InputError, TrainingDiverged

__version__ = "0.2.0"
__all__ = ["InputError", "TrainingDiverged"]
