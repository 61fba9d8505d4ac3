import pytest
import torch
from torch import distributions

from lit_metarl import Stream
from lit_metarl.nn import TanhGaussianHead
from lit_metarl.nn.mlp import MLP
from lit_metarl.nn.policies import TanhGaussian


def test_the_log_prob_is_torchs_own():
    torch.manual_seed(0)
    policy = TanhGaussianHead((-20, -0.5))(torch.randn(50, 6).double() / 2)
    action, log_prob = policy.rsample(Stream(0))
    normal = distributions.Normal(policy.mean, policy.log_std.exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform()).log_prob(action)
    torch.testing.assert_close(log_prob, expected.sum(dim=-1))
    torch.testing.assert_close(policy.rsample_floored(Stream(0)), (action, log_prob), rtol=0, atol=1e-3)


def test_the_entropy_pulls_back_a_saturated_action():
    mean = torch.tensor([20.0], requires_grad=True)
    TanhGaussian(mean, torch.zeros(1)).rsample(Stream(0))[1].backward()
    assert mean.grad.tolist() == [2]


def test_log_std_is_clamped():
    assert TanhGaussianHead((-20, 0))(torch.tensor([0.0, 0.0, 5.0, -50.0])).log_std.tolist() == [0, -20]


def test_the_authors_initialisation():
    torch.manual_seed(0)
    first, last = MLP(4, [400], 2, "fan_out", output_scale=1e-3).layers
    assert first.weight.abs().max().item() == pytest.approx(0.05, rel=0.01)
    assert (first.bias == 0.1).all()
    assert last.weight.abs().max().item() == pytest.approx(1e-3, rel=0.01)
