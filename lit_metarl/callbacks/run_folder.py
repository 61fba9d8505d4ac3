"""Gives a run its folder, and keeps other runs out of it."""

from pathlib import Path
from typing import Any

import yaml
from filelock import BaseFileLock, FileLock, Timeout
from pytorch_lightning import Callback, LightningModule, Trainer

from lit_metarl.callbacks.base import find, parts
from lit_metarl.core.distributed import decided_by_rank_zero
from lit_metarl.core.errors import InputError
from lit_metarl.core.settings import InConfig
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.checkpoint import library_versions, read_checkpoint
from lit_metarl.core.storage.files import copy_file, write_text
from lit_metarl.methods.record import run_config
from lit_metarl.report.metrics import read_rows


def run_folder(trainer: Trainer) -> Path:
    callback = find(trainer, RunFolder)
    if callback is None or callback.path is None:
        raise InputError("This callback writes to a run folder. Pass it through `standard_callbacks`.")
    return callback.path


class RunFolder(InConfig, Callback):
    """Chooses the folder once all input has been checked, so that a mistake leaves nothing behind.

    A run continues in its own folder from `last.ckpt`. Otherwise it gets the trainer's `default_root_dir`,
    or without one a new numbered folder under `runs/`.
    """

    section = "trainer"

    def __init__(self) -> None:
        super().__init__()
        self.path: Path | None = None
        self._lock: BaseFileLock | None = None
        #: The checkpoint of another folder that this run branched from.
        self._origin: str | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"origin": self._origin}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._origin = state["origin"]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        # A run that is found finished gets no further than this, and claims nothing.
        if trainer.ckpt_path is not None:
            self.path = runs.run_of(trainer.ckpt_path) or Path(trainer.ckpt_path).absolute().parent

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.path = decided_by_rank_zero(lambda: self._claim(trainer))

    def _claim(self, trainer: Trainer) -> Path:
        asked, source = asked_for(trainer), runs.run_of(trainer.ckpt_path)
        if asked is not None and asked != source:
            _require_free(asked)
            folder = asked
        elif source is not None and Path(str(trainer.ckpt_path)).name == runs.LAST.name:
            folder = source
        else:
            folder = runs.new_run_folder()
        if folder == source and trainer.checkpoint_callback is None:
            raise InputError(
                f"{folder}: its checkpoints would be left behind by further training. Turn checkpointing on, or use "
                "another folder."
            )

        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".lock", timeout=2)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"{folder}: another process is training here. Stop it, or use another folder. "
                f"If it has died on another host, delete {self._lock.lock_file}."
            ) from None
        if source is not None and (source / runs.METRICS).exists():
            read_rows(source / runs.METRICS)  # If it is damaged, nothing may have changed yet.
        versions = ", ".join(f"{name} {version}" for name, version in library_versions().items())
        config = yaml.safe_dump(run_config(trainer), sort_keys=False, allow_unicode=True)
        changes = "".join(f"{runs.CHANGED}{' '.join(each.split())}\n" for each in parts(trainer)[0].lineage.changes)
        write_text(folder / runs.CONFIG, f"{runs.HEADERS[runs.CONFIG]}{versions}\n{changes}{config}")
        if folder != source:
            self._origin = None if trainer.ckpt_path is None else str(Path(trainer.ckpt_path).resolve())
            if source is not None and (source / runs.METRICS).exists():
                copy_file(source / runs.METRICS, folder / runs.METRICS)
        return folder

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.path = decided_by_rank_zero(lambda: self._for_results(trainer))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "validate":
            self.on_test_start(trainer, module)

    def _for_results(self, trainer: Trainer) -> Path:
        asked, source = asked_for(trainer), runs.run_of(trainer.ckpt_path) or self.path
        if trainer.ckpt_path is not None and asked is not None and asked != source and _holds_run(asked):
            raise InputError(f"{asked}: holds another run than {trainer.ckpt_path}. Write to another folder.")
        return asked or source or runs.new_run_folder()

    def teardown(self, *_: Any, **__: Any) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    on_exception = teardown


def asked_for(trainer: Trainer) -> Path | None:
    # Lightning puts the absolute working directory in place of a folder that was not given.
    root = Path(trainer.default_root_dir)
    if root.is_file():
        raise InputError(f"{root}: is a file. Give a folder as default_root_dir.")
    return None if root == Path.cwd() else root.resolve()


def _holds_run(folder: Path) -> bool:
    """Also one whose checkpoints are gone."""
    if runs.resume_point(folder):
        return True
    logged = (folder / runs.METRICS).is_file() and not runs.foreign_files(folder)
    return logged and any(row["step"] != "0" for row in read_rows(folder / runs.METRICS))


def _require_free(folder: Path) -> None:
    """Only a run that died before its first checkpoint, and so has nothing to lose, may be replaced."""
    if runs.resume_point(folder):
        raise InputError(
            f"{folder}: already holds a run. Continue it with ckpt_path {folder / runs.LAST}, or use another folder."
        )
    if _holds_run(folder):
        raise InputError(f"{folder}: holds the metrics of another run. Move them, or use another folder.")
    scores = [path for name in runs.CURVES for path in folder.glob(f"{name}.json")]
    if at_risk := [*runs.foreign_files(folder), *(folder / runs.CHECKPOINTS).glob("*.ckpt"), *scores]:
        raise InputError(f"{at_risk[0]}: a new run would overwrite this. Move it, or use another folder.")


def require_branch(last: str, origin: Path) -> None:
    """Refuse to continue the run of `last` in the name of a checkpoint that it did not branch from."""
    state = read_checkpoint(Path(last))["callbacks"].get(RunFolder.__qualname__, {})
    if state.get("origin") != str(origin.resolve()):
        raise InputError(f"{runs.run_of(last)}: holds another run than {origin}. Use another folder.")
