"""The arguments of `collect` and `inspect`. They are spelt out so that --help needs no torch."""

import sys
from argparse import SUPPRESS
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from lit_metarl import workflows
from lit_metarl.cli import COMMANDS
from lit_metarl.cli.configs import as_arguments, take_configs
from lit_metarl.cli.parsing import STRICT, plain_errors
from lit_metarl.data.writer import check_destination
from lit_metarl.runtime.console import console
from lit_metarl.runtime.errors import InputError

_FAMILY = "A family's name, or its class_path and init_args."
_TASK_LIST = "Whose tasks: focal, csro or gentle."


def collect(arguments: list[str]) -> None:
    parser = _parser(
        "collect",
        family=(str | dict[str, Any], _FAMILY),
        out=(str, "The dataset's folder. By default data/<family>."),
        task_list=(str | None, _TASK_LIST),
        task_count=(int, "How many tasks. By default 100."),
        episodes=(int, "Files per task and quality. By default 50."),
        qualities=(list[str], "Any of [random, medium, expert]. By default all."),
        noise=(float, "Standard deviation of the action noise. By default 0.5."),
        seed=(int, "Seeds the noise and the starts. By default 0."),
    )
    parser.add_argument("--overwrite", type=bool, nargs="?", const=True, default=SUPPRESS, help="Replace a dataset.")
    parser.add_argument("-c", "--config", action="config", help="A path or a shipped name. Several may be stacked.")
    settings = _parse(parser, as_arguments(*take_configs(arguments)))
    if "family" not in settings:
        raise InputError("collect needs a family. Give --config, such as collect/sparse-point-robot, or --family.")
    if "out" in settings:  # Before torch loads.
        check_destination(Path(settings["out"]).expanduser(), settings.get("overwrite", False))
    print(f"Wrote {workflows.collect(**settings)}")


def inspect(arguments: list[str]) -> None:
    parser = _parser(
        "inspect",
        family=(str | dict[str, Any], f"Check the logs against it. {_FAMILY}"),
        task_list=(str, _TASK_LIST),
        task_count=(int, "The length of that list."),
        observation_size=(int, "Where the columns of flat files part, if that cannot be worked out."),
    )
    parser.add_argument("data_dir", type=str, help="The folder that holds goal_idx0, goal_idx1, ...")
    inspection = workflows.inspect(**_parse(parser, arguments))
    console().print(inspection)
    if inspection.problems:
        sys.exit(1)


def _parser(command: str, **options: tuple[Any, str]) -> ArgumentParser:
    parser = ArgumentParser(prog=f"lit-metarl {command}", description=COMMANDS[command], **STRICT)
    for name, (kind, summary) in options.items():
        parser.add_argument(f"--{name}", type=kind, default=SUPPRESS, help=summary)
    return parser


def _parse(parser: ArgumentParser, arguments: list[str]) -> dict[str, Any]:
    with plain_errors(parser):
        settings = parser.parse_args(arguments).as_dict()
    settings.pop("config", None)
    return settings
