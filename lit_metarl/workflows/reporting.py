"""From run folders to a report."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import torch

from lit_metarl.core.errors import InputError, suggest
from lit_metarl.envs.registry import make_family, own_classes
from lit_metarl.report.chapters import add_chapter
from lit_metarl.report.comparisons import PAPER
from lit_metarl.report.groups import sections
from lit_metarl.report.page import Page, is_report
from lit_metarl.report.runs import Run, find_runs, read_run
from lit_metarl.report.scores import usual_metrics
from lit_metarl.workflows.scripted import best_blind_return


@dataclass(frozen=True)
class Report:
    page: Path
    #: Why each folder that is not in the report was left out.
    problems: list[str]
    #: What the page warns of.
    flags: list[str]


def report(runs: str | Path | Sequence[str | Path], out: str | Path, *, metrics: Sequence[str] = ()) -> Report:
    """Write one page that works offline, its figures as PDF and PNG, and its tables as CSV, Markdown and LaTeX.

    Args:
        runs: Run folders, or folders with runs below them.
        out: The report's folder. An earlier report in it is replaced.
        metrics: Those to compare. By default each protocol's return in the test tasks.
    """
    page = Page(Path(out).expanduser())
    found, problems = _read([Path(run).expanduser() for run in ([runs] if isinstance(runs, str | Path) else runs)])
    if not found:
        raise InputError("\n".join(problems) or "There is nothing to report. Give a folder that `fit` wrote.")
    known = set().union(*(run.metrics() for run in found))
    for metric in set(metrics) - known:
        raise InputError(f"No run has the metric {metric!r}. {suggest(metric, known)}")

    parts = sections(found)
    with matplotlib.style.context(["default", PAPER]):
        for section in parts:
            if not (shown := metrics or usual_metrics(section)):
                section.flags.append("These runs were never evaluated. For each, run: lit-metarl test --ckpt_path RUN")
            add_chapter(page, section, shown, _blind_return)
    return Report(page.write(problems), problems, [flag for section in parts for flag in section.flags])


def _read(given: Sequence[Path]) -> tuple[list[Run], list[str]]:
    folders, runs, problems = dict[Path, Path](), [], []
    for path in given:
        # A pattern such as runs/* also matches stray files and earlier reports.
        if len(given) == 1 or not (is_report(path) or (path.is_file() and path.suffix != ".ckpt")):
            try:
                folders |= {folder.resolve(): folder for folder in find_runs(path)}
            except (InputError, OSError) as error:
                problems.append(str(error))
    for folder in folders.values():
        try:
            runs.append(read_run(folder))
        except (InputError, OSError) as error:
            problems.append(str(error))
    return runs, problems


def _blind_return(run: Run, split: str) -> float | None:
    """Only in our own families, since a report runs no code that a run names."""
    family = run.record.get("family")
    own = [*own_classes(), *own_classes().values()]
    if (family["class_path"] if isinstance(family, dict) else family) not in own or split not in run.record["split"]:
        return None
    if json.dumps(family).count("class_path") > 1:
        return None
    if any(run.settings.get(f"evaluation.{key}") for key in ("tasks", "family", "family.class_path")):
        return None
    return _scripted_return(json.dumps([family, [run.record["tasks"][task] for task in run.record["split"][split]]]))


@functools.cache
def _scripted_return(family_and_tasks: str) -> float | None:
    family, tasks = json.loads(family_and_tasks)
    return best_blind_return(make_family(family), torch.tensor(tasks))
