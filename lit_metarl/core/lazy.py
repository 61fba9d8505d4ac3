"""Modules that load on first use, so that commands which do not need them do not wait for them."""

import importlib
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from typing import Any

from lit_metarl.core.errors import InputError


def lazy_exports(package: str, **homes: str) -> Callable[[str], Any]:
    """A module `__getattr__` that fetches each name from the submodule given for it, or is that submodule."""

    def fetch(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = importlib.import_module(f"{package}.{homes[name]}")
        return home if homes[name] == name else getattr(home, name)

    return fetch


def from_extra(module: str, extra: str, user: object = "This family") -> Any:
    """A module that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f'{user} needs {module}. In your clone, run: pip install ".[{extra}]"') from None


def from_torchrl(module: str) -> Any:
    """One of TorchRL's modules. Loading it takes half a second, so that waits until a run needs it.

    It would also choose how the whole program starts processes, and warn if that has been chosen.
    """
    if "torchrl" not in sys.modules:
        start_method = multiprocessing.get_start_method(allow_none=True)
        with warnings.catch_warnings(action="ignore"):
            importlib.import_module("torchrl")
        multiprocessing.set_start_method(start_method, force=True)
    return importlib.import_module(f"torchrl.{module}")
