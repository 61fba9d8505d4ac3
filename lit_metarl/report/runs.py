"""What a report knows about a run, read from its folder. Nothing that a run names is imported."""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.report.metrics import CLOCKS, read_columns
from lit_metarl.runtime import runs
from lit_metarl.runtime.checkpoint import RECORD, read_checkpoint
from lit_metarl.runtime.configs import read_config
from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.settings import flatten

#: What a file may raise that is not as a run wrote it.
_DAMAGE = (AttributeError, EOFError, IndexError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile)


@dataclass(eq=False)
class Run:
    folder: Path
    seed: int
    #: Its config, under dotted keys.
    settings: dict[str, Any]
    versions: str
    #: `metrics.csv`, and the curves that were scored afterwards.
    logs: list[dict[str, np.ndarray]]
    #: The `split`, `tasks`, `family` and `fingerprint` of a checkpoint. Empty if none is left.
    record: dict[str, Any] = field(default_factory=dict)
    #: `test.json`, unless training has gone on since.
    tested: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def method(self) -> str:
        return str(self.settings["model.class_path"]).rpartition(".")[2]

    @property
    def step(self) -> int:
        return int(self.logs[0]["step"][-1])

    @property
    def finished(self) -> bool:
        return self.step >= self.settings["trainer.max_steps"]

    def curve(self, metric: str, clock: str = "step") -> tuple[np.ndarray, np.ndarray]:
        """When a metric was measured, and its values."""
        for columns in reversed(self.logs):
            if metric in columns and (measured := np.isfinite(columns[metric])).any():
                return columns[clock][measured], columns[metric][measured]
        return np.zeros(0), np.zeros(0)

    def metrics(self) -> set[str]:
        return {name for names in (*self.logs, (self.tested or {}).get("metrics", ())) for name in names} - set(CLOCKS)

    def latents(self) -> dict[str, np.ndarray] | None:
        """The latest dump, if that holds any."""
        dumps = [path for path in self.folder.glob("latents/step-*.npz") if path.stem[5:].isdecimal()]
        if dumps:
            path = max(dumps, key=lambda path: int(path.stem[5:]))
            with self.doing_without(path, "Delete it"), np.load(path) as arrays:
                return dict(arrays) if arrays["mean"].size and len(arrays["split"]) == len(arrays["task"]) else None
        return None

    @contextlib.contextmanager
    def doing_without(self, path: Path, remedy: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.notes.append(str(error))
        except _DAMAGE:
            self.notes.append(f"{path}: is damaged, and was not used. {remedy}.")


def find_runs(folder: Path) -> list[Path]:
    """That folder if it is a run's, or else all runs below it."""
    if not folder.is_dir():
        remedy = "Give the run's folder." if folder.exists() else "Check its spelling."
        raise InputError(f"{folder}: no such folder. {remedy}")
    if (folder / runs.METRICS).is_file():
        return [folder]
    found = sorted(path.parent for path in folder.rglob(runs.METRICS) if (path.parent / runs.CONFIG).is_file())
    if not found:
        raise InputError(f"{folder}: not a run, and none lies below it. Give a folder that `fit` wrote.")
    return found


def read_run(folder: Path) -> Run:
    path = folder / runs.CONFIG
    header = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0] if path.is_file() else ""
    if not header.startswith(runs.HEADERS[runs.CONFIG]):
        raise InputError(f"{folder}: not a run, as `fit` wrote no {runs.CONFIG} there. Give a folder that it wrote.")
    settings = flatten(read_config(str(path)))
    for key, kind in {"seed_everything": int, "trainer.max_steps": int, "model.class_path": str}.items():
        if not isinstance(settings.get(key), kind):
            raise InputError(f"{path}: damaged, as it lacks {key}. Copy it again.")
    if not len((logs := read_columns(folder / runs.METRICS))["step"]):
        raise InputError(f"{folder}: has logged nothing yet. Report it once it has.")
    run = Run(folder, settings.pop("seed_everything"), settings, header.removeprefix(runs.HEADERS[runs.CONFIG]), [logs])

    for path in filter(Path.is_file, (folder / name for name in runs.CURVES.values())):
        with run.doing_without(path, "Score the checkpoints again"):
            run.logs.append(read_columns(path))
    best = None
    if path := next(filter(Path.is_file, (folder / name for name in (runs.LAST, runs.BEST))), None):  # type: ignore[assignment]
        with run.doing_without(path, "Copy it again"):
            checkpoint = read_checkpoint(path, weights=False)
            run.record = {key: checkpoint[RECORD][key] for key in ("split", "family", "fingerprint")}
            run.record["tasks"] = None if (tasks := checkpoint[RECORD]["tasks"]) is None else tasks.tolist()
            best = (checkpoint["callbacks"].get("Checkpoints", {}).get("best") or {}).get("step")
    if (path := folder / "test.json").is_file():
        with run.doing_without(path, "Run `test` again"):
            run.tested = _read_test(path, run.step, best)
    return run


def _read_test(path: Path, last: int, best: int | None) -> dict[str, Any]:
    tested = json.loads(path.read_bytes())
    tested["metrics"] = {name: float(value) for name, value in tested["metrics"].items()}
    tested["tasks"].sort(key=lambda entry: entry["task"])
    tested["evaluation"] = flatten(tested["evaluation"], "evaluation.")
    due = {"last update": last, "its step": None}.get(tested["chosen_by"], best)
    if due not in (None, tested["step"]):
        raise InputError(f"{path}: is out of date, as training has gone on since. Run `test` again.")
    return tested
