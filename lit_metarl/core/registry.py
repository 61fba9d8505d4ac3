"""Every method and family that has a name, without importing any.

One of ours is declared by its file in `configs/`. Another package adds its own through the entry point groups
`lit_metarl.methods` and `lit_metarl.families`, but cannot take one of our names.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.yaml_files import read_file

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class MethodEntry:
    """`layer` has its general settings. It suits the families that have all that it `takes`."""

    class_path: str
    idea: str
    learns_from: str
    takes: list[str]
    layer: dict[str, Any]
    #: For another package's.
    entry_point: EntryPoint | None = None


@dataclass(frozen=True)
class FamilyEntry:
    """`family` has its `class_path` and arguments, and `layers` its settings for `logs` and for `simulated` data."""

    family: dict[str, Any]
    task: str
    #: Of `tasks` or `one task`, `continuous` or `discrete`, `grid`, `images`, `logs`, `labels`, `general`, if known.
    has: list[str] | None
    layers: dict[str, dict[str, Any]]
    entry_point: EntryPoint | None = None

    def suits(self, method: MethodEntry) -> bool:
        return self.has is None or set(method.takes) <= set(self.has)


def _declared(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((path.stem, read_file(path, path)) for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem))


@cache
def own_methods() -> dict[str, MethodEntry]:
    return {
        name: MethodEntry(
            file["model"]["class_path"], file.pop("idea"), file.pop("learns_from"), file.pop("takes"), file
        )
        for name, file in _declared(SHIPPED)
    }


@cache
def own_families() -> dict[str, FamilyEntry]:
    return {
        name: FamilyEntry(file.pop("family"), file.pop("task"), file.pop("has"), file)
        for name, file in _declared(SHIPPED / "families")
    }


def _added(group: str, taken: Container[str]) -> Iterator[tuple[EntryPoint, str, str]]:
    for point in sorted(entry_points(group=f"lit_metarl.{group}"), key=lambda point: point.name):
        if point.name not in taken:
            yield point, f"{point.module}.{point.attr}", f"From the package {point.dist and point.dist.name}"


def methods() -> dict[str, MethodEntry]:
    added = _added("methods", own := own_methods())
    return own | {point.name: MethodEntry(path, origin, "", [], {}, point) for point, path, origin in added}


def families() -> dict[str, FamilyEntry]:
    added = _added("families", own := own_families())
    return own | {
        point.name: FamilyEntry({"class_path": path}, origin, None, {}, point) for point, path, origin in added
    }


def load_class(point: EntryPoint) -> Any:
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{point.name}: its entry point {point.value} cannot be imported ({error}). Reinstall its package."
        ) from error
