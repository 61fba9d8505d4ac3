"""The `lit-metarl` command. Torch loads only once the cheap checks have passed."""

import argparse
import atexit
import errno
import gc
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from lit_metarl import __version__
from lit_metarl.core.errors import InputError, TrainingDiverged, suggest
from lit_metarl.core.process.closing import close_all
from lit_metarl.core.process.signals import end_with_sweep

__all__ = ["main"]

COMMANDS = {
    "collect": "Write a goal_idx dataset from a scripted or learned policy.",
    "inspect": "Sum up a dataset and list its problems.",
    "fit": "Train a method, or resume a run.",
    "validate": "Score a checkpoint on its validation tasks.",
    "test": "Score a checkpoint on its test tasks. Given a run's folder, score all its checkpoints.",
    "score": "Score a run in tasks, or on logs, that it has not had.",
    "sweep": "Train and test every combination of configs, overrides and seeds.",
    "report": "Compare runs, in a page with figures and tables.",
    "play": "Film a checkpoint adapting to a task.",
    "export": "Write a checkpoint's agent as ONNX graphs.",
    "list": "Show the methods, families and configs.",
    "completion": "Print a script for shell completion.",
}
TRUST_HELP = "Import the classes that someone else's checkpoint names. Those of your own runs need no flag."
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake in its input exits with status 2, and a failed run with 1."""
    if "_ARGCOMPLETE" in os.environ:
        from lit_metarl.cli.completion import complete

        complete(os.environ["COMP_LINE"])
    if arguments is None:
        # Importing torch and Lightning makes millions of objects. Sweeping them for cycles would take a second
        # at the start, and another at the exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        threading.excepthook = _report_thread
    end_with_sweep()
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, TrainingDiverged, OSError) as error:
        print(f"error: {_explained(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", str(error))):
            raise
        print("error: Out of memory. Lower the sizes of the networks, batches or evaluation.", file=sys.stderr)
        sys.exit(1)
    finally:
        close_all()


def _report_thread(ended: threading.ExceptHookArgs) -> None:
    """A full disk ends TensorBoard's thread. Its writer raises that again in ours, where it gets one line."""
    if getattr(ended.exc_value, "errno", None) not in _DISK_IS_FULL:
        threading.__excepthook__(ended)


def _explained(error: Exception) -> str:
    if not (isinstance(error, OSError) and error.errno in _DISK_IS_FULL):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}The disk is full. Checkpoints and datasets are as they were. Free some space, and run this again."


def plain_commands() -> dict[str, tuple[Callable[[argparse.ArgumentParser], None], Callable[..., None]]]:
    """Those that read no config themselves: what adds their arguments to a parser, and what runs them."""
    from lit_metarl.cli import completion, listing, results

    return {
        "score": (results.score_arguments, results.score),
        "sweep": (results.sweep_arguments, results.sweep),
        "report": (results.report_arguments, results.report),
        "play": (results.play_arguments, results.play),
        "export": (results.export_arguments, results.export),
        "list": (listing.add_arguments, listing.run),
        "completion": (completion.add_arguments, completion.run),
    }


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
    elif command in ("fit", "validate", "test") and {"-h", "--help"} & set(rest):
        from lit_metarl.cli.usage import print_usage

        print_usage(command)
    elif command in ("fit", "validate", "test"):
        from lit_metarl.cli.request import read_request
        from lit_metarl.core.process.slurm import requeueing_before_training

        request = read_request(command, rest)
        with requeueing_before_training() if command == "fit" else nullcontext():
            from lit_metarl.cli.training import run

            run(request)
    else:
        add_arguments, act = plain_commands()[command]
        own = argparse.ArgumentParser(f"lit-metarl {command}", description=COMMANDS[command], allow_abbrev=False)
        # Before Python 3.14, -5e-2 would be taken for a flag, and argparse has no setting for that.
        own._negative_number_matcher = re.compile(r"-\.?\d")
        add_arguments(own)
        if command == "sweep":
            known, flags = own.parse_known_args(rest)
            act(**vars(known), flags=flags)
        else:
            act(**vars(own.parse_args(rest)))
