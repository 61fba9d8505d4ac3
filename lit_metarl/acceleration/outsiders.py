"""Other people's code. A replay would skip its Python, so by default only the library's own is replayed."""

from operator import is_not
from types import FunctionType, MethodType
from typing import Any

import torch
from pytorch_lightning import Callback
from torch import nn

from lit_metarl.core.distributed import largest
from lit_metarl.core.settings import Configurable

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
#: These change as a run goes on, and recordings know of them.
_COUNTERS = {"updates", "policy_updates", "uncounted", "lr", "state"}


def _written_here(thing: Any) -> bool:
    home = thing.__module__ if isinstance(thing, FunctionType | MethodType) else type(thing).__module__
    return str(home).partition(".")[0] in ("lit_metarl", "torch")


def is_ours(thing: Any) -> bool:
    """Whether it and all its parts are the library's or torch's, and nothing has been hooked into them."""
    for own in thing.modules() if isinstance(thing, nn.Module) else [thing]:
        held = getattr(own, "__dict__", {})
        parts = [part for part in held.values() if isinstance(part, FunctionType | MethodType | Configurable)]
        tensors = own.parameters(recurse=False) if isinstance(own, nn.Module) else ()
        hooked = any(held.get(name) for name in _HOOKS) or any(tensor._backward_hooks for tensor in tensors)
        if hooked or not all(map(_written_here, (own, *parts))):
            return False
    return True


def listeners(trainer: Any, *hooks: str) -> list[Callback]:
    """The callbacks that answer one of these hooks with code of their own."""
    return [
        callback
        for callback in trainer.callbacks
        for answer in (getattr(callback, hook) for hook in hooks)
        if not (_written_here(answer) or getattr(answer, "__func__", None) is getattr(Callback, answer.__name__, 0))
    ]


class Outsiders:
    """Notices when a callback changes what a recording would hold fixed, as one that anneals a loss's weight does."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, method = trainer, trainer.lightning_module
        self._watched = not all(map(_written_here, trainer.callbacks))
        owners = [*map(vars, (*method.modules(), *trainer.datamodule.simulators()))]
        owners += [own for module in method.modules() for own in (module._parameters, module._buffers, module._modules)]
        owners += [optimiser.param_groups[0] for optimiser in trainer.optimizers]
        self._held = [(own, name) for own in owners for name in own if name[0] != "_" and name not in _COUNTERS]
        self._hooks = [vars(module)[name] for module in method.modules() for name in _HOOKS]
        self._tensors = [*method.parameters(), *method.buffers()]
        self._values, self._storages = [own[name] for own, name in self._held], self._storages_now()

    def allow_replays(self) -> bool:
        inspected = listeners(self._trainer, "on_before_optimizer_step") or torch.is_anomaly_enabled()
        return is_ours(self._trainer.lightning_module) and not inspected

    def have_interfered(self) -> bool:
        """On any rank."""
        if not self._watched:
            return False
        values = [own.get(name) for own, name in self._held]
        changed = any(map(is_not, values, self._values)) or any(self._hooks) or self._storages_now() != self._storages
        return bool(largest([changed], self._trainer.lightning_module.device)[0])

    def _storages_now(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.requires_grad) for tensor in self._tensors]
