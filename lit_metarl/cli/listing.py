"""`list`, which needs no torch."""

import argparse
import csv
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from rich.table import Table

from lit_metarl.core import registry
from lit_metarl.core.configs import shipped_names
from lit_metarl.core.errors import InputError, suggest
from lit_metarl.core.process.console import console

_TOPICS = ("methods", "families", "configs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", help="methods, families, configs, or part of a config's name, such as grid.")


def measured() -> dict[str, dict[str, str]]:
    """By config: a `metric`, its mean `score` over so many `seeds`, any `oracle`'s, and the `seconds` of training."""
    with Path(__file__).with_name("measured.csv").open(encoding="utf-8", newline="") as file:
        return {row.pop("config"): row for row in csv.DictReader(file)}


def run(what: str | None) -> None:
    methods, families = registry.methods(), registry.families()
    if what in (None, "methods"):
        rows = ([name, own.class_path.rpartition(".")[2], own.learns_from, own.idea] for name, own in methods.items())
        _print("Methods", ["name", "class", "learns from", "idea"], rows)
    if what in (None, "families"):
        _print("Families", ["name", "a task is"], ([name, family.task] for name, family in families.items()))
    if what is None:
        pairs = groupby(sorted(name.split("/") for name in shipped_names() if "/" in name), lambda pair: pair[0])
        rows = ([f"{method}/", ", ".join(family for _, family in own)] for method, own in pairs)
        _print("Configs, for --config. A method's name alone gives its general settings", ["method", "family"], rows)
        _print_configs("Measured configs", sorted(measured()))
    elif what == "configs":
        _print_configs("Configs", shipped_names())
    elif what not in _TOPICS:
        if not (names := [name for name in shipped_names() if what in name]):
            raise InputError(f"No config has {what!r} in its name. {suggest(what, [*_TOPICS, *methods, *families])}")
        _print_configs("Configs", names)


def _print_configs(title: str, names: Sequence[str]) -> None:
    known, columns = measured(), ["metric", "score", "oracle", "seeds", "seconds"]
    rows = ([name, *(known.get(name, {}).get(column, "") for column in columns)] for name in names)
    _print(title, ["config", *columns], rows)
    console().print(
        "Seconds of training are on one or two CPU cores. A config without figures has not been run at length."
    )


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
