import functools
import gc
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

from lit_metarl.acceleration.native import compiler
from lit_metarl.core import registry
from lit_metarl.core.storage.files import default_cache_dir
from lit_metarl.data.collectors import units
from lit_metarl.workflows import collect
from tests.support import METHODS, fit

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
# As the command line does.
gc.set_threshold(50_000)
gc.freeze()


def pytest_collection_modifyitems(items):
    """Forking takes seconds once the process has grown, so the tests that fork come first."""
    items.sort(key=lambda item: item.path.name != "test_workers.py")


@pytest.fixture(autouse=True, scope="session")
def own_secret(made_once):
    """Runs are signed as by one user, who is not the one that runs the tests."""
    with patch.dict(os.environ, XDG_CONFIG_HOME=str(made_once("config", Path.mkdir))):
        yield


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch, request, made_once):
    """Each test gets its own working directory, and leaves no seed behind. Those on `dataset` share its cache."""
    before = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    shared = made_once("caches", Path.mkdir)
    os.environ["LIT_METARL_CACHE"] = str(cache := shared if "dataset" in request.fixturenames else tmp_path / "cache")
    # All share their compiled code too, unless they name a cache themselves.
    monkeypatch.setattr(compiler, "default_cache_dir", lambda: shared if (own := default_cache_dir()) == cache else own)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Has a folder of that name made once for all workers. Tests must not change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name, make):
        with FileLock(root / f"{name}.lock"), patch.dict(os.environ, LIT_METARL_CACHE=str(root / "cache")):
            if not (root / f"{name}.done").exists():
                make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(autouse=True, scope="session")
def one_onnx_registry():
    """Torch would spend a second on every export to build the same table of operators."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    with patch.object(ONNXRegistry, "from_torchlib", staticmethod(functools.cache(ONNXRegistry.from_torchlib))):
        yield


@pytest.fixture(autouse=True, scope="session")
def one_search_for_packages():
    """Reading any config looks through all installed packages. Those change only with the path."""
    found = functools.cache(lambda group, _path: entry_points(group=group))
    with patch.object(registry, "entry_points", lambda group: found(group, tuple(sys.path))):
        yield


@pytest.fixture(scope="session")
def dataset(made_once):
    """11 sparse tasks, which split into 8, 1 and 2."""
    return made_once("sparse", lambda out: collect("sparse-point-robot", out, task_count=11, episodes=3))


@pytest.fixture(scope="session")
def trained(made_once, dataset):
    """The folder of a run of one of METHODS, or of what `make` gives, with the defaults of `fit`."""
    return lambda name, make=None: made_once(
        f"run of {name}", lambda out: fit(dataset, out, model=(make or METHODS[name])())
    )


@pytest.fixture
def rough_units(monkeypatch):
    """For runs that learn nothing. Measuring the units would take longer than their training."""
    monkeypatch.setattr(units, "_TASKS", 8)
    monkeypatch.setattr(units, "_LEAST_STEPS", 50)
