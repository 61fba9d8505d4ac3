"""From configs and flags, as people type them, to what jsonargparse understands."""

import argparse
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from yaml import YAMLError

from lit_metarl.core.configs import read_config
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage.yaml_files import EXPONENT, load_yaml


def take_configs(arguments: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """The configs that the arguments name, in order, and the other arguments."""
    parser = argparse.ArgumentParser("lit-metarl", add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    known, flags = parser.parse_known_args(arguments)
    return [read_config(name) for name in known.config], flags


def as_arguments(configs: Sequence[dict[str, Any]], flags: Sequence[str]) -> list[str]:
    """For jsonargparse, where later arguments win. So a flag beats a config wherever it was typed."""
    joined: list[str] = []
    for flag in flags:
        is_value = not flag.startswith("-") or re.match(r"-\.?\d", flag)
        if joined and re.fullmatch(r"--(?!ckpt_path|start_from)[^=]+", joined[-1]) and is_value:
            joined[-1] += f"={flag}"
        else:
            joined.append(flag)
    return [*(_as_flag(config) for config in configs if config), *map(_as_meant, joined)]


def settings_in(argument: str) -> dict[str, Any]:
    """What one of the arguments that `as_arguments` gives sets, by dotted key."""
    key, _, text = argument.removeprefix("--").partition("=")
    try:
        value = json.loads(text) if key == "config" else load_yaml(text, f"--{key}")
    except (YAMLError, json.JSONDecodeError):
        return {}  # The parser has the better message.
    flat = flatten(value if key == "config" else {key: value})
    return {str(name).replace(".init_args", ""): leaf for name, leaf in flat.items()}


def _as_flag(config: dict[str, Any]) -> str:
    return f"--config={json.dumps(config, ensure_ascii=False, default=str)}"


def _as_meant(flag: str) -> str:
    """jsonargparse reads a flag's value as YAML, which misreads the folder `a: b`, the task NO and a count of 6e5."""
    key, _, value = flag.partition("=")
    if (folder := re.fullmatch(r"--(data|trainer)\.(?:init_args\.)?(\w+_dir)", key)) and value not in ("", "null"):
        section, name = folder.groups()
        return _as_flag({section: {"init_args": {name: value}} if section == "data" else {name: value}})
    if tasks := re.fullmatch(r"--data\.(?:init_args\.)?(\w+_tasks)=(\[[\w\s,.:-]*\])", flag):
        with suppress(YAMLError):  # The parser has the message for that.
            return _as_flag(load_yaml(f"data:\n init_args:\n  {tasks[1]}: {tasks[2]}"))
    if value == "null" and re.fullmatch(r"--(model|data)(\.\w+){2,}", key):
        # On its way into a nested part, the flag's null would become the text "None".
        section, *names = (name for name in key[2:].split(".") if name != "init_args")
        nested: Any = None
        for name in reversed(names):
            nested = {"init_args": {name: nested}}
        return _as_flag({section: nested})
    if key not in ("--out", "--ckpt_path", "--start_from") and re.fullmatch(rf"{EXPONENT}|\[[-+.,\s\deE]*\]", value):
        return f"{key}={re.sub(EXPONENT, lambda number: str(load_yaml(number[0])), value)}"
    return flag
