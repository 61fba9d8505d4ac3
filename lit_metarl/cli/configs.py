"""Finding and reading config files, as people really write them."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from lit_metarl.runtime.errors import InputError, suggest

MAX_CONFIG_BYTES = 2**20
_EXPONENT = r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+"
_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 and 6e5 as the numbers they are, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _number(loader: _Loader, node: yaml.ScalarNode) -> int | float:
    number = loader.construct_yaml_float(node)
    # A count may be written 6e5. Settings that take a float accept an int too.
    return int(number) if number.is_integer() and "e" in node.value.lower() else number


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_EXPONENT}$"), list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # A folder named by date.


def load_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


def shipped_names() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in SHIPPED.glob("*/*.yaml"))


def read_config(name: str) -> dict[str, Any]:
    """A config by path or by shipped name."""
    path = Path(name).expanduser()
    if not path.is_file():
        shipped = name.removesuffix(".yaml")
        if shipped not in shipped_names():
            raise InputError(f"{name}: neither a config file nor a shipped config. {suggest(shipped, shipped_names())}")
        path = SHIPPED / f"{shipped}.yaml"
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{name}: past the limit of {MAX_CONFIG_BYTES // 2**20} MiB for a config. Is it one?")
    try:
        config = load_yaml(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}. Correct it.") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: not readable as text. Save it as UTF-8.") from None
    if not isinstance(config, dict | None):
        raise InputError(f"{name}: a config must be `key: value` lines. See a run's config.yaml for an example.")
    return config or {}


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
        if joined and re.fullmatch(r"--(?!ckpt_path)[^=]+", joined[-1]) and not flag.startswith("-"):
            joined[-1] += f"={flag}"
        else:
            joined.append(flag)
    return [*(_as_flag(config) for config in configs if config), *map(_as_meant, joined)]


def _as_flag(config: dict[str, Any]) -> str:
    return f"--config={json.dumps(config, ensure_ascii=False, default=str)}"


def _as_meant(flag: str) -> str:
    """jsonargparse reads a flag's value as YAML, which misreads a folder called `a: b` and a count of 6e5."""
    key, _, value = flag.partition("=")
    if (folder := re.fullmatch(r"--(data|trainer)\.(?:init_args\.)?(\w+_dir)", key)) and value not in ("", "null"):
        section, name = folder.groups()
        return _as_flag({section: {"init_args": {name: value}} if section == "data" else {name: value}})
    if value == "null" and re.fullmatch(r"--(model|data)(\.\w+){2,}", key):
        # On its way into a nested part, the flag's null would become the text "None".
        section, *names = (name for name in key[2:].split(".") if name != "init_args")
        nested: Any = None
        for name in reversed(names):
            nested = {"init_args": {name: nested}}
        return _as_flag({section: nested})
    if key not in ("--out", "--ckpt_path") and re.fullmatch(rf"{_EXPONENT}|\[[-+.,\s\deE]*\]", value):
        return f"{key}={re.sub(_EXPONENT, lambda number: str(load_yaml(number[0])), value)}"
    return flag
