import math
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl.nn import AttentionEncoder, MeanEncoder, MetricLoss


def built(kind):
    torch.manual_seed(0)
    encoder = kind(3, [8])
    encoder.build(4)
    torch.nn.init.normal_(encoder.network.layers[-1].weight)
    return encoder.double()


def test_pooling_against_numpy():
    context, mask = torch.randn(2, 6, 4).double(), torch.ones(2, 6, dtype=torch.bool)
    mean, attention = built(MeanEncoder), built(AttentionEncoder)
    with torch.no_grad():
        np.testing.assert_allclose(mean(context, mask), np.tanh(mean.network(context).numpy()).mean(axis=1))
        output = attention.network(context).numpy()
        weights = np.exp(output[..., :1]) / np.exp(output[..., :1]).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(attention(context, mask), (weights * np.tanh(output[..., 1:])).sum(axis=1))


@pytest.mark.parametrize("kind", [MeanEncoder, AttentionEncoder])
@given(mask=st.lists(st.booleans(), min_size=1, max_size=8).filter(any))
def test_padding_and_order_do_not_matter(kind, mask):
    encoder, mask = built(kind), torch.tensor([mask])
    context = torch.randn(1, mask.shape[1], 4).double()
    torch.testing.assert_close(encoder(context, mask), encoder(context[mask].flip(0)[None], mask[mask][None]))


def test_the_metric_loss_by_hand():
    latents, tasks = torch.tensor([[0.0, 0.0], [0.2, 0.0], [1.0, 1.0]]), torch.tensor([7, 7, 3])
    expected = math.sqrt(0.02 + 0.001) / 1.001 + (1 / (1 + 0.1) + 1 / (0.82 + 0.1)) / 2.001
    assert MetricLoss()(latents, tasks).item() == pytest.approx(expected)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=9), st.integers(1, 4), st.sampled_from([0.0, 3.0]))
def test_the_metric_loss_against_a_double_loop(tasks, size, decorrelation):
    latents = np.random.default_rng(tasks).uniform(-1, 1, (len(tasks), size))
    same, other = [], []
    for first, second in combinations(range(len(tasks)), 2):
        distance = np.mean((latents[first] - latents[second]) ** 2)
        if tasks[first] == tasks[second]:
            same.append(math.sqrt(distance + 0.001))
        else:
            other.append(1 / (distance + 0.1))
    covariances = np.atleast_2d(np.cov(latents.T))
    expected = sum(same) / (len(same) + 0.001) + sum(other) / (len(other) + 0.001)
    expected += decorrelation * ((covariances**2).sum() - (np.diag(covariances) ** 2).sum()) / size
    loss = MetricLoss(decorrelation=decorrelation)(torch.from_numpy(latents), torch.tensor(tasks))
    assert loss.item() == pytest.approx(expected, rel=1e-12)
