"""The formats that logs come in."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.swapping import finish_replacing
from lit_metarl.data.datasets.formats.base import Logs
from lit_metarl.data.datasets.formats.goal_idx import GoalIdx
from lit_metarl.data.datasets.formats.macaw import Macaw
from lit_metarl.data.datasets.formats.minari import Minari
from lit_metarl.data.datasets.formats.pickled import Pickled
from lit_metarl.data.datasets.formats.seed_goal import SeedGoal

FORMATS = (GoalIdx, SeedGoal, Macaw, Minari, Pickled)
_FOLDERS_TRIED = 20


def open_logs(root: Path) -> Logs:
    """The tasks in a folder, of which there is at least one. No episode is read yet."""
    if not root.is_dir():
        raise InputError(
            f"{root}: no such dataset folder. Name the folder that holds goal_idx0, goal_idx1, ..., "
            "or make one with `lit-metarl collect`."
        )
    finish_replacing(root)
    found = [logs for logs in (kind(root) for kind in FORMATS) if logs]
    if not found:
        first, *others = (kind.pattern for kind in FORMATS)
        remedy = "Name the folder that directly holds them, or make one with `lit-metarl collect`."
        raise InputError(
            f"{root}: the dataset is empty, with no {first}, nor any {', '.join(others)}. {remedy}{_hint(root)}"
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
