import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.envs.splits import split_tasks


def split(count=100, **settings):
    return split_tasks(count, **{"train": None, "val": 0.1, "test": 0.2, "shuffle": True, "seed": 0} | settings)


@given(st.integers(3, 200), st.integers(0, 2**32 - 1), st.booleans())
def test_splits_hold_every_task_once(count, seed, shuffle):
    parts = split(count, seed=seed, shuffle=shuffle)
    assert sorted(parts["train"] + parts["val"] + parts["test"]) == list(range(count))
    assert all(parts.values())
    assert parts["test"] == split(count, seed=seed, shuffle=shuffle, val=0)["test"]


def test_the_default_split_is_frozen():
    assert split()["test"] == [2, 7, 8, 13, 16, 22, 24, 26, 30, 33, 53, 54, 55, 73, 75, 78, 86, 92, 93, 95]
    assert split()["test"] != split(seed=1)["test"]


def test_unshuffled_the_first_train_and_the_last_test():
    assert split(8, train=3, val=1, test=2, shuffle=False) == {"train": [0, 1, 2], "val": [5], "test": [6, 7]}


def test_listed_tasks_are_kept_from_the_others():
    parts = split(6, train=[0, 5], val=2, test=2)
    assert sorted(parts["val"] + parts["test"]) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": [1, 2], "test": [2, 3]}, "test_tasks and train_tasks overlap in 2"),
        ({"train": 90}, "only 70 of 100 are left"),
        ({"test": [100]}, "indices 0 to 99"),
        ({"test": [3, 3]}, "twice"),
        ({"test": 1.5}, "test_tasks is 1.5"),
        ({"test": 90}, "left for training"),
    ],
)
def test_bad_splits(settings, message):
    with pytest.raises(InputError, match=message):
        split(**settings)
