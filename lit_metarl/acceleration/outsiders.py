"""Other people's code. A replay would skip its Python, so by default only the library's own is replayed."""

from operator import is_not
from types import FunctionType, MethodType
from typing import Any

import torch
from pytorch_lightning import Callback
from torch import Tensor, nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from lit_metarl.core.distributed import gather_objects, largest
from lit_metarl.core.settings import Configurable

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_STEP_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]
_GLOBAL_HOOKS += [_global_optimizer_pre_hooks, _global_optimizer_post_hooks]
#: These change as a run goes on, and recordings know of them.
_COUNTERS = {"updates", "policy_updates", "uncounted", "lr", "state"}


def _written_here(thing: Any) -> bool:
    home = thing.__module__ if isinstance(thing, FunctionType | MethodType) else type(thing).__module__
    return str(home).partition(".")[0] in ("lit_metarl", "torch", "torchrl")


def _parts(owner: Any, kind: Any) -> list[Any]:
    """Under DDP, Lightning leaves a method's own `forward` among its attributes. That is no part."""
    held = {name: part for name, part in getattr(owner, "__dict__", {}).items() if isinstance(part, kind)}
    return [part for name, part in held.items() if getattr(part, "__func__", part) is not getattr(type(owner), name, 0)]


def is_ours(thing: Any) -> bool:
    """Whether it and all its parts are the library's or torch's, and nothing has been hooked into them."""
    for own in thing.modules() if isinstance(thing, nn.Module) else [thing]:
        tensors = own.parameters(recurse=False) if isinstance(own, nn.Module) else ()
        hooked = any(getattr(own, name, None) for name in _HOOKS) or any(tensor._backward_hooks for tensor in tensors)
        if hooked or not all(map(_written_here, (own, *_parts(own, FunctionType | MethodType | Configurable)))):
            return False
    return True


def is_listened_to(trainer: Any, *hooks: str) -> bool:
    """Whether a callback answers one of these hooks with code of its own."""
    answers = [(getattr(callback, hook), getattr(Callback, hook)) for callback in trainer.callbacks for hook in hooks]
    return not all(_written_here(answer) or getattr(answer, "__func__", None) is idle for answer, idle in answers)


class Outsiders:
    """Notices when a callback changes what a recording would hold fixed, as one that anneals a loss's weight does.

    Its answers hold for all ranks, which must take the same path although a callback may be on only one.
    """

    def __init__(self, trainer: Any) -> None:
        self._trainer, method, optimisers = trainer, trainer.lightning_module, trainer.optimizers
        self._watched = any(gather_objects(not all(map(_written_here, trainer.callbacks))))
        modules = list(method.modules())
        parts = [part for module in modules for part in _parts(module, Configurable)]
        owners = [*map(vars, (*modules, *parts, *trainer.datamodule.simulators()))]
        owners += [own for module in modules for own in (module._parameters, module._buffers, module._modules)]
        owners += [optimiser.param_groups[0] for optimiser in optimisers]
        self._held = [(own, name) for own in owners for name in own if name[0] != "_" and name not in _COUNTERS]
        self._held += [(vars(module), "forward") for module in modules[1:]]
        self._hooks = [vars(module)[name] for module in modules for name in _HOOKS]
        self._hooks += [*_GLOBAL_HOOKS, *(getattr(own, name) for own in optimisers for name in _STEP_HOOKS)]
        self._tensors = [*method.parameters(), *method.buffers()]
        self._values, self._storages = self._values_now(), self._storages_now()
        self._moments: dict[int, Tensor] = {}

    def objection(self) -> str | None:
        """Why nothing should be replayed, if so."""
        own = None
        if is_listened_to(self._trainer, "on_before_optimizer_step") or torch.is_anomaly_enabled():
            own = "its gradients are inspected"
        elif self._are_hooked_in() or not is_ours(self._trainer.lightning_module):
            own = "it has a hook, or a part that is not the library's"
        return next(filter(None, gather_objects(own)), None)

    def note_recording(self) -> None:
        """Optimisers make their state at their first step, so it is watched only once a recording holds it."""
        self._moments |= self._moments_now()

    def have_interfered(self) -> bool:
        if not self._watched:
            return False
        values = self._values_now()
        changed = len(values) != len(self._values) or any(map(is_not, values, self._values))
        moved = self._storages_now() != self._storages or not self._moments.keys() <= self._moments_now().keys()
        return bool(largest([changed or moved or self._are_hooked_in()], self._trainer.lightning_module.device)[0])

    def _are_hooked_in(self) -> bool:
        return any(self._hooks) or any(tensor._backward_hooks for tensor in self._tensors)

    def _values_now(self) -> list[Any]:
        values = [own.get(name) for own, name in self._held]
        values += [optimiser.param_groups for optimiser in self._trainer.optimizers]
        return values + [entry for value in values if type(value) is list for entry in value]

    def _storages_now(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.requires_grad) for tensor in self._tensors]

    def _moments_now(self) -> dict[int, Tensor]:
        states = (own for each in self._trainer.optimizers for own in each.state.values())
        return {id(part): part for state in states for part in state.values()}
