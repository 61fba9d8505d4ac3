"""Objects that remember their constructor arguments, so that a run can be rebuilt from plain data.

LightningCLI knows a run's config, but a run built in Python has none. Recording the arguments gives
both the same `config.yaml` and the same checkpoints.
"""

import functools
import importlib
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from lit_metarl.core.errors import InputError, suggest
from lit_metarl.core.limits import check_sizes


class Configurable:
    """Records the arguments of the outermost `__init__` in `settings`."""

    settings: dict[str, Any]

    def __init__(self) -> None:
        super().__init__()
        vars(self).setdefault("settings", {})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            cls.__init__ = _recording(cls.__init__)  # type: ignore[method-assign]


class InConfig(Configurable):
    """A callback whose settings have a section of their own in the run's config."""

    section: ClassVar[str]

    def config(self) -> dict[str, Any]:
        return describe(self.settings)


def _recording(initialise: Any) -> Any:
    signature = inspect.signature(initialise)

    @functools.wraps(initialise)
    def record(self: Configurable, *args: Any, **kwargs: Any) -> None:
        if "settings" not in vars(self):
            bound = signature.bind(self, *args, **kwargs)
            bound.apply_defaults()
            settings: dict[str, Any] = {}
            for name, value in list(bound.arguments.items())[1:]:
                kind = signature.parameters[name].kind
                if kind is inspect.Parameter.VAR_KEYWORD:
                    settings = _passed_on(type(self), record) | settings | value
                elif kind is not inspect.Parameter.VAR_POSITIONAL:
                    settings[name] = value
            vars(self)["settings"] = settings
            if type(self).__module__.startswith("lit_metarl."):
                check_sizes(settings)
        elif initialise.__module__.startswith("lit_metarl."):  # A user's class may mean something else by a name.
            check_sizes(signature.bind(self, *args, **kwargs).arguments)
        initialise(self, *args, **kwargs)

    return record


def _passed_on(kind: type, initialise: Any) -> dict[str, Any]:
    """The defaults that one of our constructors takes through `**settings`, which are those of its base class."""
    if not initialise.__module__.startswith("lit_metarl."):
        return {}
    owner = next(each for each in kind.__mro__ if vars(each).get("__init__") is initialise)
    base = owner.__mro__[1]
    passes_on = any(each.kind is each.VAR_KEYWORD for each in inspect.signature(base).parameters.values())
    return (_passed_on(base, inspect.getattr_static(base, "__init__")) if passes_on else {}) | defaults(base)


def defaults(kind: Callable[..., Any]) -> dict[str, Any]:
    """The default of each constructor argument that has one."""
    arguments = inspect.signature(kind).parameters.values()
    return {argument.name: argument.default for argument in arguments if argument.default is not argument.empty}


def class_path(kind: type) -> str:
    """The shallowest import path of a class, which stays valid when its file moves."""
    package = ".".join(kind.__module__.split(".")[:2])
    public = package.startswith("lit_metarl.") and kind.__name__ in getattr(
        importlib.import_module(package), "__all__", ()
    )
    return f"{package if public else kind.__module__}.{kind.__qualname__}"


def describe(value: Any) -> Any:
    """The value as plain data in LightningCLI's notation, fit for YAML and `weights_only` loading."""
    if isinstance(value, Configurable):
        return {"class_path": class_path(type(value)), "init_args": describe(value.settings)}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"The setting {value!r} cannot be saved with the run. "
        "Give constructors numbers, text, paths, lists and lit_metarl parts only."
    )


Part = TypeVar("Part", bound=Configurable)


def rebuild(description: Mapping[str, Any], base: type[Part]) -> Part:
    """The inverse of `describe`. Only subclasses of `base` are ever called."""
    path = str(description.get("class_path"))
    module, _, name = path.rpartition(".")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{path} cannot be imported ({error}). Check its spelling and PYTHONPATH.") from None
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{path} is not a {base.__name__}. Name a class that is one.")
    arguments = {
        key: rebuild(value, Configurable) if isinstance(value, Mapping) and "class_path" in value else value
        for key, value in description.get("init_args", {}).items()
    }
    known = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        for key in arguments.keys() - known.keys():
            raise InputError(f"{path} has no setting {key!r}. {suggest(key, known)}")
    try:
        return kind(**arguments)
    except TypeError as error:
        raise InputError(f"{path}: a setting is missing or has the wrong type ({error}). See its arguments.") from error


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config under the dotted keys that a user types, without `init_args`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
