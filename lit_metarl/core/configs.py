"""From a name or a path to a config. A shipped one is put together from layers, of which the later win.

| Name | Layers |
|---|---|
| `<method>` | `configs/<method>.yaml`, with its `general` section on top |
| `<method>/<family>` | That file, `configs/families/<family>.yaml`, and any `configs/<method>/<family>.yaml` |
| `<method>/<family>-paper` | The classes' own defaults, and `configs/<method>/<family>-paper.yaml` |

A layer leaves `init_args` out. It may name another that it `extends`, and `default` takes an earlier layer's key back.
A method's `discrete` and `images` sections are added for the problems that have those. Its `general` section is for the
families that have `general`, and another package's. There, `$name` stands for one of the rules in `rules.py`.
A method whose file has its `budget` at the top has no such section, and follows the rules in every family.
"""

import sys
from collections.abc import Collection, Iterator, Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

from lit_metarl.core import registry
from lit_metarl.core.errors import InputError, suggest
from lit_metarl.core.registry import SHIPPED, FamilyEntry, MethodEntry
from lit_metarl.core.rules import Problem, Rules
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage.yaml_files import read_file

Layer = dict[str, Any]
_FROM_LOGS = ("lit_metarl.data.OfflineDataModule", "lit_metarl.data.SelfLabellingDataModule")
#: For another package's method, unless its settings say otherwise.
_UPDATES = 1000
_SECTIONS = ("general", "discrete", "images")


class General(dict[str, Any]):
    """A method's general settings, for a stand-in until `for_problem` gives them for the real one."""

    def __init__(self, method: MethodEntry, above: Layer) -> None:
        self._method, self._above = method, above
        super().__init__(self.for_problem(Problem(), {})[0])

    def for_problem(self, problem: Problem, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The config, and by dotted key what the rules have chosen. `given` has the user's settings in that form."""
        has = {"general": True, "discrete": problem.discrete, "images": problem.images}
        layer = _overlaid(_method_layer(self._method, [name for name in has if has[name]]), self._above)
        rules = Rules(problem, layer.pop("budget", _UPDATES), {**flatten(self._above), **given})
        ruled = {key: value[1:] for key, value in flatten(layer).items() if str(value).startswith("$")}
        chosen = {key: rules.value(name) for key, name in ruled.items()}
        return spelt_out(with_values(layer, chosen)), chosen


def with_values(layer: Layer, values: Mapping[str, Any], prefix: str = "") -> Layer:
    """A copy in which the values under some dotted keys are others."""
    return {
        key: with_values(value, values, prefix if key == "init_args" else f"{prefix}{key}.")
        if isinstance(value, dict)
        else values.get(f"{prefix}{key}", value)
        for key, value in layer.items()
    }


def read_config(name: str) -> dict[str, Any]:
    """A config by path or by shipped name, in LightningCLI's notation."""
    path, shipped = Path(name).expanduser(), name.removesuffix(".yaml")
    if path.is_file():
        if not path.resolve().is_relative_to(SHIPPED.resolve()):
            return _whole_config(path, name)
        shipped = path.resolve().relative_to(SHIPPED.resolve()).with_suffix("").as_posix()
    if shipped not in tuned_names() and shipped not in (names := shipped_names()):
        raise InputError(f"{name}: neither a config file nor a shipped config. {suggest(shipped, names)}")
    method, _, family = shipped.partition("/")
    families = registry.own_families()
    own = families.get(_family_of(family, families) or "" if shipped in tuned_names() else family)
    ruled = (own and "general" in (own.has or ())) or _has_only_rules(method)
    whole = method == "collect" or (shipped in tuned_names() and family.endswith("-paper"))
    if whole or ((shipped in tuned_names() or own) and not ruled):
        return spelt_out(reduce(_overlaid, _layers(shipped), {}))
    return General(registry.methods()[method], reduce(_overlaid, [*_layers(shipped)][1:], {}))


def _has_only_rules(method: str) -> bool:
    return (entry := registry.own_methods().get(method)) is not None and "budget" in _method_layer(entry, ())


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
        general = _method_layer(methods[method], (family and families[family].has) or ())
        paper = variant.endswith("-paper") and variant != family
        yield {part: {"class_path": general[part]["class_path"]} for part in ("model", "data")} if paper else general
        if family is not None:
            yield from _family_layers(family, families[family], general["data"]["class_path"] in _FROM_LOGS, paper)
    if own:
        yield from _with_bases(read_file(SHIPPED / f"{name}.yaml", name), SHIPPED / method)


def _family_of(variant: str, families: Collection[str]) -> str | None:
    """Of `cheetah-vel-paper` it is `cheetah-vel`, and not `cheetah`."""
    return max((family for family in families if f"{variant}-".startswith(f"{family}-")), key=len, default=None)


def _method_layer(method: MethodEntry, has: Collection[str]) -> Layer:
    """With those of its sections that apply. The general one may add to the other two."""
    files = list(_method_layers(method))
    layers = [{key: value for key, value in file.items() if key not in _SECTIONS} for file in files]
    general = [file.get("general", {}) for file in files] if "general" in has else []
    layers += [{key: value for key, value in section.items() if key not in _SECTIONS} for section in general]
    layers += [each.get(name, {}) for name in _SECTIONS[1:] if name in has for each in [*files, *general]]
    return reduce(_overlaid, layers, {})


def _method_layers(method: MethodEntry) -> Iterator[Layer]:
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
    # A benchmark is spelt out, so that one flag can choose another of its games.
    given = family.family if "general" in (family.has or ()) else name
    yield {"data": {"data_dir": f"data/{name}", "family": given} if from_logs else {"family": given}}
    if not paper:
        yield family.layers.get("logs" if from_logs else "simulated", {})


def _with_bases(layer: Layer, folder: Path) -> Iterator[Layer]:
    if "extends" in layer:
        path = folder / f"{layer['extends']}.yaml"
        yield from _with_bases(read_file(path, path), path.parent)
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
