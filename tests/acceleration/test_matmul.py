from contextlib import ExitStack

import pytest
import torch
from torch.nn.utils import prune

from lit_metarl.acceleration import matmul
from lit_metarl.acceleration.networks import fused_networks
from lit_metarl.callbacks import Evaluation
from lit_metarl.core.precision import hidden_layers_alone_in_autocast
from lit_metarl.nn import MeanEncoder
from lit_metarl.nn.mlp import MLP
from tests.support import fit, small_data, small_focal


@pytest.fixture
def fused():
    """Builds a network as a run would have it."""
    with ExitStack() as stack:

        def build(*arguments, **options):
            stack.enter_context(fused_networks(network := MLP(*arguments, **options)))
            return network

        yield build


@pytest.fixture
def onednn(monkeypatch):
    """The rows of each call that went through oneDNN."""
    if not matmul._AVAILABLE:
        pytest.skip("This processor has no AVX.")
    rows, apply = [], matmul._Fused.apply
    monkeypatch.setattr(matmul._Fused, "apply", lambda inputs, *rest: rows.append(len(inputs)) or apply(inputs, *rest))
    return rows


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize(("frozen", "share"), [(False, 1.0), (True, 1.0), (True, 0.5), (True, 0.0)])
def test_large_batches_agree_with_float64_to_fp32_rounding(fused, onednn, outputs, frozen, share):
    """bf16 products would be a thousand times further off. Only `share` of the rows get a gradient."""
    torch.manual_seed(0)
    network = fused(7, [128, 128], outputs, "fan_in", output_scale=1)
    inputs, upstream = torch.randn(5000, 7), torch.randn(5000, outputs) * (torch.rand(5000, 1) < share)
    results = []
    for dtype in (torch.float32, torch.float64):
        rows = inputs.to(dtype).detach().requires_grad_()
        output = network.to(dtype)(rows, frozen=frozen)
        wanted = [rows] if frozen else [rows, *network.parameters()]
        results.append([output, *torch.autograd.grad(output, wanted, upstream.to(dtype))])
    assert onednn == [4096, 904]
    for single, double in zip(*results, strict=True):
        assert (single - double).norm() <= 1e-5 * double.norm()


def penalty_gradients(network, inputs):
    """Of the squared gradients with respect to the inputs and the weights, as in a gradient penalty and in MAML."""
    inputs, weights = inputs.detach().requires_grad_(), list(network.parameters())
    first = torch.autograd.grad(network(inputs).square().mean(), [inputs, *weights], create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), weights)


def test_second_order_gradients_are_right_at_large_batches(fused, onednn):
    torch.manual_seed(0)
    network, inputs = fused(20, [256, 256], 1, "fan_in", output_scale=1), torch.randn(1024, 20)
    found = penalty_gradients(network, inputs)
    assert onednn == [1024]
    for single, double in zip(found, penalty_gradients(network.double(), inputs.double()), strict=True):
        assert (single - double).norm() <= 1e-3 * double.norm()


def test_torch_func_takes_large_batches(fused):
    network, inputs = fused(20, [256, 256], 1, "fan_in"), torch.randn(1024, 20, requires_grad=True)
    expected = torch.autograd.grad(network(inputs).sum(), inputs)[0]
    torch.testing.assert_close(torch.func.grad(lambda rows: network(rows).sum())(inputs), expected)


@pytest.mark.parametrize("rows", [3, 5000])
def test_hooks_on_a_layer_fire(fused, rows):
    network, inputs, seen = fused(7, [128, 128], 2, "fan_in"), torch.randn(rows, 7), []
    plain = network(inputs)
    network.layers[0].register_forward_hook(lambda layer, given, output: seen.append(output))
    torch.testing.assert_close(network(inputs), plain)
    assert seen[0].min() < 0
    assert not network(inputs, frozen=True).requires_grad
    prune.l1_unstructured(network.layers[2], "weight", amount=1.0)
    torch.testing.assert_close(network(inputs), network.layers[2].bias.expand(rows, 2))


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_small_batch_gets_the_very_numbers_of_the_plain_network(narrow, frozen):
    network, inputs = MLP(7, [16, 16, 16], 2, "fan_in"), torch.randn(3, 5, 7, requires_grad=True)

    def results():
        with torch.autocast("cpu", enabled=narrow), hidden_layers_alone_in_autocast(inputs.device):
            output = network(inputs, frozen=frozen)
        return [output, *torch.autograd.grad(output.sum(), [inputs, *([] if frozen else network.parameters())])]

    with fused_networks(network):
        fast = results()
    torch.testing.assert_close(fast, results(), rtol=0, atol=0)


def test_a_run_takes_the_fast_path_and_leaves_plain_networks(dataset, onednn):
    model, data = small_focal(encoder=MeanEncoder(3, [256, 256])), small_data(dataset, context_size=256)
    fit(dataset, model=model, data=data, steps=1, evaluation=Evaluation(interval=None))
    assert onednn[0] == 4 * 256
    assert {type(part) for part in model.modules() if isinstance(part, MLP)} == {MLP}
