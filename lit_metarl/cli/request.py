"""What `fit`, `validate` or `test` was asked to do, as far as it can be told without torch."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_metarl.cli.arguments import take_configs
from lit_metarl.cli.precheck import precheck
from lit_metarl.core.errors import InputError
from lit_metarl.core.settings import flatten
from lit_metarl.core.storage import runs
from lit_metarl.data.datasets.formats import is_table, open_logs

_ANY_CHECKPOINT = "Give a file from a run's checkpoints folder."


@dataclass(frozen=True)
class Request:
    command: str
    configs: list[dict[str, Any]]
    flags: list[str]
    #: The checkpoint that the user named. Its config lies under all that they give.
    named: Path | None = None
    #: The last checkpoint of the run that `fit` finds in its folder, unless that is the named one.
    found: runs.ResumePoint | None = None
    #: Whether all checkpoints of the named one's run are to be scored.
    whole_run: bool = False
    #: Whether the classes that the named one names may be imported, whoever made it.
    trust: bool = False
    #: The checkpoint whose weights a new run begins with. Its config lies under all that the user gives.
    start: Path | None = None

    def words(self) -> set[str]:
        """All that the user has typed or put in a config, in pieces that could each name a class."""
        return set(re.findall(r"[\w.:/-]+", " ".join([*self.flags, repr(self.configs)])))


def read_request(command: str, arguments: list[str]) -> Request:
    configs, flags = take_configs(arguments)
    if any(flag.partition("=")[0].endswith(".help") for flag in flags):
        return Request(command, configs, flags)

    given: dict[str, Any] = {}
    for config in configs:
        given |= flatten(config)
    parser = argparse.ArgumentParser(f"lit-metarl {command}", add_help=False, allow_abbrev=False)
    parser.add_argument("--ckpt_path")
    parser.add_argument("--start_from")
    parser.add_argument("--trust_checkpoint", nargs="?", const="true")
    parser.add_argument("--trainer.default_root_dir")
    parser.add_argument("--data.data_dir", "--data.init_args.data_dir")
    known, other_flags = parser.parse_known_args(flags)
    given |= {key: value for key, value in vars(known).items() if value is not None}
    folder = given.get("trainer.default_root_dir")

    if run := command != "fit" and _whole_run(given.get("ckpt_path")):
        given["ckpt_path"] = runs.stored_checkpoints(run)[-1]
    named = _checkpoint(given.get("ckpt_path"), folder)
    if named is None and command != "fit":
        raise InputError(f"{command} needs trained weights. Give --ckpt_path RUN/{runs.BEST}.")
    start = _start(command, given.get("start_from"), named, folder)
    if named is None and start is None and not configs and not other_flags:
        raise InputError("fit needs a method. Give --config, such as focal/sparse-point-robot, or --ckpt_path.")
    # An unknown flag may be a misspelt data_dir, and the parser has the better message for that.
    data_is_settled = vars(known)["data.data_dir"] or not any(flag.startswith(("--data", "--print")) for flag in flags)
    root = Path(str(given.get("data.data_dir"))).expanduser()
    if data_is_settled and given.get("data.data_dir") is not None and not is_table(root):
        open_logs(root)

    found = runs.resume_point(str(folder)) if command == "fit" and folder else None
    precheck(configs, flags, not (named or start or found or any(flag.startswith("--print") for flag in flags)))
    found = None if runs.run_of(found) == runs.run_of(named) else found
    trust = str(given.get("trust_checkpoint")).lower() in ("true", "yes")
    return Request(command, configs, flags, named, found, whole_run=bool(run), trust=trust, start=start)


def _start(command: str, name: object, named: Path | None, folder: object) -> Path | None:
    if name in (None, "null") or command != "fit":
        return None
    if named is not None:
        raise InputError("ckpt_path goes on with a run, and start_from begins a new one. Give one of them.")
    from lit_metarl.core.storage.checkpoint import chosen_checkpoint

    path = _checkpoint(chosen_checkpoint(str(name)).absolute(), None)
    if folder and path and path.resolve().is_relative_to(Path(str(folder)).expanduser().resolve() / runs.CHECKPOINTS):
        raise InputError(f"{folder}: holds the run that start_from names. Give the new run a folder of its own.")
    return path


def _whole_run(name: object) -> Path | None:
    """The run, if its folder or its checkpoints folder is named."""
    path = Path(str(name)).expanduser().absolute()
    if name in (None, "", "null", "last", "best") or not path.is_dir():
        return None
    return path if (path / runs.CHECKPOINTS).is_dir() or path.name != runs.CHECKPOINTS else path.parent


def _checkpoint(name: object, folder: object) -> Path | None:
    if name in (None, "null"):
        return None
    path = Path(str(name)).expanduser()
    if name in ("last", "best"):
        if not folder:
            raise InputError(f"--ckpt_path {name} needs a run. Give its folder as --trainer.default_root_dir.")
        path = Path(str(folder)).expanduser() / (runs.LAST if name == "last" else runs.BEST)
    if not path.is_file():
        early = path.name == runs.BEST.name and path.with_name(runs.LAST.name).is_file()
        remedy = "Its run has scored no trained policy yet: resume it, or give last.ckpt." if early else ""
        raise InputError(f"{path}: no such checkpoint. {remedy or _ANY_CHECKPOINT}")
    return path.absolute()
