from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def shared_cache(own_surroundings, made_once, monkeypatch):
    """So that the kernels are compiled once."""
    monkeypatch.setenv("LIT_METARL_CACHE", str(made_once("caches", Path.mkdir)))
