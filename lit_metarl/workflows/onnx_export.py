"""A method as ONNX graphs, one for each part of the `Agent` interface that it uses.

A belief's entries are inputs and outputs, so the graphs hold no state. Every tensor has a first axis of 1.
"""

import contextlib
import copy
import importlib.util
import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.choices import chosen
from lit_metarl.core.errors import InputError
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import Outline, observation_shape, only_bytes
from lit_metarl.core.storage.swapping import finish_replacing, replacing_entries
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.scaling import ActionBounds
from lit_metarl.methods.base import Method
from lit_metarl.methods.context import ContextMethod
from lit_metarl.methods.gradient.base import GradientMethod

Tensors = dict[str, Tensor]
_FILES = ("act.onnx", "observe.onnx", "infer.onnx", "prior.json")


class _Graph(NamedTuple):
    function: Callable[[Tensors], Tensors]
    example: Tensors
    #: Whether the second axis of its inputs may have any length.
    any_rows: bool = False


class _GivenNoise(Stream):
    def __init__(self, noise: Tensor | None) -> None:
        self._noise = noise

    def normal(self, like: Tensor) -> Tensor:
        return torch.zeros_like(like) if self._noise is None else self._noise

    def uniform(self, like: Tensor) -> Tensor:
        return ((1 + (self.normal(like) / 2**0.5).erf()) / 2).clamp(1e-7, 1 - 1e-7)


class _Interface:
    """The method's functions, on named tensors and with actions in the user's units."""

    def __init__(self, method: Method, coding: ActionBounds | ActionOptions, action_space: Outline) -> None:
        assert method.spec is not None
        if isinstance(method, GradientMethod):
            raise InputError(
                f"{type(method).__name__} adapts by gradient steps, which ONNX cannot run. Use load_agent."
            )
        self._method, self._spec = method, method.spec
        if isinstance(coding, ActionBounds):
            self._middle, self._reach = torch.tensor(coding.middle), torch.tensor(coding.reach)
            self._action_type = torch.float32
        else:
            self._action_type = torch.long if coding.whole else torch.float32
            self._columns, self._offsets = torch.tensor(coding.columns), torch.tensor(coding.offsets)
            self._values = torch.tensor(coding.values).to(self._action_type)
        self._action_shape = action_space.get("shape", [self._spec.action_size])
        self._empty = method.prior(1)
        kept = ("latent", "mean", "variance") if isinstance(method, ContextMethod) else self._empty.keys()
        self.prior: Tensors = {str(name): self._empty[name] for name in kept if self._empty[name].numel()}

    def graphs(self) -> dict[str, _Graph]:
        method = self._method
        seen = {"observation": self._observations(1)}
        if isinstance(method, ContextMethod):
            inferring = _Graph(self._infer, self._steps(1, 3), any_rows=True)
            rows = {"rows": torch.zeros(1, dtype=torch.long)} if method.probing_steps else {}
            return {"act": _Graph(self._act, seen | {"latent": self.prior["latent"]} | rows), "infer": inferring}
        if method.begin_episode(self._empty, torch.ones(1, dtype=torch.bool), Stream(0)) is not self._empty:
            raise InputError(f"{type(method).__name__} changes its belief between episodes, which cannot be exported.")
        noise = {"noise": torch.zeros(1, size)} if (size := getattr(method, "noise_size", 0)) else {}
        graphs = {"act": _Graph(self._act, seen | self.prior | noise)}
        if method.observe(self._empty, self._transitions(self._steps(1))) is not self._empty:
            graphs["observe"] = _Graph(self._observe, self._steps(1) | self.prior)
        return graphs

    def _observations(self, *rows: int) -> Tensor:
        images, size = self._spec.images, self._spec.observation_size
        dtype = torch.uint8 if only_bytes(images, size) else torch.float32
        return torch.zeros(*rows, *observation_shape(images, size), dtype=dtype)

    def _steps(self, *shape: int) -> Tensors:
        steps = {
            "observation": self._observations(*shape),
            "action": torch.zeros(*shape, *self._action_shape, dtype=self._action_type),
            "next_observation": self._observations(*shape),
            "reward": torch.zeros(shape),
        }
        if len(shape) == 1:
            steps |= {name: torch.zeros(shape, dtype=torch.bool) for name in ("terminated", "truncated")}
        elif self._spec.ends_unseen:
            steps["terminated"] = torch.zeros(shape, dtype=torch.bool)
        if self._method.privilege == "posterior":
            steps["likelihood"] = torch.ones_like(self.prior["latent"])
        return steps

    def _transitions(self, inputs: Tensors) -> TensorDict:
        steps, reward = {name: part for name, part in inputs.items() if name not in self.prior}, inputs["reward"]
        steps |= {name: steps[name].flatten(reward.ndim) for name in ("observation", "next_observation")}
        action = inputs["action"].reshape(*reward.shape, -1)
        if self._spec.discrete:
            steps["action"] = (action.index_select(-1, self._columns) == self._values).float()
        else:
            steps["action"] = (action - self._middle) / self._reach
        steps |= {"sparse_reward": reward} if self._spec.sparse else {}
        # A batch size would fix the number of rows.
        return TensorDict(steps | {"mask": torch.ones_like(reward, dtype=torch.bool)}, batch_size=[1])

    def _belief(self, inputs: Tensors) -> TensorDict:
        return self._empty.copy().update({name: inputs[name] for name in self.prior if name in inputs})

    def _act(self, inputs: Tensors) -> Tensors:
        belief = self._belief(inputs)
        if isinstance(self._method, ContextMethod):  # One that draws z for every action then gets the given one.
            belief["mean"] = inputs["latent"]
            if "rows" in inputs:
                belief["mask"] = torch.arange(self._method.probing_steps) < inputs["rows"][:, None]
        stream = _GivenNoise(inputs.get("noise"))
        action = self._method.act(belief, inputs["observation"].flatten(1), greedy=True, stream=stream)["action"]
        if self._spec.discrete:
            values = self._values[self._offsets + chosen(action, self._spec.action_choices)]
            return {"action": values.reshape(1, *self._action_shape)}
        return {"action": (self._middle + self._reach * action).reshape(1, *self._action_shape)}

    def _observe(self, inputs: Tensors) -> Tensors:
        belief = self._method.observe(self._belief(inputs), self._transitions(inputs))
        return {f"next_{name}": belief[name] for name in self.prior}

    def _infer(self, inputs: Tensors) -> Tensors:
        assert isinstance(self._method, ContextMethod)
        return self._method.posterior(self._transitions(inputs))._asdict()


class _Positional(nn.Module):
    def __init__(self, method: Method, graph: _Graph) -> None:
        super().__init__()
        self.method, self._graph = method, graph

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self._graph.function(dict(zip(self._graph.example, inputs, strict=True))).values())


def export_graphs(
    method: Method, coding: ActionBounds | ActionOptions, action_space: Outline, out: Path, overwrite: bool
) -> Path:
    if importlib.util.find_spec("onnxscript") is None:
        raise InputError("Exporting needs onnx and onnxscript. Install them: pip install onnx onnxscript")
    if out.is_file():
        raise InputError(f"{out}: is a file. An agent is exported as several graphs, so give a folder.")
    finish_replacing(out)
    if not overwrite and (taken := [name for name in _FILES if (out / name).exists()]):
        raise InputError(f"{out / taken[0]}: is already there. Choose another folder, or set overwrite.")
    # ONNX Runtime lacks many operators in float64.
    method = copy.deepcopy(method).to("cpu", torch.float32)
    interface = _Interface(method, coding, action_space)
    with replacing_entries(out, lambda: list(_FILES)) as new:  # A graph that this agent lacks would be another's.
        for name, graph in interface.graphs().items():
            (new / f"{name}.onnx").write_bytes(_serialised(method, graph))
        prior = {name: part.tolist() for name, part in interface.prior.items()}
        (new / "prior.json").write_text(json.dumps(prior) + "\n")
    return out


def _serialised(method: Method, graph: _Graph) -> bytes:
    inputs = [part.clone() for part in graph.example.values()]
    rows = {"inputs": [{1: torch.export.Dim("rows", min=1)}] * len(inputs)} if graph.any_rows else None
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        # The exporter talks about its own affairs, such as operators of packages that are not installed.
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        try:
            program = torch.onnx.export(
                _Positional(method, graph).eval(),
                (inputs,),
                input_names=list(graph.example),
                output_names=list(graph.function(graph.example)),
                dynamic_shapes=rows,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(
                f"{type(method).__name__} has a part that ONNX lacks ({cause}). Use load_agent."
            ) from error
    assert program is not None
    if graph.any_rows and any(isinstance(each.shape[1], int) for each in program.model.graph.inputs if each.shape):
        raise InputError(f"This {type(method).__name__}'s encoder exports only for one context size. Use load_agent.")
    return bytes(program.model_proto.SerializeToString())
