"""Someone else's checkpoint is data: the config in it may name only the library's own classes, and no place to write.

A user's own runs are told apart by a signature, made with a secret that stays in their home.
"""

import hmac
import importlib
import json
import os
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.settings import Configurable

SECTIONS = (
    *("seed_everything", "model", "data", "trainer"),
    *("evaluation", "checkpoints", "latents", "plots", "videos", "graphs"),
)
_OWN_CLASS = re.compile(r"(lit_metarl\.(?:methods|learners|nn|data|envs)(?:\.[a-z]\w*)*)\.([A-Z]\w*)")
_IMPORT_PATH = re.compile(r"[^\W\d]\w*[.:]|[.:]\s*[^\W\d]")
#: The trainer's settings that take a class, and the words that they take besides.
_TRAINER_CLASSES = ("callbacks", "logger", "plugins", "profiler", "strategy", "accelerator")
_TRAINER_WORDS = ("auto", "cpu", "gpu", "cuda", "ddp", "simple")
#: Settings that take no class, so that a file which is named like one of their words is never read.
_ONLY_WORDS = ("splits", "protocols", "standardise", "test_tasks", "steps", "files_per_task", "actions", "task_list")
_PLACES_TO_WRITE = ("default_root_dir", "cache_dir")


def signature(config: Mapping[str, Any]) -> str | None:
    """None where the home cannot be written. Such a run's own classes need `trust_checkpoint`."""
    path = _secret_path()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Of runs that start together, each may append a secret, and all take the first.
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write("" if file.tell() else f"{secrets.token_hex(32)}\n")
    return _signed(config)


def _secret_path() -> Path:
    return platformdirs.user_config_path("lit_metarl") / "secret"


def _signed(config: Mapping[str, Any]) -> str | None:
    try:
        secret = _secret_path().read_bytes().partition(b"\n")[0]
    except OSError:
        return None
    return hmac.new(secret, json.dumps(config, default=repr).encode(), "sha256").hexdigest() if secret else None


def trusted_config(
    path: object, record: Mapping[str, Any], sections: Collection[str], *, trust: bool, named: Collection[str] = ()
) -> dict[str, Any]:
    """Those sections of a checkpoint's config, once they are safe to build from.

    Args:
        trust: Whether the user vouches for whatever it names.
        named: What they have named themselves, in a config or a flag.
    """
    config = {name: record["config"][name] for name in sections if name in record["config"]}
    if record["signature"] is not None and record["signature"] == _signed(record["config"]):
        return config
    config = _without_places(config)
    if not trust and (outside := [name for name in dict.fromkeys(_outside(config)) if name not in named]):
        raise InputError(
            f"{path}: names code outside lit_metarl ({listing(name[:100] for name in outside)}), and is not known to "
            "be a run of yours. If you trust it, give --trust_checkpoint, or in Python trust_checkpoint=True."
        )
    return config


def _without_places(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_places(part) for key, part in value.items() if not str(key).endswith(_PLACES_TO_WRITE)}


def _outside(value: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """The parser takes a class by a mapping, a bare path or name, YAML in a string, or a file. All count here."""
    if isinstance(value, Mapping):
        if keys[:1] == ("trainer",) and len(keys) == 2 and keys[1] in _TRAINER_CLASSES and "class_path" not in value:
            yield ".".join(keys)  # The parser would choose a class for these arguments.
        for key, part in value.items():
            yield from _outside(part, (*keys, *str(key).removesuffix("+").split(".")))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _outside(part, keys)
    elif isinstance(value, str) and not _is_harmless(value, keys):
        yield value


def _is_harmless(text: str, keys: tuple[str, ...]) -> bool:
    if keys[-1] == "class_path":
        return _is_own_class(text)
    if keys[0] == "trainer" and len(keys) == 2 and keys[1] in _TRAINER_CLASSES:
        return text in _TRAINER_WORDS
    if keys == ("data", "init_args", "data_dir"):
        return "class_path" not in text
    if keys[-1] in ("termination", "first_policy"):  # These import even a bare word.
        return (keys[-1], text) == ("termination", "never")
    # os.path takes text of any length.
    names_a_file = keys[-1] not in _ONLY_WORDS and os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
    return not (_IMPORT_PATH.search(text) or "class_path" in text or names_a_file)


def _is_own_class(path: str) -> bool:
    if not (match := _OWN_CLASS.fullmatch(path)):
        return False
    try:
        kind = getattr(importlib.import_module(match[1]), match[2])
    except (ImportError, AttributeError):
        return False
    return isinstance(kind, type) and issubclass(kind, Configurable)
