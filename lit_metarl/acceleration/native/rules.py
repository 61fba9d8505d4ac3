"""How torch's operations become a program's steps.

A rule is given the program, the operation's result, and its arguments by their names in torch's schema, with `x` for
`self`. It raises `Declined` to leave a call to torch, before it has added a step.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from string import Formatter
from typing import Any

import torch
from torch import Tensor

from lit_metarl.acceleration.native.program import Indexed, Program, Reduction

Rule = Callable[..., None]
RULES: dict[str, Rule] = {}


class Declined(Exception):
    """This use of an operation has no rule."""


def _require(condition: object) -> None:
    if not condition:
        raise Declined


def _rule(*names: str) -> Callable[[Rule], Rule]:
    return lambda rule: RULES.update(dict.fromkeys(names, rule)) or rule


# Entry by entry

_FORMULAS = {
    **dict.fromkeys(["clone", "lift_fresh_copy"], "{x}"),
    **dict.fromkeys(["zero", "zeros", "zeros_like", "new_zeros"], "0"),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], "1"),
    **dict.fromkeys(["full", "full_like", "new_full"], "{fill_value}"),
    "fill": "{value}",
    "scalar_tensor": "{s}",
    "add": "{x} + {alpha} * {other}",
    "sub": "{x} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {x}",
    "mul": "{x} * {other}",
    "neg": "-{x}",
    "abs": "magnitude({x})",
    **dict.fromkeys(["sign", "sgn"], "({x} > 0) - ({x} < 0)"),
    "reciprocal": "1 / {x}",
    "addcmul": "{x} + {value} * {tensor1} * {tensor2}",
    "addcdiv": "{x} + {value} * {tensor1} / {tensor2}",
    "lerp": "between({x}, {end}, {weight})",
    "maximum": "larger({x}, {other})",
    "minimum": "smaller({x}, {other})",
    "clamp_min": "larger({x}, {min})",
    "clamp_max": "smaller({x}, {max})",
    "where": "{condition} != 0 ? {x} : {other}",
    "masked_fill": "{mask} != 0 ? {value} : {x}",
    "bitwise_and": "{x} & {other}",
    "bitwise_or": "{x} | {other}",
    "sqrt": "root({x})",
    "rsqrt": "1 / root({x})",
    "exp": "exponential({x})",
    "log": "logarithm({x})",
    "log1p": "logarithm_of_1_plus({x})",
    "relu": "{x} < 0 ? 0 : {x}",
    "threshold_backward": "{x} <= {threshold} ? 0 : {grad_output}",
    "leaky_relu": "{x} > 0 ? {x} : {x} * {negative_slope}",
    "leaky_relu_backward": "{x} > 0 ? {grad_output} : {grad_output} * {negative_slope}",
    "tanh": "hyperbolic_tangent({x})",
    "tanh_backward": "{grad_output} * (1 - {output} * {output})",
    "sigmoid": "sigmoid({x})",
    "sigmoid_backward": "{grad_output} * {output} * (1 - {output})",
    "silu": "{x} * sigmoid({x})",
    "silu_backward": "{grad_output} * sigmoid({x}) * (1 + {x} * (1 - sigmoid({x})))",
    "softplus": "{x} * {beta} > {threshold} ? {x} : logarithm_of_1_plus(exponential({x} * {beta})) / {beta}",
    "softplus_backward": "{x} * {beta} > {threshold} ? {grad_output} : {grad_output} * sigmoid({x} * {beta})",
}
#: These are computed in the type of their operands, and not in that of their result.
_TESTS = {
    "_to_copy": "{x}",
    "eq": "{x} == {other}",
    "ne": "{x} != {other}",
    "lt": "{x} < {other}",
    "le": "{x} <= {other}",
    "gt": "{x} > {other}",
    "ge": "{x} >= {other}",
    "isnan": "{x} != {x}",
    "logical_not": "{x} == 0",
    "logical_and": "({x} != 0) & ({other} != 0)",
    "logical_or": "({x} != 0) | ({other} != 0)",
}
_POWERS = {0: "1", 1: "{x}", 2: "{x} * {x}", 3: "{x} * {x} * {x}", 0.5: "root({x})", -1: "1 / {x}"}


def _named(formula: str, given: dict[str, Any]) -> dict[str, Any]:
    names = dict.fromkeys(name for _, name, _, _ in Formatter().parse(formula) if name)
    _require(names.keys() <= given.keys())
    return {name: given[name] for name in names}


def _formula(formula: str, program: Program, out: Tensor, **given: Any) -> None:
    program.assign(out, formula, **_named(formula, given))


def _test(formula: str, program: Program, out: Tensor, x: Tensor, **given: Any) -> None:
    dtype = torch.result_type(x, given["other"]) if "other" in given else x.dtype
    program.assign(out, formula, dtype, **_named(formula, given | {"x": x}))


RULES |= {name: partial(_formula, formula) for name, formula in _FORMULAS.items()}
RULES |= {name: partial(_test, formula) for name, formula in _TESTS.items()}


@_rule("copy")
def _copy(program: Program, out: Tensor, src: Tensor, **_: Any) -> None:
    program.assign(out, "{x}", src.dtype, x=src)


@_rule("arange")
def _constant(program: Program, out: Tensor, **_: Any) -> None:
    _copy(program, out, out.clone())


@_rule("div")
def _div(program: Program, out: Tensor, x: Tensor, other: Any, rounding_mode: str | None = None) -> None:
    _require(rounding_mode is None)
    program.assign(out, "{x} / {other}", x=x, other=other)


@_rule("bitwise_not")
def _not(program: Program, out: Tensor, x: Tensor) -> None:
    program.assign(out, "{x} == 0" if x.dtype == torch.bool else "~{x}", x=x)


@_rule("pow")
def _pow(program: Program, out: Tensor, x: Any, exponent: Any) -> None:
    _require(not isinstance(exponent, Tensor) and exponent in _POWERS)
    _formula(_POWERS[exponent], program, out, x=x)


@_rule("clamp")
def _clamp(program: Program, out: Tensor, **given: Any) -> None:
    raised = "{x}" if given["min"] is None else "larger({x}, {min})"
    _formula(raised if given["max"] is None else f"smaller({raised}, {{max}})", program, out, **given)


# Reductions


def _axes(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    _require(x.numel() and x.ndim)
    return [axis % x.ndim for axis in ([dim] if isinstance(dim, int) else dim or range(x.ndim))]


def _kept(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    axes = _axes(x, dim)
    return [1 if axis in axes else size for axis, size in enumerate(x.shape)]


def _reduced(program: Program, reduction: Reduction, formula: str, dim: Any, x: Tensor, **others: Tensor) -> Tensor:
    """A new tensor, which keeps the axes."""
    program.reduce(result := program.temporary(_kept(x, dim), x.dtype), reduction, formula, x, x=x, **others)
    return result


def _reduction(
    reduction: Reduction, formula: str, program: Program, out: Tensor, x: Tensor, dim: Any = None, **_: Any
) -> None:
    _require(reduction == "sum" or out.dtype == x.dtype)
    program.reduce(out.view(_kept(x, dim)), reduction, formula, x, x=x)


RULES["sum"] = partial(_reduction, "sum", "{x}")
RULES["amax"] = RULES["any"] = partial(_reduction, "larger", "{x}")
RULES["amin"] = RULES["all"] = partial(_reduction, "smaller", "{x}")


@_rule("mean")
def _mean(program: Program, out: Tensor, x: Tensor, dim: Any = None, **_: Any) -> None:
    _reduction("sum", "{x}", program, out, x, dim)
    program.assign(out, "{x} / {count}", x=out, count=x.numel() // out.numel())


@_rule("linalg_vector_norm")
def _norm(program: Program, out: Tensor, x: Tensor, dim: Any = None, **given: Any) -> None:
    _require(given["ord"] == 2)
    _reduction("sum", "{x} * {x}", program, out, x, dim)
    program.assign(out, "root({x})", x=out)


@_rule("_softmax")
def _softmax(program: Program, out: Tensor, x: Tensor, dim: int, **_: Any) -> None:
    program.assign(out, "exponential({x} - {top})", x=x, top=_reduced(program, "larger", "{x}", dim, x))
    program.assign(out, "{x} / {total}", x=out, total=_reduced(program, "sum", "{x}", dim, out))


@_rule("_log_softmax")
def _log_softmax(program: Program, out: Tensor, x: Tensor, dim: int, **_: Any) -> None:
    top = _reduced(program, "larger", "{x}", dim, x)
    total = _reduced(program, "sum", "exponential({x} - {top})", dim, x, top=top)
    program.assign(total, "logarithm({x})", x=total)
    program.assign(out, "{x} - {top} - {total}", x=x, top=top, total=total)


@_rule("_softmax_backward_data")
def _softmax_backward(program: Program, out: Tensor, grad_output: Tensor, output: Tensor, dim: int, **_: Any) -> None:
    total = _reduced(program, "sum", "{x} * {g}", dim, output, g=grad_output)
    program.assign(out, "{p} * ({g} - {total})", p=output, g=grad_output, total=total)


@_rule("_log_softmax_backward_data")
def _log_softmax_backward(
    program: Program, out: Tensor, grad_output: Tensor, output: Tensor, dim: int, **_: Any
) -> None:
    total = _reduced(program, "sum", "{x}", dim, grad_output)
    program.assign(out, "{g} - exponential({log_p}) * {total}", log_p=output, g=grad_output, total=total)


def _loss(formula: str, program: Program, out: Tensor, reduction: int, **given: Any) -> None:
    """Torch numbers the reductions none, mean and sum."""
    terms = program.temporary(given["x"].shape, out.dtype) if reduction else out
    _formula(formula, program, terms, **given)
    if reduction:
        RULES["mean" if reduction == 1 else "sum"](program, out, x=torch.atleast_1d(terms))


def _loss_backward(formula: str, program: Program, out: Tensor, reduction: int, **given: Any) -> None:
    count = out.numel() if reduction == 1 else 1
    _formula(f"({formula}) * {{grad_output}} / {{count}}", program, out, count=count, **given)


_ERROR = "magnitude({x} - {target})"
_HUBER = f"{_ERROR} < {{delta}} ? {_ERROR} * {_ERROR} / 2 : {{delta}} * ({_ERROR} - {{delta}} / 2)"
RULES |= {
    "mse_loss": partial(_loss, "({x} - {target}) * ({x} - {target})"),
    "mse_loss_backward": partial(_loss_backward, "2 * ({x} - {target})"),
    "huber_loss": partial(_loss, _HUBER),
    "huber_loss_backward": partial(_loss_backward, "smaller(larger({x} - {target}, -{delta}), {delta})"),
}


# Moving entries


@_rule("cat")
def _cat(program: Program, out: Tensor, tensors: list[Tensor], dim: int) -> None:
    filled = [part for part in tensors if part.numel()]
    for piece, part in zip(out.split([part.shape[dim] for part in filled], dim) if filled else [], filled, strict=True):
        _copy(program, piece, part)


@_rule("stack")
def _stack(program: Program, out: Tensor, tensors: list[Tensor], dim: int) -> None:
    for piece, part in zip(out.unbind(dim), tensors, strict=True):
        _copy(program, piece, part)


@_rule("select_backward")
def _select_backward(program: Program, out: Tensor, grad_output: Tensor, dim: int, index: int, **_: Any) -> None:
    program.assign(out, "0")
    _copy(program, out.select(dim, index), grad_output)


@_rule("slice_backward")
def _slice_backward(program: Program, out: Tensor, grad_output: Tensor, input_sizes: Any, **where: Any) -> None:
    program.assign(out, "0")
    _copy(program, torch.ops.aten.slice(out, **where), grad_output)


@_rule("constant_pad_nd")
def _pad(program: Program, out: Tensor, x: Tensor, pad: list[int], value: float) -> None:
    program.assign(out, "{x}", x=value)
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), start=1):
        # Padding by less than 0 cuts off.
        x = x.narrow(-back, max(-before, 0), x.shape[-back] + min(before, 0) + min(after, 0))
        out = out.narrow(-back, max(before, 0), x.shape[-back])
    _copy(program, out, x)


def _at(program: Program, x: Tensor, indices: dict[int, Tensor], shape: Sequence[int], strides: list[int]) -> Indexed:
    """`indices` are by axis of `x`, and broadcast to `shape`. One that is out of range is a fault, and gives 0."""
    _require(x.numel() and all(index.dtype == torch.int64 for index in indices.values()))
    offsets: Any = 0
    for axis, index in indices.items():
        # An index that was expanded is converted once, and not once for every copy.
        index = index[tuple(slice(None if stride else 1) for stride in index.stride())]
        before, own = offsets, torch.broadcast_shapes(index.shape, getattr(offsets, "shape", ()))
        offsets, size = program.temporary(own, torch.int64), x.shape[axis]
        beyond = f"({{i}} < -{size}) | ({{i}} >= {size})"
        formula = f"{{before}} + ({beyond} ? 0 : {{i}} + ({{i}} < 0) * {size}) * {x.stride(axis)}"
        program.assign(offsets, formula, before=before, i=index)
        program.reduce(faults := program.temporary((), torch.int64), "sum", beyond, index, i=index)
        program.assign(program.faults, "{x} + {more}", x=program.faults, more=faults)
    return Indexed(x.as_strided(shape, strides), offsets)


def _along(program: Program, x: Tensor, dim: int, index: Tensor) -> Indexed:
    strides = [0 if axis in _axes(x, dim) else stride for axis, stride in enumerate(x.stride())]
    return _at(program, x, {dim: index}, index.shape, strides)


@_rule("gather")
def _gather(program: Program, out: Tensor, x: Tensor, dim: int, index: Tensor, **_: Any) -> None:
    program.assign(out, "{x}", x=_along(program, x, dim, index))


@_rule("index_select")
def _index_select(program: Program, out: Tensor, x: Tensor, dim: int, index: Tensor) -> None:
    _index(program, out, x, [None] * _axes(x, dim)[0] + [index.view(-1)])


@_rule("index")
def _index(program: Program, out: Tensor, x: Tensor, indices: list[Tensor | None]) -> None:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, last = min(given), max(given) + 1
    _require(len(given) == last - first)
    trailing, strides = x.ndim - last, x.stride()
    given = {axis: index[(..., *[None] * trailing)] for axis, index in given.items()}
    own = [*strides[:first], *[0] * (out.ndim - first - trailing), *strides[last:]]
    program.assign(out, "{x}", x=_at(program, x, given, out.shape, own))


def _scatter(add: bool, program: Program, out: Tensor, x: Tensor, dim: int, index: Tensor, **given: Any) -> None:
    values = given["src" if "src" in given else "value"]
    _require("reduce" not in given and out.dtype != torch.bool and getattr(values, "shape", index.shape) == index.shape)
    target = _along(program, out, dim, index)
    _copy(program, out, x)
    program.scatter(target, values, add=add)


RULES |= {"scatter": partial(_scatter, False), "scatter_add": partial(_scatter, True)}


# Products


@_rule("mm", "bmm", "mv", "dot")
def _mm(program: Program, out: Tensor, x: Tensor, **given: Tensor) -> None:
    (right,) = given.values()
    _product(program, out, x, right, None)


@_rule("addmm", "baddbmm")
def _addmm(program: Program, out: Tensor, x: Tensor, beta: float, alpha: float, **factors: Tensor) -> None:
    _require(alpha == beta == 1 and out is not x)
    left, right = factors.values()
    _product(program, out, left, right, x.expand(out.shape))


def _product(program: Program, out: Tensor, left: Tensor, right: Tensor, start: Tensor | None) -> None:
    _require(out.dtype.is_floating_point and left.numel() and right.numel() and out.is_contiguous())
    if right.ndim == 1:
        left, right, out = torch.atleast_2d(left), right[:, None], out.view(-1, 1)
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    if 1 in (rows, depth, columns):  # The kernel's tiles would be mostly padding.
        factors = {"left": left.unsqueeze(-1), "right": right.unsqueeze(-3)}
        if depth == 1:
            program.assign(out, "{left} * {right}", left=left, right=right)
        else:
            over = factors["left" if columns == 1 else "right"]
            program.reduce(out.unsqueeze(-2), "sum", "{left} * {right}", over, **factors)
        if start is not None:
            program.assign(out, "{x} + {start}", x=out, start=start)
        return
    _require(start is None or start.stride(-1) == 1)
    given = [own for own in (out, left, right, start) if own is not None]
    for matrices in zip(*given, strict=True) if out.ndim == 3 else [given]:
        words = [word for own in matrices for word in (own, *own.stride())] + [0] * 3 * (start is None)
        program.call("product", [*words, rows, depth, columns], [out], rows * depth * columns)


# Optimisers


@_rule("_fused_adam", "_fused_adamw")
def _adam(program: Program, out: None, x: list[Tensor], lr: Any, beta1: float, beta2: float, **given: Any) -> None:
    _require(not (given["amsgrad"] or given["maximize"] or given["weight_decay"]) and given["grad_scale"] is None)
    states = zip(x, given["grads"], given["exp_avgs"], given["exp_avg_sqs"], given["state_steps"], strict=True)
    for weight, gradient, mean, square, step in states:
        _require(min(beta1, beta2) > 0)
        rate, spread = program.temporary((), weight.dtype), program.temporary((), weight.dtype)
        unbiased = "(1 - exponential({step} * {log_beta}))"
        program.assign(rate, f"{{lr}} / {unbiased}", torch.float64, lr=lr, step=step, log_beta=math.log(beta1))
        program.assign(spread, f"1 / root{unbiased}", torch.float64, step=step, log_beta=math.log(beta2))
        program.assign(mean, "{x} + {share} * ({g} - {x})", x=mean, g=gradient, share=1 - beta1)
        program.assign(square, "{beta} * {x} + {share} * {g} * {g}", x=square, g=gradient, beta=beta2, share=1 - beta2)
        moments = {"mean": mean, "square": square, "rate": rate, "spread": spread, "eps": given["eps"]}
        program.assign(weight, "{x} - {rate} * {mean} / (root({square}) * {spread} + {eps})", x=weight, **moments)


def _for_each(name: str, renamed: dict[str, str], program: Program, out: list[Tensor] | None, **given: Any) -> None:
    given = {"alpha": 1} | {renamed.get(key, key): value for key, value in given.items()}
    for at, target in enumerate(out or given["x"]):
        RULES[name](program, target, **{key: own[at] if isinstance(own, list) else own for key, own in given.items()})


RULES |= {
    "_foreach_add": partial(_for_each, "add", {"scalar": "other"}),
    "_foreach_mul": partial(_for_each, "mul", {"scalar": "other"}),
    "_foreach_lerp": partial(_for_each, "lerp", {"tensors1": "end"}),
    "_foreach_copy": partial(_for_each, "copy", {}),
    "_foreach_norm": partial(_for_each, "linalg_vector_norm", {}),
}
