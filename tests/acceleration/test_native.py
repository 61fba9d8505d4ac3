"""Compiled functions against torch's own results, on values other than those that they were recorded with."""

import random
import shlex
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

from lit_metarl.acceleration.native import compiler, program
from lit_metarl.acceleration.native.executable import Executable
from lit_metarl.acceleration.native.recording import compiled

BOTH_TYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def assert_compiles(function, *inputs, tolerance=None):
    """`function` takes the inputs, and gives a list of tensors."""
    run = compiled(lambda: function(*inputs))
    for _ in range(2):
        with torch.no_grad():
            for tensor in inputs:
                tensor.copy_(torch.randn(tensor.shape))
        expected = function(*(tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in inputs))
        for ours, theirs in zip(run(), expected, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


def with_gradients(outputs, inputs):
    loss = sum((output * torch.arange(output.numel()).view(output.shape).cos()).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, inputs, materialize_grads=True)]


LOSSES = functional.mse_loss, functional.huber_loss
OPERATIONS = {
    "entries": lambda x, y: [
        *(x + y, x.sub(y, alpha=2), 3 - x, x * y, x / (y.abs() + 1), x.square(), x**3, (x * x + 1) ** -1, x.sign() * y),
        *(x.addcmul(y, x, value=0.5), x.lerp(y, 0.9), x.lerp(y, y.sigmoid()), x.maximum(y), x.minimum(y)),
        *(x.clamp(-0.5, 0.3), x.clamp(max=0), x.where((x > y) & ~(y <= 0) | (x == 1), y), x.masked_fill(y < 0, 2)),
    ],
    "activations": lambda x, y: [
        *(x.relu(), x.tanh(), y.sigmoid(), x.exp(), (y * y + 0.1).log(), (x * x).log1p(), (y * y + 1).sqrt()),
        *((x * x + 1).rsqrt(), functional.silu(x), functional.softplus(15 * x), functional.leaky_relu(y)),
    ],
    "reductions": lambda x, y: [
        *(x.sum(), x.sum(0), x.mean((0, 2)), x.sum(-1, keepdim=True), x.amax(1), x.amin((1, 2)), y.norm(dim=-1)),
        *(x.softmax(1), x.log_softmax(-1), x.log_softmax(0), x * (x > 1).any(-1, keepdim=True), x * (x > 0).sum(0)),
        *(loss(x, y.expand_as(x), reduction=way) for loss in LOSSES for way in ("none", "mean", "sum")),
    ],
    "moves": lambda x, y: [
        *(torch.cat([x, x[:, :2] * 2, x[:, :0]], 1), torch.stack([x, -x], 2), x[1], x[:, 1:, ::2], x.mT.reshape(-1)),
        *(functional.pad(x, (1, 0, -1, 2), value=3), x.gather(1, x.argsort(1)[:, :2]), x.index_select(2, y.argmax(1))),
        *(x[x.argmax(0)[:, 0] - 3], x[:, y.argmax(0), y.argmin(1)[:1]], x.scatter(2, x.argmax(2, keepdim=True), 1.5)),
    ],
    "left to torch": lambda x, y: [x.cumsum(1), x.erf(), x.flip(0) + y, functional.layer_norm(x, [9]), x.std(0)],
}  # fmt: skip


@BOTH_TYPES
@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_and_their_gradients_are_torchs(name, dtype):
    torch.manual_seed(0)
    x, y = torch.randn(3, 9, 4, dtype=dtype).mT.requires_grad_(), torch.randn(4, 9, dtype=dtype, requires_grad=True)
    tolerance = 1e-4 if dtype == torch.float32 else 1e-11
    assert_compiles(lambda *given: with_gradients(OPERATIONS[name](*given), given), x, y, tolerance=tolerance)


def test_functions_are_right_over_all_of_single_precision():
    bits = torch.randint(-(2**31), 2**31, [100_000], generator=torch.Generator().manual_seed(0)).int()
    special = torch.tensor([0, -0.0, 1, -1, torch.inf, -torch.inf, torch.nan, 1e-45, 88.7, 88.8, -103, -104])
    x = torch.cat([bits.view(torch.float32), torch.linspace(-20, 20, 100_000), special])
    functions = torch.exp, torch.log, torch.log1p, torch.tanh, torch.sigmoid, torch.relu, lambda own: own.clamp(0, 1)
    for function, ours in zip(functions, compiled(lambda: [each(x) for each in functions])(), strict=True):
        torch.testing.assert_close(ours, function(x.double()).float(), rtol=4e-7, atol=1e-38, equal_nan=True)


@BOTH_TYPES
def test_products_of_any_size_and_layout(dtype):
    chance, factors = random.Random(0), []
    torch.manual_seed(0)
    for _ in range(60):
        rows, depth, columns = (chance.choice([1, 2, 5, 6, 7, 8, 16, 17, 50, 257, 1100]) for _ in range(3))
        for shape in ((rows, depth), (depth, columns), (columns,)):
            whole = torch.randn(2, *shape[::-1], dtype=dtype).movedim(1, -1) if chance.random() < 0.5 else None
            factors.append(torch.randn(2, *shape, dtype=dtype) if whole is None else whole)

    def products(*given):
        triples = list(zip(given[::3], given[1::3], given[2::3], strict=True))
        single = [bias[0].addmm(left[1], right[0]) for left, right, bias in triples]
        single += [(left[0] * (left[1, :, :1] > 0)) @ right[0] for left, right, _ in triples]  # Rows of 0 are skipped.
        return [*single, *(left @ right for left, right, _ in triples), given[0][0] @ given[1][0, :, 0]]

    assert_compiles(products, *factors, tolerance=1e-4 if dtype == torch.float32 else 1e-12)


@BOTH_TYPES
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_and_their_gradients_are_torchs(kind, dtype):
    torch.manual_seed(0)
    layer = kind(3, 21, batch_first=True, dtype=dtype)

    def in_two_pieces(inputs):
        first, state = layer(inputs[:, :5])
        second, last = layer(inputs[:, 5:], tuple(map(torch.detach, state)) if kind is nn.LSTM else state.detach())
        return with_gradients([first, second, *last], [inputs, *layer.parameters()])

    inputs = torch.randn(13, 9, 3, dtype=dtype, requires_grad=True)
    assert_compiles(in_two_pieces, inputs, tolerance=2e-5 if dtype == torch.float32 else 1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_fusing_keeps_the_order_of_reads_and_writes(seed):
    """Random steps, in place and not, on views that overlap."""
    views = [lambda x: x, lambda x: x.T, lambda x: x[:1], lambda x: x[:, 2:3], lambda x: x.sum(0), lambda x: x.amax()]

    def steps(*tensors):
        chance, tensors = random.Random(seed), list(tensors)
        for _ in range(60):
            at, source = chance.randrange(len(tensors)), chance.choice(views)(chance.choice(tensors)).tanh()
            if chance.random() < 0.4:
                tensors[at] = chance.choice(tensors) - source
            else:
                part = chance.choice([(slice(None),), (slice(3, 7),), (slice(None), slice(1, None, 2))])
                chance.choice(views[:2])(tensors[at])[part].mul_(0.5).add_(source.expand(8, 8)[part])
        return tensors

    torch.manual_seed(seed)
    assert_compiles(steps, *(torch.randn(8, 8, dtype=torch.float64) for _ in range(3)))


def test_a_constant_that_is_changed_in_place_starts_anew():
    assert_compiles(lambda x: [torch.tensor(0.0).add_(x.sum())], torch.ones(3))


def test_a_mean_of_many_rows_keeps_its_digits():
    rows = torch.full([100_000, 9], 0.3)
    torch.testing.assert_close(compiled(lambda: rows.mean(dim=0))(), rows[0], rtol=1e-6, atol=0)


def test_an_index_out_of_range_is_an_error():
    table, index = torch.arange(4.0), torch.tensor([1, -4])
    run = compiled(lambda: table[index])
    index[0] = 4
    with pytest.raises(IndexError, match="out of range"):
        run()
    index[0] = 3
    assert run().tolist() == [3, 0]


def test_threads_change_no_bit(monkeypatch):
    torch.manual_seed(0)
    layer, inputs = nn.LSTM(40, 24, batch_first=True), torch.randn(50, 7, 40)

    def learn():
        return with_gradients([layer(inputs)[0].softmax(-1)], list(layer.parameters()))

    alone = compiled(learn)()
    monkeypatch.setattr(program, "_IN_A_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    torch.testing.assert_close(compiled(learn)(), alone, rtol=0, atol=0)


def test_layers_of_one_size_share_their_code_and_memory(monkeypatch):
    made, original = [], Executable.__init__
    monkeypatch.setattr(Executable, "__init__", lambda self, own: made.append(self) or original(self, own))
    inputs, networks = torch.ones(8, 8), [nn.Sequential(*[nn.Linear(8, 8), nn.Tanh()] * count) for count in (5, 50)]
    for network in networks:
        compiled(lambda network=network: network(inputs))
    few, many = ((own.source, len({storage.data_ptr() for storage in own._storages.values()})) for own in made)
    assert few == many


def test_code_is_kept_on_disk_and_built_anew_if_damaged(monkeypatch):
    monkeypatch.setenv("LIT_METARL_CACHE", "kept")
    source, calls, original = 'extern "C" int answer() { return 42; }', [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *own, **more: calls.append(own[0]) or original(*own, **more))
    assert compiler.built(source).answer() == 42
    (path,) = Path("kept").rglob("*.so")
    start = path.read_bytes()[:2000]
    path.unlink()  # This process has the file itself mapped.
    path.write_bytes(start)
    assert [compiler.built(source).answer() for _ in range(2)] == [42, 42]
    assert calls.count("-o") == 2


def test_a_cache_that_cannot_be_written_does_no_harm(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("LIT_METARL_CACHE", "file")
    assert compiler.built('extern "C" int answer() { return 7; }').answer() == 7


def test_a_signal_that_stops_the_run_spares_the_compiler(monkeypatch):
    """Otherwise the update that is saved would have been made on the plain path."""
    script = "import os, sys; os.kill(os.getpid(), 15); os.execvp('c++', ['c++', *sys.argv[1:]])"
    monkeypatch.setenv("CXX", shlex.join([sys.executable, "-c", script]))
    assert compiler.built('extern "C" int answer() { return 8; }').answer() == 8
