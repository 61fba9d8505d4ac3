"""Which of a table's headers hold which part of a transition."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lit_metarl.core.errors import InputError, listing, require_choice, suggest

#: As the user gives it: for each role a header, or a list of them.
Columns = Mapping[str, Any]
#: For each role that a table has, its headers.
Roles = dict[str, list[str]]
SEVERAL = ("observation", "action", "next_observation")
ROLES = ("task", "episode", "time", *SEVERAL, "reward", "terminated", "truncated")


def plain(header: str) -> str:
    """Without what people type in different ways: letter case, and the separators between words."""
    return re.sub(r"[\s_.-]+", " ", header.casefold()).strip()


def given_roles(columns: Columns | None) -> Roles:
    roles = {}
    for role, given in (columns or {}).items():
        require_choice("A key of columns", role, ROLES)
        headers = [str(header) for header in (given if isinstance(given, list | tuple) else [given])]
        if given is not None and not (len(headers) == 1 or (headers and role in SEVERAL)):
            raise InputError(
                f"columns.{role} is {given}. Give {'one header or more' if role in SEVERAL else 'one header'}."
            )
        roles[role] = [] if given is None else headers
    return roles


def _usual(role: str, headers: Sequence[str]) -> list[str]:
    """Such as `reward`, or `observation_0` and `Observation x`."""
    pattern = role.replace("_", " ?") + (r"s?([ \d\[:(].*)?" if role in SEVERAL else "")
    return [header for header in headers if re.fullmatch(pattern, plain(header))]


def likeness(headers: Sequence[str], given: Roles) -> int:
    """How many roles a row names, which tells the header from a title above it."""
    found = set(map(plain, headers))
    return sum(
        any(plain(name) in found for name in given[role]) if role in given else bool(_usual(role, headers))
        for role in ROLES
    )


def place_of(where: str, headers: Sequence[str], name: str) -> int:
    """The index of the one column of that name. `where` is the file and its header's row."""
    exact = [index for index, header in enumerate(headers) if header.strip() == name.strip()]
    places = exact or [index for index, header in enumerate(headers) if plain(header) == plain(name)]
    if not places:
        raise InputError(f"{where}: has no column {name!r}. {suggest(name, [each for each in headers if each])}")
    if len(places) > 1:
        numbers = listing(place + 1 for place in places)
        raise InputError(
            f"{where}: the column {name!r} is ambiguous, as the columns {numbers} have that name. Rename one."
        )
    return places[0]


def find_roles(where: str, headers: Sequence[str], given: Roles, *, file_is_task: bool) -> Roles:
    """The user's headers, and the usual names for the roles that they have left out."""
    roles = {role: [headers[place_of(where, headers, name)].strip() for name in names] for role, names in given.items()}
    free = [header.strip() for header in headers if not any(header.strip() in own for own in roles.values())]
    roles = {role: own for role in ROLES if (own := roles.get(role, _usual(role, free)))}
    optional = {"task": file_is_task, "episode": "terminated" in roles or "truncated" in roles}
    for role in ("task", "episode", "observation", "action", "reward"):
        if role not in roles and not optional.get(role):
            raise InputError(
                f"{where}: has no column {role!r}. "
                f"Say in columns.{role} which of {listing(filter(None, free), 30)} it is."
            )
    for role, own in roles.items():
        if len(own) > 1 and role not in SEVERAL:
            raise InputError(f"{where}: the {role} is ambiguous, as {listing(own)} could be it. Set columns.{role}.")
    _check_apart(where, roles)
    return roles | _next_in_order(where, roles, named="next_observation" in given)


def in_order_of(known: Roles, roles: Roles) -> Roles:
    """Where a role has the `known` headers in another order, they are put in that one."""
    ordered = dict(roles)
    for role, headers in known.items():
        if sorted(own := [*map(plain, roles[role])]) == sorted(wanted := [*map(plain, headers)]):
            for each in {role, f"next_{role}"} & roles.keys():
                ordered[each] = [roles[each][own.index(header)] for header in wanted]
    return ordered


def names_time(header: str) -> bool:
    return bool(re.fullmatch(r"(date ?)?time( ?stamp| ?step)?|date|step|hour|minute|second|t", plain(header)))


def _check_apart(where: str, roles: Roles) -> None:
    """An agent may see the time, but never the task."""
    headers = [header for role, own in roles.items() for header in own if role != "time"]
    for header in (header for header in headers if headers.count(header) > 1):
        uses = [role for role, own in roles.items() for each in own if each == header]
        raise InputError(f"{where}: the column {header!r} is given as {' and as '.join(uses)}. Give it once.")


def _next_in_order(where: str, roles: Roles, *, named: bool) -> Roles:
    if (following := roles.get("next_observation")) is None:
        return {}
    if len(following) != len(observed := roles["observation"]):
        raise InputError(
            f"{where}: has {len(observed)} observation column(s), but {len(following)} for the next observation "
            f"({listing(following)}). Give one for each in columns.next_observation, or set that to null."
        )
    by_name = {plain(header).removeprefix("next").strip(): header for header in following}
    paired = not named and by_name.keys() == set(map(plain, observed))
    return {"next_observation": [by_name[plain(header)] for header in observed] if paired else following}


def table_files(root: Path) -> list[Path]:
    """The file itself, or those directly in a folder. A spreadsheet's lock files and hidden ones are left out."""
    paths = sorted(root.iterdir()) if root.is_dir() else [root]
    tables = (path for path in paths if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".pq") and path.is_file())
    return [path for path in tables if path == root or not path.name.startswith((".", "~$"))]
