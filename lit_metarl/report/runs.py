"""What a report knows about a run, read from its folder. Nothing that a run names is imported."""

import contextlib
import json
import re
import shlex
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.core.configs import read_config
from lit_metarl.core.errors import InputError
from lit_metarl.core.settings import describe, flatten
from lit_metarl.core.storage import runs
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint, read_checkpoint
from lit_metarl.report.metrics import CLOCKS, read_columns

#: What a file may raise that is not as a run wrote it.
_DAMAGE = (AttributeError, EOFError, IndexError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile)
_LEARNING = ("model.", "data.", "trainer.")


@dataclass(eq=False)
class Run:
    folder: Path
    seed: int
    #: Its config, under dotted keys.
    settings: dict[str, Any]
    versions: str
    #: `metrics.csv`, and the curves that were scored afterwards.
    logs: list[dict[str, np.ndarray]]
    #: A checkpoint's `split`, `tasks`, `family`, `fingerprint`, `horizon` and `privileges`, and the `monitor` that
    #: chooses its best. Empty if none is left.
    record: dict[str, Any] = field(default_factory=dict)
    #: `test.json`, unless training has gone on since.
    tested: dict[str, Any] | None = None
    #: The `evaluation`, `family`, `fingerprint` and `versions` of scores that were taken after training.
    scored_with: dict[str, Any] = field(default_factory=dict)
    #: What makes it other than an unbroken run of its config.
    changes: list[str] = field(default_factory=list)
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

    @property
    def horizon(self) -> int | None:
        """Of the family that it is scored in."""
        family = self.evaluation("family") or self.scored_with.get("family") or self.record.get("family")
        stated = family.get("init_args", {}).get("horizon") if isinstance(family, dict) else None
        return stated if isinstance(stated, int) else self.record.get("horizon")

    def evaluation(self, key: str) -> Any:
        """A setting that its final scores were taken with."""
        return self.scored_with.get("evaluation", {}).get(key, self.settings.get(f"evaluation.{key}"))

    @property
    def test_command(self) -> str:
        path = self.folder / runs.LAST
        with contextlib.suppress(InputError):
            path = chosen_checkpoint(self.folder)
        return f"lit-metarl test --ckpt_path {shlex.quote(str(path))}"

    def curve(self, metric: str, clock: str = "step") -> tuple[np.ndarray, np.ndarray]:
        """When a metric was measured, and its values."""
        for columns in self.logs:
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
    if (folder / runs.METRICS).is_file() or (folder / runs.LAST).is_file():
        return [folder]
    # By any sign of one, so that a run which has lost a file is not passed over in silence.
    signs = (path for name, header in runs.HEADERS.items() for path in folder.rglob(name) if _begins(path, header))
    found = sorted({path.parent for path in signs} | {path.parents[1] for path in folder.rglob(str(runs.LAST))})
    if not found:
        raise InputError(f"{folder}: not a run, and none lies below it. Give a folder that `fit` wrote.")
    return found


def _begins(path: Path, header: str) -> bool:
    return path.is_file() and _first_line(path).startswith(header)


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip()


def read_run(folder: Path) -> Run:
    path = folder / runs.CONFIG
    if not _begins(path, runs.HEADERS[runs.CONFIG]):
        raise InputError(f"{folder}: not a run, as it has no {runs.CONFIG} from `fit`. Restore it, or give another.")
    if not (folder / runs.METRICS).is_file():
        raise InputError(f"{folder}: lacks {runs.METRICS}. Restore it.")
    settings = flatten(read_config(str(path)))
    for key, kind in {"seed_everything": int, "trainer.max_steps": int, "model.class_path": str}.items():
        if not isinstance(settings.get(key), kind):
            raise InputError(f"{path}: damaged, as it lacks {key}. Copy it again.")
    if not len((logs := read_columns(folder / runs.METRICS))["step"]):
        raise InputError(f"{folder}: has logged nothing yet. Report it once it has.")
    versions = _first_line(path).removeprefix(runs.HEADERS[runs.CONFIG])
    run = Run(folder, settings.pop("seed_everything"), settings, versions, [logs])
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    run.changes = [line.removeprefix(runs.CHANGED) for line in lines if line.startswith(runs.CHANGED)]
    best = _add_record(run)
    for path in filter(Path.is_file, (folder / name for name in runs.CURVES.values())):
        with run.doing_without(path, "Score the run's folder again"):
            _add_curve(run, path)
    if (path := folder / "test.json").is_file():
        with run.doing_without(path, f"Run: {run.test_command}"):
            _add_test(run, path, best)
    return run


def _add_record(run: Run) -> int | None:
    """Also says at which update `best.ckpt` was written."""
    for path in filter(Path.is_file, (run.folder / name for name in (runs.LAST, runs.BEST))):
        with run.doing_without(path, "Copy it again"):
            checkpoint = read_checkpoint(path, weights=False)
            record = {key: checkpoint[RECORD][key] for key in ("split", "tasks", "family", "fingerprint")}
            record["horizon"] = checkpoint[RECORD]["spec"].get("horizon")
            record["privileges"] = checkpoint[RECORD].get("privileges", [])
            run.changes = list(map(str, checkpoint[RECORD]["changes"]))
            best = checkpoint["callbacks"].get("Checkpoints", {}).get("best") or {}
            run.record = describe(record) | {"monitor": best.get("rule", {}).get("monitor")}
            return best.get("step")
        break
    return None


def _circumstances(stored: dict[str, Any]) -> dict[str, Any]:
    kept = {key: stored[key] for key in ("family", "fingerprint") if key in stored}
    versions = ", ".join(f"{name} {version}" for name, version in stored["versions"].items())
    other = {key: value for key, value in stored.get("differs_from_run", {}).items() if key.startswith(_LEARNING)}
    return kept | {"evaluation": flatten(stored["evaluation"], "evaluation.") | other, "versions": versions}


def _add_curve(run: Run, path: Path) -> None:
    """It only fills in for what training did not log, which would be finer."""
    columns = read_columns(path)
    if any(name.endswith(("/return", "/action_error")) for name in columns.keys() - run.metrics()):
        if run.finished and columns["step"][-1] < run.step:
            raise InputError(f"{path}: is out of date, as training has gone on since. Score the run's folder again.")
        run.scored_with = _circumstances(json.loads(path.with_suffix(".json").read_bytes()))
        run.logs.append(columns)


def _is_disowned(run: Run) -> bool:
    return chosen_checkpoint(run.folder) != run.folder / runs.BEST and (run.folder / runs.BEST).exists()


def _add_test(run: Run, path: Path, best: int | None) -> None:
    tested = json.loads(path.read_bytes())
    tested["metrics"] = {name: float(value) for name, value in tested["metrics"].items()}
    tested["tasks"].sort(key=lambda entry: entry["task"])
    if {"last update": run.step, "its step": None}.get(tested["chosen_by"], best) not in (None, tested["step"]):
        raise InputError(f"{path}: is out of date, as training has gone on since. Run: {run.test_command}")
    scored = Path(tested.get("checkpoint") or runs.LAST).name
    if not re.fullmatch(r"(best|last|step-\d+)\.ckpt", scored):
        raise InputError(f"{path}: scores {scored}, which this run did not write. Run: {run.test_command}")
    if run.record and scored == runs.BEST.name and _is_disowned(run):
        raise InputError(
            f"{path}: scores a best.ckpt that is untrained, stale or chosen by a loss. Run: {run.test_command}"
        )
    tested["chosen_by"] = (
        f"update {tested['step']}" if tested["chosen_by"] == "its step" else f"the {tested['chosen_by']}"
    )
    run.scored_with, run.tested = _circumstances(tested), tested
