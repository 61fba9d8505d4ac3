"""Finding, building and calling a user's Gymnasium environment."""

import copy
import random
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from logging import Logger
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec

from lit_metarl.core.errors import InputError

Factory = Callable[..., gymnasium.Env]
_LIBRARIES = (str(Path(__file__).parents[2]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_DRAWING = np.random.Generator | np.random.RandomState | random.Random | torch.Generator | gymnasium.Space
_OPAQUE = (
    _DRAWING | gymnasium.Env | EnvSpec | Logger | type | ModuleType | FunctionType | MethodType | str | int | float
)
_MOST_ITEMS = 50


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


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Its wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def seed_globally(seed: int) -> None:
    """Many environments draw from the global generators, so those are seeded before every call into one."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(int(seed))
    torch.default_generator.manual_seed(int(seed))


def held_by(env: gymnasium.Env) -> Iterator[tuple[str, Any]]:
    """All layers' attributes by their paths, and what lies a few levels down in dicts, lists and plain objects."""

    def inside(owner: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
        listed = dict(enumerate(owner[:_MOST_ITEMS])) if isinstance(owner, list | tuple) else None
        parts = owner if isinstance(owner, dict) else listed or getattr(owner, "__dict__", {})
        for key, value in islice(parts.items(), _MOST_ITEMS if prefix else None):
            yield f"{prefix}{key}", value
            if depth and not isinstance(value, _OPAQUE):
                yield from inside(value, f"{prefix}{key}.", depth - 1)

    return (pair for layer in layers(env) for pair in inside(layer, "", depth=2))


def start_episode(env: gymnasium.Env, seed: int) -> Any:
    """Its first observation. Generators and spaces that it keeps of its own are seeded too.

    Left alone, one with a fixed seed would give every instance the same episodes, and one without could not be resumed.
    """
    seed_globally(seed)
    held = [value for name, value in held_by(env) if isinstance(value, _DRAWING) and name != "_np_random"]
    for generator, own in zip(held, np.random.SeedSequence(seed).generate_state(len(held)).tolist(), strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            (generator.manual_seed if isinstance(generator, torch.Generator) else generator.seed)(own)
    env.unwrapped.np_random = np.random.default_rng(seed)  # Its `reset` may not pass the seed on.
    return env.reset(seed=seed)[0]


@contextmanager
def calling(name: str) -> Iterator[None]:
    """Say where the environment raised whatever it does, and leave the global generators as they were."""
    numpys, pythons, torchs = np.random.get_state(), random.getstate(), torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        place = _place(error, only_users=True) or _place(error, only_users=False)
        raise InputError(f"{name}: raised {type(error).__name__}: {error}{place}. Mend it or its settings.") from error
    finally:
        np.random.set_state(numpys)  # noqa: NPY002
        random.setstate(pythons)
        torch.set_rng_state(torchs)


def _place(error: BaseException, *, only_users: bool) -> str:
    """The innermost line outside this package, and if asked outside all that is installed."""
    skipped = ("<", *(_LIBRARIES if only_users else _LIBRARIES[:1]))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(skipped)]
    # Gymnasium raises a constructor's errors anew.
    earlier = _place(error.__context__, only_users=only_users) if error.__context__ and not frames else ""
    return f" (at {frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name})" if frames else earlier
