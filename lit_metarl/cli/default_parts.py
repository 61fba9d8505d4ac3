"""Lets a key change one setting of a method's default part, and leave the rest of that part as the method has it.

The parser knows only each class's own defaults. RL²'s policy, for one, is an `ActorCritic` with others. So where a key
reaches into a part that nothing has named yet, the method's own part is spelt out before it.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from lit_metarl import learners, methods, nn
from lit_metarl.cli.arguments import settings_in
from lit_metarl.core.errors import InputError
from lit_metarl.core.settings import Configurable, class_path, describe, flatten, rebuild


def with_default_parts(arguments: list[str]) -> Iterator[str]:
    """Of what `as_arguments` gives."""
    classes: dict[str, str | None] = {}
    for argument in arguments:
        settings = {key: value for key, value in settings_in(argument).items() if key.split(".")[0] == "model"}
        named = {key.removesuffix(".class_path"): value for key, value in settings.items()}
        replaced = {key: value for key, value in named.items() if isinstance(value, str | None)}
        classes |= replaced
        for key in named:
            names = key.split(".")
            for depth in range(2, len(names)):
                owner, place = ".".join(names[: depth - 1]), ".".join(names[:depth])
                if classes.get(place) is None and (part := _default_part(classes.get(owner), names[depth - 1])):
                    inner = flatten({place: part})
                    inner = {key.removesuffix(".class_path"): inner[key] for key in inner if key.endswith("class_path")}
                    classes |= inner | {key: value for key, value in replaced.items() if value}
                    yield f"--config={json.dumps(_nested(names[:depth], part, classes))}"
        yield argument


def _default_part(owner: str | None, name: str) -> Mapping[str, Any] | None:
    if owner is None:
        return None
    public = (getattr(package, owner) for package in (methods, learners, nn) if owner in package.__all__)
    with suppress(InputError):  # It may have arguments without defaults, or not exist.
        built = rebuild({"class_path": next(map(class_path, public), owner)}, Configurable)
        return describe(part) if isinstance(part := built.settings.get(name), Configurable) else None
    return None


def _nested(names: list[str], part: Mapping[str, Any], classes: Mapping[str, str | None]) -> dict[str, Any]:
    config = {names[-1]: part}
    for depth in reversed(range(1, len(names))):
        config = {names[depth - 1]: {"class_path": classes[".".join(names[:depth])], "init_args": config}}
    return config
