"""The arguments of `collect` and `inspect`. They are spelt out so that --help needs no torch."""

import re
import sys
from argparse import SUPPRESS
from functools import partial
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from lit_metarl import workflows
from lit_metarl.cli import COMMANDS, TRUST_HELP
from lit_metarl.cli.arguments import as_arguments, take_configs
from lit_metarl.cli.parsing import STRICT, plain_errors
from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.process.console import console, quieten_lightning
from lit_metarl.data.datasets.writer import check_destination

_FAMILY = "A family's name, or its class_path and init_args."
_FAMILY_FLAG = re.compile("--family(=|$)")
_SCRIPT_FLAG = re.compile("(^| )--(qualities|noise|policy[= ]scripted)")
_TASK_LIST = "Whose tasks: such as focal, csro, gentle or ldm."
_SWITCHES = {
    "from_buffer": "Write a PEARL checkpoint's replay.",
    "overwrite": "Replace a dataset.",
    "trust_checkpoint": TRUST_HELP,
}
#: Each key's type and help.
_Options = dict[str, tuple[Any, str]]
_COLLECT: _Options = {
    "family": (str | dict[str, Any], _FAMILY),
    "out": (str, "The dataset's folder. By default data/<family>."),
    "task_list": (str | None, _TASK_LIST),
    "task_count": (int, "How many tasks. By default 100."),
    "episodes": (int, "Files per task and quality or stage. By default 50."),
    "policy": (
        str | None,
        "scripted, wandering, q-learning, or SAC: per-task or conditioned. By default the first that it can be of "
        "scripted and conditioned.",
    ),
    "qualities": (list[str], "Any of [random, medium, expert]. By default all."),
    "noise": (float, "Standard deviation of the action noise. By default 0.5."),
    "margin": (float, "How far a wanderer's aims reach beyond the tasks, as a share of their range. By default 0."),
    "updates": (int, "How long SAC trains. By default 100000."),
    "stages": (int, "At how many points of that it writes episodes, or a Q-learner's episodes. By default 5."),
    "learner": (dict[str, Any], "Arguments of its SoftActorCritic, such as --learner.discount 0.9."),
    "replay": (dict[str, Any], "Arguments of its OffPolicyDataModule."),
    "seed": (int, "Seeds the training, the noise and the starts. By default 0."),
    "accelerator": (str, "Where SAC trains: cpu or cuda. By default a CUDA device if there is one."),
}
_INSPECT: _Options = {
    "columns": (dict[str, Any], "For a table: which headers hold the task, episode, observation, action and reward."),
    "family": (str | dict[str, Any], f"Check the logs against it. {_FAMILY}"),
    "task_list": (str, _TASK_LIST),
    "task_count": (int, "The length of that list."),
    "task_parameters": (list[float | list[float]] | dict[Any, Any], "Each folder's or name's task."),
    "action_bounds": (list[float | list[float]], "The lowest and the highest logged action. By default [-1, 1]."),
    "observation_size": (int, "Where the columns of flat files part, if that cannot be worked out."),
    "action_choices": (int | list[int | list[Any]], "For discrete actions: the options of each, or their number."),
    "action_size": (int, "Confirms that flat files hold no done flag, where a column looks like one."),
    "episode_limit": (int, "The collector's time limit. Shorter episodes ended in a terminal state."),
}


def _collect_parser() -> ArgumentParser:
    parser = _parser("collect", _COLLECT)
    parser.add_argument("--ckpt_path", type=str, nargs="+", default=SUPPRESS, help="Write from trained checkpoints.")
    for name, summary in _SWITCHES.items():
        parser.add_argument(f"--{name}", type=bool, nargs="?", const=True, default=SUPPRESS, help=summary)
    parser.add_argument("-c", "--config", action="config", help="A path or a shipped name. Several may be stacked.")
    return parser


def collect(arguments: list[str]) -> None:
    configs, flags = take_configs(arguments)
    # jsonargparse fails to replace one plain `class_path` mapping by another, so it sees only the last.
    for earlier, config in enumerate(configs):
        if any("family" in later for later in configs[earlier + 1 :]) or any(map(_FAMILY_FLAG.match, flags)):
            config.pop("family", None)
    _give_way_to_script(configs, flags)
    settings = _parse(_collect_parser(), as_arguments(configs, flags), keys("collect"))
    checkpoints = settings.pop("ckpt_path", None)
    if checkpoints and (unused := sorted(settings.keys() - {"out", "episodes", "seed", *_SWITCHES})):
        raise InputError(f"ckpt_path brings its own family, tasks and policy. Leave out {listing(unused)}.")
    if not checkpoints and (idle := sorted(settings.keys() & {"from_buffer", "trust_checkpoint"})):
        raise InputError(f"{idle[0]} needs a run. Give its last.ckpt as --ckpt_path.")
    if not checkpoints and "family" not in settings:
        raise InputError("collect needs a family. Give --config, such as collect/sparse-point-robot, or --family.")
    if "out" in settings:  # Before torch loads.
        check_destination(Path(settings["out"]).expanduser(), settings.get("overwrite", False))
    write = partial(workflows.collect_from, checkpoints) if checkpoints else workflows.collect
    quieten_lightning()
    print(f"Wrote {write(**settings)}")


def _give_way_to_script(configs: list[dict[str, Any]], flags: list[str]) -> None:
    """Asking for the scripted controller beats all that earlier configs say of a learned policy."""
    asks = [config.get("policy") == "scripted" or bool(config.keys() & {"qualities", "noise"}) for config in configs]
    asks.append(bool(_SCRIPT_FLAG.search(" ".join(flags))))
    for earlier, config in enumerate(configs):
        if any(asks[earlier + 1 :]) and config.get("policy") != "scripted":
            for key in ("policy", "updates", "stages", "learner", "replay"):
                config.pop(key, None)


def inspect(arguments: list[str]) -> None:
    parser = _parser("inspect", _INSPECT)
    parser.add_argument("data_dir", type=str, nargs="?", help="A table, or a folder of tables or of goal_idx0, ...")
    parser.add_argument("-c", "--config", help="A config for `fit`, whose data settings are used.")
    configs, flags = take_configs(arguments)
    settings = {key: value for config in configs for key, value in _data_settings(config).items()}
    settings |= {key: value for key, value in _parse(parser, flags, keys("inspect")).items() if value is not None}
    if "data_dir" not in settings:
        raise InputError("inspect needs logs. Give their file or folder, or a --config that names it.")
    inspection = workflows.inspect(**settings)
    console().print(inspection)
    if inspection.problems:
        sys.exit(1)


def _data_settings(config: dict[str, Any]) -> dict[str, Any]:
    data = config.get("data") or {}
    return {key: value for key, value in (data | data.get("init_args", {})).items() if key in (*_INSPECT, "data_dir")}


def keys(command: str) -> list[str]:
    return [*_COLLECT, "ckpt_path", *_SWITCHES, "print_config"] if command == "collect" else [*_INSPECT]


def _parser(command: str, options: _Options) -> ArgumentParser:
    parser = ArgumentParser(prog=f"lit-metarl {command}", description=COMMANDS[command], **STRICT)
    for name, (kind, summary) in options.items():
        parser.add_argument(f"--{name}", type=kind, default=SUPPRESS, help=summary)
    return parser


def _parse(parser: ArgumentParser, arguments: list[str], known: list[str]) -> dict[str, Any]:
    with plain_errors(known):
        settings = parser.parse_args(arguments).as_dict()
    settings.pop("config", None)
    return settings
