"""What every run gets without asking."""

from contextlib import AbstractContextManager

from torch import nn

from lit_metarl.acceleration.memory import keep_freed_memory
from lit_metarl.acceleration.networks import fused_networks
from lit_metarl.acceleration.threads import throttle_spinning


def accelerated(method: nn.Module, stage: str) -> AbstractContextManager[None]:
    throttle_spinning()
    if stage == "fit":
        keep_freed_memory()
    return fused_networks(method)
