"""Package exports that load on first use, so that commands which need no torch do not wait for it."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str, **homes: str) -> Callable[[str], Any]:
    """A module `__getattr__` that fetches each name from the submodule given for it, or is that submodule."""

    def fetch(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = importlib.import_module(f"{package}.{homes[name]}")
        return home if homes[name] == name else getattr(home, name)

    return fetch
