"""Runs a method's updates as recorded graphs: forward passes, gradients and optimiser steps in one.

A graph calls no Python of the method's. It can be compiled, and on a GPU it is launched as one CUDA graph.
A method gets one for each of its stages, and each shape of batch.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from lit_metarl.acceleration.matmul import fixed_shapes
from lit_metarl.acceleration.tape import HostRoundTrip, NoRoundTrips, Tape, UpdateNumber
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Experience
from lit_metarl.learners.base import Metrics

_MOST_GRAPHS = 16
#: The metrics, and each parameter's gradient if it got one.
Outputs = tuple[Metrics, list[Tensor | None]]


class RecordedUpdates:
    """`backend` is one of `torch.compile`'s, or None to run the recorded operations as they are."""

    def __init__(self, method: Any, backend: str | None) -> None:
        self._method, self._backend = method, backend
        self._recorded: deque[tuple[Any, _Graph]] = deque(maxlen=_MOST_GRAPHS)

    def update(self, batch: Any) -> Metrics:
        method = self._method
        tensors, layout = pytree.tree_flatten(vars(batch) if isinstance(batch, Experience) else batch)
        outline = [None if tensor is None else tensor.shape for tensor in tensors]
        known = (graph for own, graph in self._recorded if own == outline and graph.tape.holds_for(method.updates))
        if (graph := next(known, None)) is None:
            copies = [None if tensor is None else tensor.clone() for tensor in tensors]
            held = pytree.tree_unflatten(copies, layout)
            graph = _Graph(method, Experience(**held) if isinstance(batch, Experience) else held, copies, self._backend)
            self._recorded.appendleft((outline, graph))
        return graph.replay(tensors)


class _Graph:
    def __init__(self, method: Any, batch: Any, tensors: list[Tensor | None], backend: str | None) -> None:
        self._method, self._batch, self._tensors = method, batch, tensors
        self._parameters = list(method.parameters())
        self.tape = Tape(method.updates, self._parameters[0])
        with _undone(method), fixed_shapes():
            # A rehearsal finds out what the update draws, and lets the optimisers create their state.
            try:
                with NoRoundTrips():
                    self._update()
            except (HostRoundTrip, TypeError) as error:
                raise InputError(
                    f"{type(method).__name__}'s update cannot be recorded, as {error}. Turn graphs.capture off."
                ) from error
            self.tape.rewind()
            fused = torch.ops.aten._fused_adam_
            spelt_out = {} if backend is None else dict.fromkeys([fused.default, fused.tensor_lr], _adam)
            with enable_python_dispatcher():  # It spells out recurrent layers. cuDNN's cannot be recorded.
                graph = _stripped(make_fx(lambda: self._update(), spelt_out)())
            self._run: Callable[[], Outputs] = graph if backend is None else _compiled(graph, backend)
            if method.device.type == "cuda":
                self._run = _as_cuda_graph(self._run, method.device)

    def _update(self) -> Outputs:
        method, tape = self._method, self.tape
        method.prepare(tape.update)
        for name, own in method.trainables().items():
            if own.decay_updates is not None or own.warm_up_updates:
                rate = tape.scalar(own.rate_at)
                method.set_rate(name, rate.float() if rate.is_cuda else rate)  # CUDA's Adam takes no other type.
        metrics = method.update_as(UpdateNumber(tape), self._batch)
        return metrics, [parameter.grad for parameter in self._parameters]

    def replay(self, tensors: list[Tensor | None]) -> Metrics:
        for held, tensor in zip(self._tensors, tensors, strict=True):
            if held is not None and tensor is not None:
                held.copy_(tensor)
        self.tape.fill(self._method.updates)
        metrics, gradients = self._run()
        self._method.count_update()
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        return metrics


@contextmanager
def _undone(method: Any) -> Iterator[None]:
    """Put back, in place, all that an update changes. New optimiser state becomes 0, which is how it starts."""

    def state() -> list[Tensor]:
        learned = (part for own in method.trainer.optimizers for each in own.state.values() for part in each.values())
        return [*method.parameters(), *method.buffers(), method.loss_check, *filter(torch.is_tensor, learned)]

    update, saved = method.updates, {id(tensor): tensor.detach().clone() for tensor in state()}
    try:
        with torch.random.fork_rng([method.device] * (method.device.type == "cuda")):
            yield
    finally:
        method.prepare(update)
        for tensor in state():
            tensor.detach().copy_(saved[id(tensor)]) if id(tensor) in saved else tensor.zero_()


def _adam(*tensors: list[Tensor], lr: Tensor | float, beta1: float, beta2: float, eps: float, **variants: Any) -> Any:
    """Torch's fused step in plain operations. The compiler has no rule for it with a tensor as its rate."""
    if any(variants.values()):
        return NotImplemented
    weights, gradients, means, squares, _, steps = tensors
    for weight, gradient, mean, square, step in zip(weights, gradients, means, squares, steps, strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        spread = (square / (1 - beta2 ** step.double()).to(square)).sqrt() + eps
        weight.sub_(lr / (1 - beta1**step) * mean / spread)
    return None


def _stripped(graph: fx.GraphModule) -> fx.GraphModule:
    """Without what only autograd and the profiler needed. Its parameters become plain views of the method's."""
    for node in reversed(graph.graph.nodes):
        if node.target is torch.ops.aten.detach.default:
            node.replace_all_uses_with(node.args[0])
        if node.target is torch.ops.aten.detach.default or getattr(node.target, "namespace", None) == "profiler":
            graph.graph.erase_node(node)
    for name, parameter in list(graph.named_parameters(remove_duplicate=False)):
        delattr(graph, name)
        setattr(graph, name, parameter.detach())
    graph.recompile()
    return graph


def _compiled(recording: fx.GraphModule, backend: str) -> Callable[[], Outputs]:
    """Straight through the back end, which wants every tensor as an argument and one flat result.

    `torch.compile` would trace the recording again, and fail if the garbage collector closed a generator within it.
    """
    graph, held = fx.Graph(), recording.graph.find_nodes(op="get_attr")
    arguments = {name: graph.placeholder(name) for name in dict.fromkeys(node.target for node in held)}
    copied = graph.graph_copy(recording.graph, {node: arguments[node.target] for node in held})
    outputs, layout = pytree.tree_flatten(copied)
    graph.output(tuple(outputs))
    tensors = [getattr(recording, name).detach() for name in arguments]
    run = torch._dynamo.lookup_backend(backend)(fx.GraphModule({}, graph), tensors)
    return lambda: pytree.tree_unflatten(run(*tensors), layout)


def _as_cuda_graph(run: Callable[[], Outputs], device: torch.device) -> Callable[[], Outputs]:
    # Libraries set themselves up, and the compiler runs, at the first call. Neither can be captured.
    side, graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(side):
        run()
    torch.cuda.current_stream(device).wait_stream(side)
    # The thread that prefetches batches may use the device meanwhile.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = run()

    def launch() -> Outputs:
        graph.replay()
        return outputs

    return launch
