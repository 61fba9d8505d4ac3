"""`list`, which needs no torch."""

import argparse
from collections.abc import Iterable, Sequence

from rich.table import Table

from lit_metarl.core.errors import InputError, suggest
from lit_metarl.core.process.console import console
from lit_metarl.core.storage.configs import shipped_names
from lit_metarl.workflows import catalogue

_TOPICS = ("methods", "families", "configs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", help="methods, families, configs, or part of a config's name, such as grid.")


def run(what: str | None) -> None:
    if what in (None, "methods"):
        rows = ([name, *about] for name, about in catalogue.METHODS.items())
        _print("Methods", ["name", "class", "learns from", "idea"], rows)
    if what in (None, "families"):
        _print("Families", ["name", "a task is"], catalogue.FAMILIES.items())
    if what is None:
        rows = ([f"{method}/", ", ".join(names)] for method, names in catalogue.configs_by_method())
        _print("Configs, for --config", ["method", "family"], rows)
        _print_configs("Measured configs", sorted(catalogue.measured()))
    elif what == "configs":
        _print_configs("Configs", shipped_names())
    elif what not in _TOPICS:
        if not (names := [name for name in shipped_names() if what in name]):
            known = [*_TOPICS, *catalogue.METHODS, *catalogue.FAMILIES]
            raise InputError(f"No config has {what!r} in its name. {suggest(what, known)}")
        _print_configs("Configs", names)


def _print_configs(title: str, names: Sequence[str]) -> None:
    known, columns = catalogue.measured(), ["metric", "score", "oracle", "seeds", "seconds"]
    rows = ([name, *(known.get(name, {}).get(column, "") for column in columns)] for name in names)
    _print(title, ["config", *columns], rows)
    console().print("Seconds of training are on one or two CPU cores. A config without figures is only smoke-tested.")


def _print(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*columns, title=title, title_justify="left", title_style="bold", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    output = console()
    output.width = output.width if output.is_terminal else 120
    output.print(table, soft_wrap=False)
    output.line()
