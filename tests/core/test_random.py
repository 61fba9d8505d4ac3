import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl.core.random import Stream, seeded_globally

LIKE = torch.zeros(6, 3)


def test_a_stream_is_a_function_of_seed_and_name():
    assert torch.equal(Stream(1, "a", 2).normal(LIKE), Stream(1, "a", 2).normal(LIKE))
    for other in (Stream(2, "a", 2), Stream(1, "b", 2), Stream(1, "a", 3)):
        assert not torch.equal(Stream(1, "a", 2).normal(LIKE), other.normal(LIKE))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6))
def test_a_share_gets_its_rows_of_the_whole(rows):
    rows, limits = torch.tensor(rows), torch.arange(1, 7) * 10
    whole, share = Stream(0, "x"), Stream(0, "x", share=(rows, 6))
    assert torch.equal(whole.normal(LIKE)[rows], share.normal(LIKE[rows]))
    assert torch.equal(whole.uniform(LIKE)[rows], share.uniform(LIKE[rows]))
    assert torch.equal(whole.integers(limits, 4)[rows], share.integers(limits[rows], 4))


def test_integers_cover_their_range_and_no_more():
    drawn = Stream(0).integers(torch.tensor([1, 5]), 500)
    assert [set(row) for row in drawn.tolist()] == [{0}, {0, 1, 2, 3, 4}]


def test_global_seeding_is_undone():
    before, draws = torch.get_rng_state(), []
    for _ in range(2):
        with seeded_globally(0, "x"):
            draws.append(torch.rand(3))
    assert torch.equal(*draws)
    assert torch.equal(before, torch.get_rng_state())
