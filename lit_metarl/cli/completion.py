"""Shell completion, through argcomplete. It must answer at once, so it knows only what can be told without torch."""

import argparse
import contextlib
from collections.abc import Sequence
from typing import Any

import argcomplete
from argcomplete.completers import FilesCompleter

from lit_metarl.cli import COMMANDS, plain_commands
from lit_metarl.core.configs import read_config, shipped_names
from lit_metarl.core.errors import InputError
from lit_metarl.core.registry import families, methods
from lit_metarl.core.settings import flatten

_USUAL_KEYS = (
    *("ckpt_path", "seed_everything", "print_config", "data.data_dir", "data.family", "data.help", "model.help"),
    *(f"trainer.{key}" for key in ("default_root_dir", "max_steps", "accelerator", "devices", "strategy", "logger")),
    *(f"evaluation.{key}" for key in ("interval", "protocols", "splits", "tasks", "repeats", "episodes")),
    *(f"{section}.interval" for section in ("checkpoints", "latents", "plots", "videos")),
)
_CHOICES = {
    **dict.fromkeys(["family", "data.family"], tuple(families())),
    "what": ("methods", "families", "configs", *methods(), *families()),
    "protocol": ("offline", "online", "non_prior", "shifted"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'For example, put this in ~/.bashrc: eval "$(lit-metarl completion bash)"'
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])


def run(shell: str) -> None:
    print(argcomplete.shellcode(["lit-metarl"], shell=shell))


def _values(prefix: str, action: argparse.Action, **_: Any) -> Sequence[str]:
    if action.dest in ("config", "configs"):
        return [*shipped_names(), *FilesCompleter(["yaml", "yml"])(prefix)]
    return _CHOICES.get(action.dest) or FilesCompleter()(prefix)


def _keys(command: str, words: list[str]) -> list[str]:
    """For training, the usual ones and those of the configs that the line has named so far."""
    if command in ("collect", "inspect"):
        from lit_metarl.cli import datasets

        return datasets.keys(command)
    keys = list(_USUAL_KEYS)
    for name in (word.removeprefix("--config=") for word in words):
        with contextlib.suppress(InputError, OSError):
            keys += flatten(read_config(name)) if name in shipped_names() or name.endswith((".yaml", ".yml")) else []
    return [key.removesuffix(".class_path") for key in keys]


def complete(line: str) -> None:
    """Answer the shell, and exit."""
    parser = argparse.ArgumentParser("lit-metarl")
    commands, words = parser.add_subparsers(), argcomplete.split_line(line)[3]
    for command, summary in COMMANDS.items():
        own = commands.add_parser(command, help=summary, conflict_handler="resolve")
        if command in plain_commands():
            plain_commands()[command][0](own)
        if command in words and (command == "sweep" or command not in plain_commands()):
            for key in _keys(command, words):
                own.add_argument(f"--{key}")
            own.add_argument("data_dir") if command == "inspect" else own.add_argument("-c", "--config")
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_values)  # type: ignore[arg-type]
