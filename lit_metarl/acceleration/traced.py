"""Replays a function as a graph of torch's own operations: through Inductor if asked, and on a GPU as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

#: Takes no argument, and gives a tree of tensors.
Call = Callable[[], Any]


def traced(function: Call, device: torch.device, backend: str | None) -> Call:
    """`backend` is one of `torch.compile`'s, or None to run the operations as they are."""
    fused = torch.ops.aten._fused_adam_
    spelt_out = {} if backend is None else dict.fromkeys([fused.default, fused.tensor_lr], _adam)
    with enable_python_dispatcher():  # It spells out recurrent layers. cuDNN's cannot be recorded.
        graph = _stripped(make_fx(lambda: function(), spelt_out)())
    run = graph if backend is None else _compiled(graph, backend)
    return _as_cuda_graph(run, device) if device.type == "cuda" else run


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


def _compiled(recording: fx.GraphModule, backend: str) -> Call:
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


def _as_cuda_graph(run: Call, device: torch.device) -> Call:
    # Libraries set themselves up, and the compiler runs, at the first call. Neither can be captured.
    side, graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(side):
        run()
    torch.cuda.current_stream(device).wait_stream(side)
    # The thread that prefetches batches may use the device meanwhile.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = run()

    def launch() -> Any:
        graph.replay()
        return outputs

    return launch
