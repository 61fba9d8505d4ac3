"""`score`, `sweep`, `report`, `play` and `export`. Their arguments are spelt out so that --help needs no torch."""

import argparse
import sys
from contextlib import suppress
from typing import Any

import yaml

import lit_metarl
from lit_metarl import workflows
from lit_metarl.cli import TRUST_HELP
from lit_metarl.core.errors import InputError
from lit_metarl.core.process.console import console, quieten_lightning
from lit_metarl.core.storage.yaml_files import load_yaml

_CHECKPOINT = "A checkpoint, or a run's folder for its best one."


def score_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ckpt_path", required=True, help=_CHECKPOINT)
    parser.add_argument("--tasks", help="A list of tasks for the simulator, such as [[0.5, 1], [0, 1]] or [{g: 20}].")
    parser.add_argument(
        "--family", help="That simulator's name, or its class_path and init_args. By default the run's."
    )
    parser.add_argument("--data_dir", help="In place of tasks: a table or a folder of logs, to estimate returns from.")
    parser.add_argument("--columns", help="That table's headers, if they are not those of the run's own.")
    parser.add_argument("--out", help="A JSON file for the scores.")
    _permissions(parser)


def score(**settings: Any) -> None:
    for key, kind in {"tasks": list, "family": str | dict, "columns": dict}.items():
        if (text := settings[key]) is not None:
            with suppress(yaml.YAMLError):
                settings[key] = load_yaml(text, f"--{key}")
            if not isinstance(settings[key], kind):
                raise InputError(f"--{key} is {text}. Write it in YAML, as --help shows.")
    console().print(workflows.score(**settings))


def sweep_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any other flag goes to every run, such as --trainer.max_steps 100, or a --config to stack."
    parser.add_argument("configs", nargs="+", metavar="CONFIG", help="Paths or shipped names, before any other flag.")
    parser.add_argument("--out", required=True, help="The folder for all runs.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="By default 0 1 2.")
    parser.add_argument(
        "--vary", nargs="+", action="append", default=[], metavar=("KEY", "VALUE"), help="A key and its values to try."
    )
    parser.add_argument("--stage", choices=["test", "validate"], default="test", help="What ends each run.")
    parser.add_argument("--jobs", type=int, help="Runs at a time. By default one per GPU, or as the cores allow.")
    parser.add_argument("--threads", type=int, default=1, help="CPU threads of each run. By default 1.")


def sweep(vary: list[list[str]], **settings: Any) -> None:
    values = {key: own for key, *own in vary}
    if len(values) < len(vary):
        raise InputError("--vary names a key twice. Give all its values at once.")
    result = workflows.sweep(vary=values, share_array=True, **settings)
    print(f"{len(result.finished)} run(s) are finished in {settings['out']}")
    if result.failed:
        sys.exit(f"error: {len(result.failed)} run(s) failed. See their log.txt. The same command tries again.")


def report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="Run folders, or folders with runs below them.")
    parser.add_argument("--out", required=True, help="The report's folder.")
    parser.add_argument("--metrics", nargs="+", default=[], help="By default each protocol's return in the test tasks.")


def report(**settings: Any) -> None:
    written = workflows.report(**settings)
    for flag in written.flags:
        print(f"warning: {flag}", file=sys.stderr)
    print(f"Wrote {written.page}")
    if written.problems:
        raise InputError("\n".join(["The report leaves these out:", *written.problems]))


def play_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ckpt_path", required=True, help=_CHECKPOINT)
    parser.add_argument("--out", help="An .mp4 or .gif file. By default it plays in a window.")
    parser.add_argument("--task", type=int, help="A task's index. By default the middle test task.")
    parser.add_argument("--parameters", nargs="+", type=float, help="In place of that, any task's parameters.")
    parser.add_argument("--protocol", help="offline, online, non_prior or shifted. By default the run's first.")
    parser.add_argument("--episodes", type=int, help="By default as many as the run evaluates.")
    parser.add_argument("--data_dir", help="Where an offline run's dataset lies, if it has moved.")
    _permissions(parser)


def _permissions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="Replace what is already there.")
    parser.add_argument("--trust_checkpoint", action="store_true", help=TRUST_HELP)


def play(**settings: Any) -> None:
    film = workflows.play
    quieten_lightning()
    film(**settings)
    if settings["out"]:
        print(f"Wrote {settings['out']}")


def export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ckpt_path", required=True, help=_CHECKPOINT)
    parser.add_argument("--out", required=True, help="The folder for its graphs.")
    _permissions(parser)


def export(ckpt_path: str, out: str, overwrite: bool, trust_checkpoint: bool) -> None:
    agent = lit_metarl.load_agent(ckpt_path, trust_checkpoint=trust_checkpoint)
    print(f"Wrote {agent.export_onnx(out, overwrite=overwrite)}")
