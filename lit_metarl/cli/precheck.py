"""Finds the usual mistakes in a run's settings before torch is loaded: a key that does not exist, and a wrong value.

It refuses only what the parser or a constructor is sure to refuse, in their words. The rest is left to them.
"""

import ast
import math
import re
from itertools import product
from typing import Any, TypeVar

from lit_metarl.cli.arguments import as_arguments, settings_in
from lit_metarl.cli.sources import Setting, exported, settings_of
from lit_metarl.core import registry
from lit_metarl.core.configs import General
from lit_metarl.core.errors import InputError, require_choice, require_range, suggest
from lit_metarl.core.rules import Problem

Value = TypeVar("Value")
#: The sections whose class is always the same.
SECTIONS = {
    name.lower(): name for name in ("Evaluation", "Checkpoints", "Latents", "Plots", "Videos", "Graphs", "Trainer")
}
_OTHER_KEYS = ("model", "data", "seed_everything", "ckpt_path", "start_from", "trust_checkpoint", "print_config")
#: The parser's own words.
_SPECIAL = {"class_path", "init_args", "dict_kwargs", "help", "config"}
_NUMBER = re.compile(r"[-+.\d_eE]+|[-+]?\.?(inf|nan)", re.IGNORECASE)


def precheck(configs: list[dict[str, Any]], flags: list[str], whole: bool = False) -> None:
    """They are `whole` if no checkpoint adds its settings.

    General settings choose some parts by the problem, so a key is wrong only if it is for every kind of problem.
    """
    errors = []
    for discrete, images in product([False, True], repeat=2):
        problem = Problem(discrete=discrete, images=images)
        chosen = [own.for_problem(problem, {})[0] if isinstance(own, General) else own for own in configs]
        try:
            return _check(as_arguments(chosen, flags), whole)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def no_such_key(key: str, known: list[str]) -> str:
    if key == "data.data_dir" and "data.family" in known:
        return "This method needs a simulator, and reads no data_dir. Give data.family, or for logs use unicorn."
    return f"There is no key {key!r}. {suggest(key, known)}"


def _check(arguments: list[str], whole: bool) -> None:
    classes, final = dict(SECTIONS), dict[str, tuple[Any, Setting]]()
    for argument in filter(re.compile(r"--[\w.]+=").match, arguments):
        given = {key.removesuffix(".class_path"): value for key, value in settings_in(argument).items()}
        for key, value in sorted(given.items()):  # So a part comes before its own settings.
            if key not in SECTIONS and classes.get(key) != (name := _name(value)):  # Another part takes this place.
                classes = _outside(key, classes) | {key: name}
                final = _outside(key, final)
            if setting := _setting_at(key, classes):
                final[key] = value, setting
    for key, (value, setting) in final.items():
        _check_value(key, value, setting)
    if whole:
        _check_nothing_is_missing(classes.get("data", ""), " ".join(arguments))


def _check_nothing_is_missing(data_module: str, given: str) -> None:
    for name, setting in (settings_of(data_module) or {}).items():
        if not setting.default and name not in given:
            raise InputError(f"data.{name} is missing. Give it in a config, or as --data.{name}.")


def _outside(part: str, by_key: dict[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in by_key.items() if not f"{key}.".startswith(f"{part}.")}


def _name(value: Any) -> str:
    """Of the library's class that it stands for, if it may."""
    found = re.fullmatch(r"(?:lit_metarl\.([\w.]+)\.)?([A-Z]\w+)", value) if isinstance(value, str) else None
    if found and (known := exported(found[1])) and found[2] not in known:
        raise InputError(f"lit_metarl.{found[1]} has no class {found[2]!r}. {suggest(found[2], known)}")
    return found[2] if found else ""


def _setting_at(key: str, classes: dict[str, str]) -> Setting | None:
    """The key's, if that can be told."""
    names = key.split(".")
    if names[0] not in (*SECTIONS, *_OTHER_KEYS, *_SPECIAL):
        inner = [f"{section}.{name}" for section, kind in SECTIONS.items() for name in settings_of(kind) or ()]
        raise InputError(no_such_key(key, [*_OTHER_KEYS, *inner]))
    for depth in range(1, len(names)):
        owner = ".".join(names[:depth])
        if (settings := settings_of(classes.get(owner, ""))) is None or names[depth] in _SPECIAL:
            continue
        if names[depth] not in settings:
            raise InputError(no_such_key(key, [f"{owner}.{name}" for name in settings]))
        if depth == len(names) - 1:
            return settings[names[depth]]
    return None


def _check_value(key: str, value: Any, setting: Setting) -> None:
    kind = re.sub(r"Optional\[(.*)\]|(.*) \| None", r"\1\2", setting.annotation)
    number = isinstance(value, int | float) and not isinstance(value, bool)
    word = isinstance(value, str) and value.lower() not in ("none", "null") and not _NUMBER.fullmatch(value)
    refused = {
        "bool": number,
        "int": word or (number and math.isfinite(value) and value % 1),
        "float": word,
        "Sequence[int]": word and value.isalpha(),
    }
    if refused.get(kind):
        raise InputError(
            f"{key}: Expected a {kind.partition('[')[0]}. Got value: {value}. See --help for what is accepted."
        )
    if key == "data.family" and word and re.fullmatch(r"(?!.*-v\d)[a-z\d_-]+", value):  # No class or Gymnasium id.
        require_choice("family", value, registry.families())
    if word and re.fullmatch(r"Literal\[[^\]]*\]", kind):
        choices = ast.literal_eval(kind.removeprefix("Literal"))
        if value not in choices and all(isinstance(choice, str) for choice in choices):
            raise InputError(f"{key} cannot be {value!r}. {suggest(value, choices)}")
    if number and kind in ("int", "float") and (kind == "float" or isinstance(value, int)):
        for bounds in setting.ranges:
            require_range(*bounds, **{key.rpartition(".")[2]: float(value) if kind == "float" else value})
