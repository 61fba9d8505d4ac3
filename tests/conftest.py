import os

import pytest
import torch
from hypothesis import settings

from lit_metarl.workflows import collect

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch):
    """Each test gets its own working directory and cache, and leaves no seed behind."""
    before = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ["LIT_METARL_CACHE"] = str(tmp_path / "cache")
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """11 sparse tasks, which split into 8, 1 and 2. Tests must not change it."""
    return collect("sparse-point-robot", tmp_path_factory.mktemp("data") / "sparse", task_count=11, episodes=3)
