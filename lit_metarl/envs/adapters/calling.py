"""Finding, building and calling a user's Gymnasium environment."""

import copy
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium

from lit_metarl.core.errors import InputError
from lit_metarl.envs.adapters.generators import leaving_globals, seed_globally

Factory = Callable[..., gymnasium.Env]
_LIBRARIES = (str(Path(__file__).parents[2]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def name_of(env: str | Factory) -> str:
    """An id or an import path. A lambda's or a local class's names it, but cannot be imported."""
    if isinstance(env, str):
        return env
    if not hasattr(env, "__qualname__"):
        raise InputError(f"env is {env!r}. Give an id, a class or a function that builds one, and any `arguments`.")
    return f"{env.__module__}.{env.__qualname__}"


def find_factory(env: str | Factory, time_limit: int | None) -> Factory:
    if not isinstance(env, str):
        return env
    by_id = partial(gymnasium.make, env, time_limit, disable_env_checker=True)
    if env in gymnasium.registry or re.fullmatch(r"[^.:]*|.*-v\d+|.*/.*", env):
        return by_id
    try:
        found = resolve_name(env)
    except (ImportError, AttributeError, ValueError) as error:
        if ":" in env and not isinstance(error, ImportError):
            return by_id  # A module, and then an id that it registers.
        raise InputError(f"{env} cannot be imported ({error}). Check its spelling and PYTHONPATH.") from None
    module, _, name = env.partition(":")
    if module != env and any(spec.name == name and not spec.namespace for spec in gymnasium.registry.values()):
        return by_id
    if not callable(found) or (isinstance(found, type) and not issubclass(found, gymnasium.Env)):
        raise InputError(f"{env} is not a gymnasium.Env. Name a class that is one, or a function that builds one.")
    return found


def build(name: str, factory: Factory, arguments: Mapping[str, Any]) -> gymnasium.Env:
    seed_globally(0)  # So that instances differ in nothing but their task.
    try:
        env = factory(**copy.deepcopy(dict(arguments)))
    except (ImportError, gymnasium.error.Error) as error:
        if _place(error, only_users=True):
            raise
        raise InputError(f"{name} cannot be imported ({error}). Check its spelling and PYTHONPATH.") from None
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} is not a gymnasium.Env, and gave a {type(env).__name__}. Let it build one.")
    return env


class Blame:
    """A context that says where the environment raised whatever it does. Every step enters one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, InputError):
            place = _place(error, only_users=True) or _place(error, only_users=False)
            raised = f"{type(error).__name__}: {error}{place}"
            raise InputError(f"{self._name}: raised {raised}. Mend it or its settings.") from error


@contextmanager
def calling(name: str) -> Iterator[None]:
    """For any call that may seed the global generators, or draw from them."""
    with leaving_globals(), Blame(name):
        yield


def _place(error: BaseException, *, only_users: bool) -> str:
    """The innermost line outside this package, and if asked outside all that is installed."""
    skipped = ("<", *(_LIBRARIES if only_users else _LIBRARIES[:1]))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(skipped)]
    # Gymnasium raises a constructor's errors anew.
    earlier = _place(error.__context__, only_users=only_users) if error.__context__ and not frames else ""
    return f" (at {frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name})" if frames else earlier
