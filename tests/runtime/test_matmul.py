import pytest
import torch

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
