"""The settings that follow from a command's problem: the general ones, and a split for weights that have a past."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser, Namespace

from lit_metarl.cli.arguments import as_arguments, settings_in
from lit_metarl.cli.request import Request
from lit_metarl.core.configs import General, with_values
from lit_metarl.core.rules import Problem
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.methods.record import Lineage
from lit_metarl.workflows.choosing import problem_of, unseen_split


def fit_to_problem(
    parser: ArgumentParser, configs: list[dict[str, Any]], request: Request
) -> tuple[list[dict[str, Any]], str]:
    """The configs with the rules applied, and what to tell the user of that."""
    places = [index for index, config in enumerate(configs) if isinstance(config, General)]
    if not places:
        return configs, ""
    general, given = configs[places[-1]], given_settings(configs[places[-1] + 1 :], request.flags)
    assert isinstance(general, General)
    problem = problem_of(_data(parser, general["model"], configs, request.flags))
    config, chosen = general.for_problem(problem, given)
    if earlier := request.found or request.named:
        # A run keeps what was chosen at its start, also if it is extended or the rules change.
        stored = flatten(read_checkpoint(Path(earlier))[RECORD]["config"])
        chosen |= {key: stored[key] for key in chosen if key in stored}
    configs = [with_values(config, chosen) if each is general else each for each in configs]
    return configs, _told(problem, {key: value for key, value in chosen.items() if key not in given})


def held_out_anew(parser: ArgumentParser, configs: list[dict[str, Any]], request: Request) -> dict[str, Any]:
    """A config whose held-out tasks are new to the weights that a run starts from, unless the user has chosen them."""
    assert request.start is not None
    data = _data(parser, configs[0]["model"], configs, request.flags)
    if not data or {"data.test_tasks", "data.val_tasks"} & given_settings(request.configs, request.flags).keys():
        return {}
    return {"data": {"init_args": unseen_split(data, Lineage.of(read_checkpoint(request.start)[RECORD]).seen)}}


def given_settings(configs: list[dict[str, Any]], flags: list[str]) -> dict[str, Any]:
    return {key: value for argument in as_arguments(configs, flags) for key, value in settings_in(argument).items()}


def _data(parser: ArgumentParser, model: Any, configs: list[dict[str, Any]], flags: list[str]) -> dict[str, Any]:
    """Only the data's settings are parsed, since which keys the model has depends on the problem."""
    sections = [{"model": model}, *({"data": config["data"]} for config in configs if "data" in config)]
    own = [flag for flag in as_arguments([], flags) if _sets_only_data(flag) and ".help" not in flag]
    try:
        parsed = parser.parse_args([*as_arguments(sections, []), *own])
    except ArgumentError:  # Parsing all of it will say why, unless it is only asked for its help.
        return {}
    return load_yaml(parser.dump(Namespace(data=parsed.data), skip_validation=True))["data"]


def _sets_only_data(argument: str) -> bool:
    return {key.split(".")[0] for key in settings_in(argument)} == {"data"}


def _told(problem: Problem, chosen: Mapping[str, Any]) -> str:
    width = max(map(len, chosen), default=0)
    lines = [f"  {key:<{width}}  {value}" for key, value in chosen.items() if value is not None]
    return "\n".join([f"For {problem}, the general settings choose:", *lines]) if lines else ""
