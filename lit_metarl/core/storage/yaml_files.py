"""Reading config files, as people really write them."""

import re
from codecs import BOM_UTF8
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from lit_metarl.core.errors import InputError
from lit_metarl.core.limits import DEEPEST, check_extent
from lit_metarl.core.storage.runs import CONFIG, HEADERS
from lit_metarl.core.storage.upgrades import upgrade_config

MAX_CONFIG_BYTES = 2**20
EXPONENT = r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+"
_EARLIER_RUN = re.compile(rf"{HEADERS[CONFIG]}lit-metarl 0\.[123]\.".encode())


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 and 6e5 as the numbers they are, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and keys.setdefault(key.value, key) is not key:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _number(loader: _Loader, node: yaml.ScalarNode) -> int | float:
    number = loader.construct_yaml_float(node)
    # A count may be written 6e5. Settings that take a float accept an int too.
    return int(number) if number.is_integer() and "e" in node.value.lower() else number


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int:
    return int(node.value) if node.value.isdecimal() else loader.construct_yaml_int(node)  # 010 is ten, and no octal.


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{EXPONENT}$"), list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # A folder named by date.


def _parts(node: yaml.Node) -> Any:
    return [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value


def _is_remark(line: bytes) -> bool:
    return line.strip()[:1] in (b"", b"#")


def _drop_empty_sections(node: yaml.Node, lines: list[bytes], top: bool = True) -> None:
    """A section whose keys are all commented out would read as null, and erase what earlier configs say."""

    def is_empty(key: yaml.Node, value: yaml.Node) -> bool:
        if isinstance(value, yaml.MappingNode):
            had_keys = bool(value.value)
            _drop_empty_sections(value, lines, top=False)
            return had_keys and not value.value
        if value.value != "" or not value.tag.endswith(":null"):
            return False
        below = (lines[number] for number in range(key.start_mark.line + 1, len(lines)))
        comments = (re.match(rb"\s*#?[# ]*", line) for line in takewhile(_is_remark, below) if line.strip())
        indented = any(comment and comment.end() > key.start_mark.column + 2 for comment in comments)
        return top or key.value == "init_args" or indented

    if isinstance(node, yaml.MappingNode):
        node.value = [pair for pair in node.value if not is_empty(*pair)]


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    return {str(key.value): value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def _keep_names_as_typed(config: yaml.Node) -> None:
    """A table's task or column may be called NO, 1.10 or 12:30, which YAML would read as False, 1.1 and 750."""
    data = _entries(_entries(config).get("data"))
    settings = data | _entries(data.get("init_args"))
    headers = [*_entries(settings.get("columns")).values()]
    lists = [*headers, *(settings.get(f"{split}_tasks") for split in ("train", "val", "test"))]
    names = headers + [name for own in lists if isinstance(own, yaml.SequenceNode) for name in own.value]
    if isinstance(tasks := settings.get("task_parameters"), yaml.MappingNode):
        names += [name for name, _ in tasks.value]
    for name in names:
        if name.tag.endswith((":bool", ":float", ":int")) and not re.fullmatch(rf"-?\d+|{EXPONENT}", str(name.value)):
            name.tag = _Loader.DEFAULT_SCALAR_TAG


def load_yaml(text: str | bytes, owner: object = "A value") -> Any:
    loader = _Loader(text)
    try:
        node = loader.get_single_node()
    except RecursionError:
        raise InputError(f"{owner}: past the limit of {DEEPEST} levels. Make it flatter.") from None
    if node is None:
        return None
    check_extent(owner, node, _parts)
    _drop_empty_sections(node, (text.encode() if isinstance(text, str) else text).splitlines())
    _keep_names_as_typed(node)
    return loader.construct_document(node)


def read_file(path: Path, name: object) -> dict[str, Any]:
    """A config file. Messages call it by `name`."""
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{name}: past the limit of {MAX_CONFIG_BYTES // 2**20} MiB for a config. Is it one?")
    try:
        config = load_yaml(content := path.read_bytes(), name)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}. Correct it.") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: not readable as text. Save it as UTF-8.") from None
    if not isinstance(config, dict | None):
        raise InputError(f"{name}: a config must be `key: value` lines. See a run's config.yaml for an example.")
    if config and _EARLIER_RUN.match(content.removeprefix(BOM_UTF8)):
        upgrade_config(config)
    return config or {}
