import pytest
import torch
from torch.nn.utils import prune

from lit_metarl.nn.mlp import MLP


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize(("frozen", "share"), [(False, 1.0), (True, 1.0), (True, 0.5), (True, 0.0)])
def test_large_batches_agree_with_float64_to_fp32_rounding(outputs, frozen, share):
    """bf16 products would be a thousand times further off. Only `share` of the rows get a gradient."""
    torch.manual_seed(0)
    network = MLP(7, [128, 128], outputs, "fan_in", output_scale=1)
    inputs, upstream = torch.randn(5000, 7), torch.randn(5000, outputs) * (torch.rand(5000, 1) < share)
    results = []
    for dtype in (torch.float32, torch.float64):
        rows = inputs.to(dtype).detach().requires_grad_()
        output = network.to(dtype)(rows, frozen=frozen)
        wanted = [rows] if frozen else [rows, *network.parameters()]
        results.append([output, *torch.autograd.grad(output, wanted, upstream.to(dtype))])
    for single, double in zip(*results, strict=True):
        assert (single - double).norm() <= 1e-5 * double.norm()


def penalty_gradients(network, inputs):
    """Of the squared gradients with respect to the inputs and the weights, as in a gradient penalty and in MAML."""
    inputs, weights = inputs.detach().requires_grad_(), list(network.parameters())
    first = torch.autograd.grad(network(inputs).square().mean(), [inputs, *weights], create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), weights)


def test_second_order_gradients_are_right_at_large_batches():
    torch.manual_seed(0)
    network, inputs = MLP(20, [256, 256], 1, "fan_in", output_scale=1), torch.randn(1024, 20)
    found = penalty_gradients(network, inputs)
    for single, double in zip(found, penalty_gradients(network.double(), inputs.double()), strict=True):
        assert (single - double).norm() <= 1e-3 * double.norm()


def test_torch_func_takes_large_batches():
    network, inputs = MLP(20, [256, 256], 1, "fan_in"), torch.randn(1024, 20, requires_grad=True)
    expected = torch.autograd.grad(network(inputs).sum(), inputs)[0]
    torch.testing.assert_close(torch.func.grad(lambda rows: network(rows).sum())(inputs), expected)


@pytest.mark.parametrize("rows", [3, 5000])
def test_hooks_on_a_layer_fire(rows):
    network, inputs, seen = MLP(7, [128, 128], 2, "fan_in"), torch.randn(rows, 7), []
    plain = network(inputs)
    network.layers[0].register_forward_hook(lambda layer, given, output: seen.append(output))
    torch.testing.assert_close(network(inputs), plain)
    assert seen[0].min() < 0
    assert not network(inputs, frozen=True).requires_grad
    prune.l1_unstructured(network.layers[2], "weight", amount=1.0)
    torch.testing.assert_close(network(inputs), network.layers[2].bias.expand(rows, 2))
