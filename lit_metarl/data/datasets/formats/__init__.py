"""The formats that logs come in."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.swapping import finish_replacing
from lit_metarl.data.datasets.formats.base import Logs
from lit_metarl.data.datasets.formats.goal_idx import GoalIdx
from lit_metarl.data.datasets.formats.macaw import Macaw
from lit_metarl.data.datasets.formats.minari import Minari
from lit_metarl.data.datasets.formats.pickled import Pickled
from lit_metarl.data.datasets.formats.seed_goal import SeedGoal
from lit_metarl.data.datasets.tables.headers import Columns, table_files

if TYPE_CHECKING:
    from lit_metarl.core.family import TaskFamily

FORMATS = (GoalIdx, SeedGoal, Macaw, Minari, Pickled)
_FOLDERS_TRIED = 20


def is_table(root: Path) -> bool:
    """Beside data in another format, a table is taken for a note about that."""
    return root.exists() and bool(table_files(root)) and not (root.is_dir() and any(kind(root) for kind in FORMATS))


def open_any(
    root: Path, family: TaskFamily | None, columns: Columns | None, episode_limit: int | None, stated: tuple[Any, ...]
) -> Logs:
    """A table, or a folder in another format. `stated` has the fields of a `Stated`, which only a table reads."""
    if is_table(root):
        from lit_metarl.data.datasets.formats.table import Stated, TableSettings, open_tables  # Arrow is slow to load.

        return open_tables(root, TableSettings(columns, Stated(*stated), episode_limit), family)
    logs = open_logs(root)
    if columns:
        raise InputError(f"{root}: holds {logs.title} data, which has no headers. Leave columns out.")
    return logs


def open_logs(root: Path) -> Logs:
    """The tasks in a folder, of which there is at least one. No episode is read yet."""
    if root.is_file():
        raise InputError(f"{root}: is no .csv, .tsv or .parquet file. Save it as one, or name a dataset's folder.")
    if not root.is_dir():
        raise InputError(
            f"{root}: no such dataset folder or table. Name a CSV or Parquet file, or the folder that holds goal_idx0, "
            "goal_idx1, ..., or make one with `lit-metarl collect`."
        )
    finish_replacing(root)
    found = [logs for logs in (kind(root) for kind in FORMATS) if logs]
    if not found:
        first, *others = (kind.pattern for kind in FORMATS)
        remedy = "Name the folder that directly holds them, or make one with `lit-metarl collect`."
        raise InputError(
            f"{root}: the dataset is empty, with no {first}, nor any {', '.join(others)} or table. "
            f"{remedy}{_hint(root)}"
        )
    if len(found) > 1:
        examples = " and ".join(f"{logs.title} ({next(iter(logs.places.values())).name})" for logs in found)
        raise InputError(f"{root}: holds data in several formats: {examples}. Give each a folder of its own.")
    found[0].refuse_near_misses()
    return found[0]


def _hint(root: Path) -> str:
    """People often name one level too high."""
    for folder in islice((path for path in sorted(root.iterdir()) if path.is_dir()), _FOLDERS_TRIED):
        with suppress(InputError, OSError):
            if any(kind(folder) for kind in FORMATS):
                return f" Did you mean {folder}?"
    return ""
