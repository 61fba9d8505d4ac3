"""From the names that a user gives tasks in a config to their indices in a table."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lit_metarl.core.errors import InputError, listing, suggest


def indices_of(root: Path, names: list[str], given: Iterable[object]) -> list[int]:
    known = {str(int(name)): index for index, name in enumerate(names) if name.isdecimal()}  # YAML reads 007 as 7.
    known |= {name: index for index, name in enumerate(names)}
    wanted = list(map(str, given))
    for name in (name for name in wanted if name not in known):
        raise InputError(f"{root}: has no task {name!r}. {suggest(name, names)}")
    return [known[name] for name in wanted]


def parameters_by_index(root: Path, names: list[str], parameters: Any) -> Any:
    """A list, which is in the order of the names already, stays as it is."""
    if not isinstance(parameters, Mapping):
        return parameters
    given = dict(zip(indices_of(root, names, parameters), parameters.values(), strict=True))
    if missing := [name for index, name in enumerate(names) if index not in given]:
        raise InputError(f"task_parameters lacks {listing(missing)}. Give each task's.")
    return [given[index] for index in range(len(names))]
