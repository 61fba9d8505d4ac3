"""The `lit-metarl` command. Torch loads only once the cheap checks have passed."""

import argparse
import sys
from collections.abc import Sequence

from lit_metarl import __version__
from lit_metarl.runtime.errors import InputError, TrainingDiverged, suggest

__all__ = ["main"]

COMMANDS = {
    "collect": "Write a goal_idx dataset from a scripted or learned policy.",
    "inspect": "Sum up a dataset and list its problems.",
    "fit": "Train a method, or resume a run.",
    "validate": "Score a checkpoint on its validation tasks.",
    "test": "Score a checkpoint on its test tasks.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake in its input exits with status 2, and a failed run with 1."""
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (InputError, TrainingDiverged, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "lit-metarl",
        description="Meta-reinforcement learning on PyTorch Lightning.",
        epilog="Each command has a --help of its own.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if arguments and not arguments[0].startswith("-") and arguments[0] not in COMMANDS:
        raise InputError(f"There is no command {arguments[0]!r}. {suggest(arguments[0], COMMANDS)}")
    command, rest = parser.parse_args(arguments[:1]).command, arguments[1:]

    if command in ("collect", "inspect"):
        from lit_metarl.cli import datasets

        getattr(datasets, command)(rest)
    else:
        from lit_metarl.cli.request import read_request

        request = read_request(command, rest)

        from lit_metarl.cli.training import run

        run(request)
