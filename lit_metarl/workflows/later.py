"""`score`: a trained run in tasks, or on logs, that its user gives later. The run itself is left as it is."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from lit_metarl.core.errors import InputError, listing
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.process.console import printable
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint, read_checkpoint
from lit_metarl.core.storage.files import write_text
from lit_metarl.core.storage.trust import trusted_config
from lit_metarl.core.tasks import task_identities
from lit_metarl.data.datasets.formats import is_table
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.envs.registry import make_family, own_classes
from lit_metarl.evaluation.estimates import MOST_STRAYING, UPDATES, Estimator, verdict
from lit_metarl.evaluation.evaluate import evaluate
from lit_metarl.evaluation.scores import Result
from lit_metarl.methods.base import Method

#: What says how to read logs, and not which of them to use.
_READING = ("action_bounds", "action_choices", "episode_limit", "observation_size", "action_size")


@dataclass(frozen=True)
class LaterScores:
    """`rich.print` shows them.

    Attributes:
        metrics: Means over the tasks, under `online/new/` or `estimate/new/`.
        tasks: For each task its own figures, and whether it was `trained_on`.
    """

    metrics: dict[str, float]
    tasks: list[dict[str, Any]]

    def __rich__(self) -> Group:
        estimated = {name.rpartition("/")[2]: value for name, value in self.metrics.items() if "estimate/" in name}
        keys = [f"estimate/{name}" for name in estimated] or ["online/episode_1", "online/return"]
        table = Table("task", *(key.partition("/")[2] for key in keys), box=None)
        labels = [str(entry.get("name", entry.get("parameters", entry["task"]))) for entry in self.tasks]
        for label, entry in zip(labels, self.tasks, strict=True):
            table.add_row(Text(printable(label)), *(f"{entry[key]:.4g}" for key in keys))
        lines = [verdict(estimated) if estimated else f"The mean return is {self.metrics['online/new/return']:.4g}."]
        if far := [
            printable(label)
            for label, entry in zip(labels, self.tasks, strict=True)
            if entry.get("estimate/straying", 0) > MOST_STRAYING
        ]:
            lines.append(f"In these tasks it strays too far from the logs to be judged: {listing(far)}.")
        if seen := [printable(label) for label, entry in zip(labels, self.tasks, strict=True) if entry["trained_on"]]:
            lines.append(f"These tasks are not new, as the agent was trained on them: {listing(seen)}.")
        return Group(table, *map(Text, lines))


def score(
    ckpt_path: str | Path,
    *,
    tasks: Sequence[Any] | None = None,
    family: TaskFamily | str | Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
    columns: dict[str, Any] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    trust_checkpoint: bool = False,
) -> LaterScores:
    """Score an agent by rollouts in other tasks, or estimate its return in every task of other logs.

    Args:
        ckpt_path: A checkpoint, or a run's folder for its best one.
        tasks: Each as the family takes one: a number, a list of numbers, or a dict of those.
        family: The simulator for those. By default the run's own.
        data_dir: In place of tasks: a table or a folder of logs.
        columns: That table's headers. By default those of the run's own.
        out: A JSON file for the scores.
        overwrite: Replace that file if it is there.
        trust_checkpoint: Import the classes that someone else's checkpoint names.
    """
    if (tasks is None) == (data_dir is None) or (family is not None and tasks is None):
        raise InputError("Give either tasks, for a simulator, or a data_dir with logs.")
    if out is not None and (out := Path(out).expanduser()).exists() and not overwrite:
        raise InputError(f"{out}: is already there. Choose another name, or set overwrite.")
    checkpoint = read_checkpoint(path := chosen_checkpoint(ckpt_path))
    method, record = Method.from_checkpoint(path, checkpoint, trust_checkpoint), checkpoint[RECORD]
    if data_dir is not None:
        result, seen = _from_logs(method, record, Path(data_dir).expanduser(), columns)
    else:
        if family is None:
            trusted_config(path, record, ["data"], trust=trust_checkpoint)
            if (family := record["config"]["data"]["init_args"].get("family") or _own_family(record)) is None:
                raise InputError(f"{path}: its run had no simulator. Give a family, or a data_dir in place of tasks.")
        result, seen = _in_tasks(method, make_family(family), tasks or [])
    scores = LaterScores(
        result.metrics, [entry | {"trained_on": own} for entry, own in zip(result.tasks, seen, strict=True)]
    )
    if out is not None:
        write_text(
            Path(out), json.dumps({"checkpoint": str(path), "step": method.updates} | vars(scores), indent=1) + "\n"
        )
    return scores


def _own_family(record: Mapping[str, Any]) -> Any:
    """One that a manifest named, which is always one of ours."""
    family = record["family"]
    return family if family and family["class_path"] in own_classes().values() else None


def _in_tasks(method: Method, family: TaskFamily, tasks: Sequence[Any]) -> tuple[Result, list[bool]]:
    with closing(family):
        scores = evaluate(method, family, parameters=(table := family.as_tasks(tasks)))
    result = Result(method.updates, {"new": list(range(len(table)))}, table)
    result.add("online", ["new"], scores.trials, scores.transitions)
    return result, [identity in method.lineage.seen for identity in task_identities(table).values()]


def _from_logs(
    method: Method, record: Mapping[str, Any], root: Path, columns: dict[str, Any] | None
) -> tuple[Result, list[bool]]:
    own, schema = record["config"]["data"]["init_args"], record.get("schema")
    settings = {key: own[key] for key in _READING if key in own}
    settings |= {"columns": columns or (own.get("columns") if is_table(root) else None)}
    if not schema or not is_table(root):
        settings |= {"action_bounds": record.get("action_bounds"), "action_choices": record.get("action_options")}
    data = OfflineDataModule(root, val_tasks=0, test_tasks="train", allow_mismatch=True, **settings)
    data.read_like(schema)
    data.setup("score")
    method.ensure_built(data.spec)
    if data.spec.images or data.spec.sparse or method.privilege:
        raise InputError("A return cannot be estimated from images, in a sparse family or for an oracle. Give tasks.")
    evaluation, tasks = method.lineage.evaluation, data.split["test"]
    rows = (evaluation.get("episodes") or method.trial_episodes(data.spec)) * (
        evaluation.get("context_rows") or data.spec.horizon
    )
    estimator = Estimator(data, tasks, method, evaluation.get("estimate_updates") or UPDATES)
    result = Result(method.updates, {"new": tasks}, None, data.names)
    result.add_estimates("new", estimator.estimate(method, rows, greedy=evaluation.get("greedy", True)))
    return result, [bool(data.marks_of(task) & method.lineage.seen) for task in tasks]
