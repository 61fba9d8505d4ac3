"""All rows of a table's files, as one array per column. Shapes: R rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.tables import cells
from lit_metarl.data.datasets.tables.files import Batch, File, open_file, with_entries
from lit_metarl.data.datasets.tables.headers import Roles, find_roles, in_order_of, names_time, plain

MAX_LABELS = 1000
#: A role, and the index of a column in it.
Key = tuple[str, int]


def _check_direction(file: File) -> None:
    """Exports often have the newest row first. A column that is not read may show that."""
    for header in filter(names_time, file.headers):
        try:
            batch = next(file.batches([header]))
            steps = np.diff(cells.times(batch, header, "."), axis=0)
        except (InputError, StopIteration):
            continue
        # A count within episodes jumps back at each end, and one reading of a date may be the wrong one.
        if ((steps < 0).sum(axis=0) > 2 * (steps > 0).sum(axis=0)).all() and (steps < 0).mean() > 0.5:
            problem = "is out of time order, as the column runs backwards. Sort the rows with the oldest first."
            raise batch.blame(int((steps[:, 0] < 0).argmax()) + 1, header, problem)


class Rows:
    """Numbers are float32 with NaN for a blank, and texts are codes with -1. Files follow one another.

    Args:
        texts: Columns of observations and actions that are read as labels, whatever they hold.
        known: The headers that a trained agent has, whose order is kept.
    """

    def __init__(
        self, paths: Sequence[Path], given: Roles, *, in_folder: bool, texts: Sequence[Key], known: Roles
    ) -> None:
        first = open_file(paths[0], given)
        self.paths, self._given, self._in_folder = paths, given, in_folder
        self.roles = in_order_of(known, self._roles_in(first))
        self.headers = {(role, index): header for role, own in self.roles.items() for index, header in enumerate(own)}
        read = set(map(plain, self.headers.values()))
        self.unread = [header for header in first.headers if header.strip() and plain(header) not in read]
        self.labels = {key: cells.Labels() for key in (("task", 0), ("episode", 0), *texts)}
        self._parts: dict[Key, list[np.ndarray]] = defaultdict(list)
        #: Where each file's rows end.
        self.ends = np.cumsum([self._read(path, self.roles) for path in paths])
        if not self.ends[-1]:
            raise InputError(f"{paths[0]}: has no rows below its header. Fill it.")
        if times := self._parts.get(("time", 0)):
            width = max(part.shape[1] for part in times)
            times[:] = (np.broadcast_to(part, (len(part), width)) for part in times)
        self.values = {key: np.concatenate(self._parts.pop(key)) for key in list(self._parts)}

    def _roles_in(self, file: File) -> Roles:
        given = with_entries(self._given, file.headers)
        return find_roles(file.where, file.headers, given, file_is_task=self._in_folder)

    def _read(self, path: Path, roles: Roles) -> int:
        file, count, mark = open_file(path, roles), 0, None
        for role, own in self._roles_in(file).items():
            for header in (header for header in own if plain(header) not in map(plain, roles.get(role, ()))):
                raise InputError(
                    f"{file.where}: has a column {header!r}, which {self.paths[0]} lacks. Make them agree."
                )
        if "time" not in roles and "next_observation" not in roles:
            _check_direction(file)
        for batch in filter(lambda batch: len(batch.rows), file.batches(list(dict.fromkeys(self.headers.values())))):
            if not self._parts:
                self._find_texts(batch)
            numeric = [header for key, header in self.headers.items() if key not in self.labels]
            mark = mark or cells.decimal_mark(batch, numeric, file.separator)
            for key, header in self.headers.items():
                self._parts[key].append(self._column(batch, key, header, mark))
            if "task" not in self.roles:
                names = self.labels["task", 0].codes
                self._parts["task", 0].append(
                    np.full(len(batch.rows), names.setdefault(path.stem, len(names)), np.int32)
                )
            self._parts["row", 0].append(batch.rows)
            count += len(batch.rows)
        return count

    def _find_texts(self, batch: Batch) -> None:
        for (role, index), header in self.headers.items():
            if role in ("observation", "action") and not cells.holds_numbers(batch.cells[header]):
                self.labels.setdefault((role, index), cells.Labels())
            if role == "next_observation" and ("observation", index) in self.labels:
                self.labels[role, index] = self.labels["observation", index]

    def _column(self, batch: Batch, key: Key, header: str, mark: str) -> np.ndarray:
        if key[0] == "time":
            return cells.times(batch, header, mark)
        if key[0] in ("terminated", "truncated"):
            return cells.flags(batch, header)
        if key not in self.labels:
            return cells.numbers(batch, header, mark).astype(np.float32)
        codes = self.labels[key].read(batch, header)
        if key[0] not in ("task", "episode") and codes.max() >= MAX_LABELS:
            problem = (
                f"holds text, with more than the limit of {MAX_LABELS:,} labels. Make numbers of it, or leave it out."
            )
            raise batch.blame(0, header, problem)
        return codes

    def keys_of(self, role: str) -> list[Key]:
        return [(role, index) for index in range(len(self.roles.get(role, ())))]

    def blank(self, key: Key) -> np.ndarray:
        """(R,)."""
        values = self.values[key]
        return values < 0 if key in self.labels else np.isnan(values.reshape(len(values), -1)[:, 0])

    def file_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, rows, side="right")

    def refuse(self, rows: np.ndarray, key: Key, problem: str | Callable[[int], str]) -> None:
        """Blame the first of the rows with those indices, if there is any."""
        if len(rows):
            first = int(rows.min())
            place = f"{self.paths[self.file_of(rows).min()]}, row {self.values['row', 0][first]}"
            column = f", column {self.headers[key]!r}" if key in self.headers else ""
            raise InputError(f"{place}{column}: {problem if isinstance(problem, str) else problem(first)}")
