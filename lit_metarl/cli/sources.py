"""What constructors take, read from their source. Importing them would load torch, which takes seconds."""

import ast
import re
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import lit_metarl

_PACKAGES = ("methods", "learners", "nn", "data", "envs", "callbacks")


class Setting(NamedTuple):
    annotation: str
    default: str
    #: The (low, high) of each `require_range` that it always passes through.
    ranges: list[tuple[float, ...]]


@cache
def _files() -> dict[str, list[Path]]:
    """By the name of a class, those that define one."""
    root, lightning = Path(lit_metarl.__file__).parent, find_spec("pytorch_lightning")
    paths = [path for package in _PACKAGES for path in (root / package).rglob("*.py")]
    paths += [Path(lightning.origin).parent / "trainer/trainer.py"] if lightning and lightning.origin else []
    files = defaultdict(list)
    for path in paths:
        for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.MULTILINE):
            files[name].append(path)
    return dict(files)


@cache
def _definition(name: str, beside: str) -> ast.ClassDef | None:
    """Of several with that name, the one in the file of the class `beside`."""
    paths = _files().get(name, [])
    paths = [path for path in paths if len(paths) == 1 or path in _files().get(beside, [])]
    nodes = ast.parse(paths[0].read_text("utf-8")).body if len(paths) == 1 else []
    return next((node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name), None)


def _constructor(kind: ast.ClassDef) -> ast.FunctionDef | None:
    return next((node for node in kind.body if isinstance(node, ast.FunctionDef) and node.name == "__init__"), None)


def docstring(name: str) -> str:
    """The constructor's, or else the class's."""
    kind = _definition(name, name)
    return (kind and (ast.get_docstring(_constructor(kind) or kind) or ast.get_docstring(kind))) or ""


@cache
def settings_of(name: str, beside: str = "") -> dict[str, Setting] | None:
    """Of one of the library's classes, or Lightning's Trainer. None if its source does not tell."""
    if (kind := _definition(name, beside)) is None:
        return None
    constructor, own = _constructor(kind), {}
    if constructor is not None:
        given = constructor.args
        defaults = [None] * (len(given.args) - len(given.defaults)) + [*given.defaults, *given.kw_defaults]
        for argument, default in list(zip([*given.args, *given.kwonlyargs], defaults, strict=True))[1:]:
            texts = (ast.unparse(node) if node else "" for node in (argument.annotation, default))
            own[argument.arg] = Setting(next(texts), next(texts), _ranges(constructor, argument.arg))
        if given.kwarg is None:
            return own
    inherited = next(filter(None, (settings_of(ast.unparse(base), name) for base in kind.bases)), None)
    return inherited and inherited | own


def _ranges(constructor: ast.FunctionDef, name: str) -> list[tuple[float, ...]]:
    calls = [node.value for node in constructor.body if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)]
    return [
        tuple(ast.literal_eval(bound) for bound in call.args)
        for call in calls
        if ast.unparse(call.func) == "require_range"
        and all(isinstance(bound, ast.Constant) for bound in call.args)
        and any(keyword.arg == ast.unparse(keyword.value) == name for keyword in call.keywords)
    ]


def exported(package: str) -> list[str] | None:
    """The classes that `lit_metarl.<package>` offers, if it is one of those whose classes a config names."""
    if package not in _PACKAGES:
        return None
    source = (Path(lit_metarl.__file__).parent / package / "__init__.py").read_text("utf-8")
    return re.findall(r'"([A-Z]\w+)"', source)
