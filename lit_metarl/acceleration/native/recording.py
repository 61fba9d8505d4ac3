"""Watches one call of a function, and makes a program of it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lit_metarl.acceleration.native.executable import Executable
from lit_metarl.acceleration.native.loops import TYPES
from lit_metarl.acceleration.native.program import Program
from lit_metarl.acceleration.native.recurrent import recurrent_layer
from lit_metarl.acceleration.native.rules import RULES, Declined
from lit_metarl.acceleration.rehearsal import COLLECTIVES, pretend

Result = TypeVar("Result")
_BLANK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


def compiled(function: Callable[[], Result], group: Any = torch.distributed) -> Callable[[], Result]:
    """Each call does what `function` did, to the same tensors, and writes over the results of the last.

    Recording calls it once, with wrong values. The caller must undo what that changes.
    `group` has the collectives that a replay calls in place of torch's.
    """
    program = Program()
    with _Layers(program, group), _Operations(program):
        result = function()
    for tensor in _tensors(result):
        program.keep(tensor)
    executable = Executable(program)

    def run() -> Result:
        executable()
        return result

    return run


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Layers(TorchFunctionMode):
    """What must be caught before torch takes it apart."""

    def __init__(self, program: Program, group: Any) -> None:
        super().__init__()
        self._program, self._group = program, group

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if function in COLLECTIVES:
            pretend(function, *args)
            collective = getattr(self._group, function.__name__)
            return self._program.leave_to_torch(collective, (args, {}), _tensors(args[0]), [])
        if function in (torch.lstm, torch.gru) and (result := recurrent_layer(self._program, *args)):
            return result
        return function(*args, **kwargs or {})


class _Operations(TorchDispatchMode):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program

    def __torch_dispatch__(self, operation: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if operation is torch.ops.aten.lift_fresh.default:  # Each replay must get a `torch.tensor(...)` of its own.
            operation = torch.ops.aten.lift_fresh_copy.default
        result = operation(*args, **(kwargs := kwargs or {}))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            with torch.no_grad():
                self._note(operation, args, kwargs, result)
        return result

    def _note(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        program, schema, name = self._program, operation._schema.arguments, operation.overloadpacket.__name__
        given = {own.name: own.default_value for own in schema}
        given |= dict(zip(given, args, strict=False)) | kwargs
        inputs, outputs = _tensors([*args, *kwargs.values()]), tree_leaves(result)
        changed = _tensors([given[own.name] for own in schema if own.alias_info and own.alias_info.is_write])
        old = {tensor.untyped_storage().data_ptr() for tensor in inputs}
        new = [
            program.made(own) if isinstance(own, Tensor) and own.untyped_storage().data_ptr() not in old else None
            for own in outputs
        ]
        written = [*changed, *(own for own in new if own is not None)]
        if name in _BLANK or not any(tensor.numel() for tensor in written):
            return
        rule = RULES.get(name.removesuffix("_"))
        plain = all(tensor.dtype in TYPES and tensor.is_cpu for tensor in (*inputs, *written))
        if rule and plain and not any(own.is_out for own in schema):
            with suppress(Declined):
                return rule(program, result, **{"x" if key == "self" else key: own for key, own in given.items()})
        return program.leave_to_torch(operation, (args, kwargs), changed, new)
