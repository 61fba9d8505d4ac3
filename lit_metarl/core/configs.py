"""From a name or a path to a config. A shipped one is put together from layers, of which the later win.

| Name | Layers |
|---|---|
| `<method>` | `configs/<method>.yaml` |
| `<method>/<family>` | That, `configs/families/<family>.yaml`, and any `configs/<method>/<family>.yaml` |
| `<method>/<family>-paper` | The classes' own defaults, and `configs/<method>/<family>-paper.yaml` |

A layer leaves `init_args` out. It may name another that it `extends`, and `default` takes an earlier layer's key back.
A method's `discrete` and `images` sections are added for the families that have those.
"""

import sys
from collections.abc import Collection, Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

from lit_metarl.core import registry
from lit_metarl.core.errors import InputError, suggest
from lit_metarl.core.registry import SHIPPED, FamilyEntry, MethodEntry
from lit_metarl.core.storage.yaml_files import read_file

Layer = dict[str, Any]
_FROM_LOGS = ("lit_metarl.data.OfflineDataModule", "lit_metarl.data.SelfLabellingDataModule")
#: For another package's method, unless its settings say otherwise.
_UPDATES = 1000


def read_config(name: str) -> dict[str, Any]:
    """A config by path or by shipped name, in LightningCLI's notation."""
    path, shipped = Path(name).expanduser(), name.removesuffix(".yaml")
    if path.is_file():
        if not path.resolve().is_relative_to(SHIPPED.resolve()):
            return _whole_config(path, name)
        shipped = path.resolve().relative_to(SHIPPED.resolve()).with_suffix("").as_posix()
    if shipped not in tuned_names() and shipped not in (names := shipped_names()):
        raise InputError(f"{name}: neither a config file nor a shipped config. {suggest(shipped, names)}")
    return spelt_out(reduce(_overlaid, _layers(shipped), {}))


def _whole_config(path: Path, name: str) -> dict[str, Any]:
    if "extends" in (config := read_file(path, name)):
        raise InputError(
            f"{name}: is only one layer of a shipped config. Give that config's name, and your changes after it."
        )
    return config


@cache
def tuned_names() -> tuple[str, ...]:
    """The names that have a file of their own in a method's folder, or in `collect`."""
    folders = [*registry.own_methods(), "collect"]
    return tuple(f"{folder}/{path.stem}" for folder in folders for path in sorted((SHIPPED / folder).glob("*.yaml")))


def shipped_names() -> list[str]:
    methods, families = registry.methods(), registry.families()
    pairs = (
        f"{method}/{family}" for method in methods for family in families if families[family].suits(methods[method])
    )
    return sorted({*methods, *pairs, *tuned_names()})


def _layers(name: str) -> Iterator[Layer]:
    method, _, variant = name.partition("/")
    # Looking through the installed packages takes a while, and none of them has a part in a tuned config.
    own = name in tuned_names()
    families = registry.own_families() if own else registry.families()
    methods = registry.own_methods() if own else registry.methods()
    family = _family_of(variant, families)
    if method == "collect":
        yield {"family": family}
    else:
        general = _general_layer(methods[method], (family and families[family].has) or ())
        paper = variant.endswith("-paper") and variant != family
        yield {part: {"class_path": general[part]["class_path"]} for part in ("model", "data")} if paper else general
        if family is not None:
            yield from _family_layers(family, families[family], general["data"]["class_path"] in _FROM_LOGS, paper)
    if own:
        yield from _with_bases(read_file(SHIPPED / f"{name}.yaml", name), SHIPPED / method)


def _family_of(variant: str, families: Collection[str]) -> str | None:
    """Of `cheetah-vel-paper` it is `cheetah-vel`, and not `cheetah`."""
    return max((family for family in families if f"{variant}-".startswith(f"{family}-")), key=len, default=None)


def general_config(method: str, has: Collection[str]) -> dict[str, Any]:
    """A method's general settings, for a problem that has `discrete` actions, `images`, both or neither."""
    return spelt_out(_general_layer(registry.methods()[method], has))


def _general_layer(method: MethodEntry, has: Collection[str]) -> Layer:
    general: Layer = reduce(_overlaid, _general_layers(method), {})
    sections = {name: general.pop(name, {}) for name in ("discrete", "images")}
    return reduce(_overlaid, (section for name, section in sections.items() if name in has), general)


def _general_layers(method: MethodEntry) -> Iterator[Layer]:
    if method.entry_point is None:
        yield from _with_bases(method.layer, SHIPPED)
        return
    kind = registry.load_class(method.entry_point)
    if not hasattr(kind, "needs"):
        raise InputError(f"{method.class_path} is no method. Let its entry point name a subclass of Method.")
    beside = Path(str(sys.modules[kind.__module__].__file__)).with_name(f"{method.entry_point.name}.yaml")
    own = read_file(beside, beside) if beside.is_file() else {}
    # Only an instance is sure to know its needs.
    data = own.get("data", {}).get("class_path") or f"lit_metarl.data.{kind().needs.data_module}"
    yield {"model": {"class_path": method.class_path}, "data": {"class_path": data}, "trainer": {"max_steps": _UPDATES}}
    yield own


def _family_layers(name: str, family: FamilyEntry, from_logs: bool, paper: bool) -> Iterator[Layer]:
    yield {"data": {"data_dir": f"data/{name}", "family": name} if from_logs else {"family": name}}
    if not paper:
        yield family.layers.get("logs" if from_logs else "simulated", {})


def _with_bases(layer: Layer, folder: Path) -> Iterator[Layer]:
    if "extends" in layer:
        path = folder / f"{layer['extends']}.yaml"
        yield from _with_bases(read_file(path, path), folder)
    yield {key: value for key, value in layer.items() if key != "extends"}


def _overlaid(below: Any, above: Any) -> Any:
    """A part that is given another class keeps none of its settings."""
    if not isinstance(above, dict):
        return above
    below = below if isinstance(below, dict) else {}
    if len({part["class_path"] for part in (below, above) if "class_path" in part}) > 1:
        below = {}
    above = {key: value for key, value in above.items() if key != "init_args"} | above.get("init_args", {})
    joined = below | {key: _overlaid(below.get(key), value) for key, value in above.items()}
    return {key: value for key, value in joined.items() if value != "default"}


def spelt_out(layer: Any) -> Any:
    """With each part's settings under `init_args`."""
    if not isinstance(layer, dict):
        return layer
    settings = {key: spelt_out(value) for key, value in layer.items() if key != "class_path"}
    if "class_path" not in layer:
        return settings
    return {"class_path": layer["class_path"]} | ({"init_args": settings} if settings else {})
