"""Reading and writing tables like a run's `metrics.csv`."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.files import write_text

#: The columns that every row has.
CLOCKS = ("step", "env_steps", "seconds")
_HEADER = re.compile(r'^ *"?step"? *([,;\t|]) *"?env_steps"? *\1 *"?seconds', re.IGNORECASE | re.MULTILINE)


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The columns' names, and each row with its line's number, also after a spreadsheet has saved the file again."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if not (header := _HEADER.search(text)):
            raise ValueError(f"it has no header that begins with {','.join(CLOCKS)}")
        above, separator = text.count("\n", 0, header.start()), header[1]
        lines = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True)
        (_, names), *rows = [(above + lines.line_num, [cell.strip() for cell in cells]) for cells in lines]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: damaged, as {error}. Copy it again, or save it as UTF-8 CSV.") from None
    while not names[-1]:
        names.pop()
    if rows and not text.endswith("\n") and len(rows[-1][1]) < len(names):
        rows.pop()  # A kill cut it short.
    # Where commas do not separate, they are decimal points.
    point = {} if separator == "," else {ord(","): "."}
    rows = [(line, cells if any(cells[len(names) :]) else cells[: len(names)]) for line, cells in rows if any(cells)]
    return [*CLOCKS, *names[len(CLOCKS) :]], [(line, [cell.translate(point) for cell in row]) for line, row in rows]


def read_rows(path: Path) -> list[dict[str, str]]:
    """The rows as written, without their empty cells."""
    names, lines = _table(path)
    rows = []
    for line, cells in lines:
        with _blaming(path, line):
            cells[0] = str(int(_numbers(names, cells)[0]))
        rows.append({name: cell for name, cell in zip(names, cells, strict=True) if cell})
    return rows


def _numbers(names: list[str], cells: list[str]) -> list[float]:
    if len(cells) != len(names):
        raise ValueError(f"it has {len(cells)} cells for {len(names)} columns")
    row = [float(cell) if cell else np.nan for cell in cells]
    if not np.isfinite(row[: len(CLOCKS)]).all():
        raise ValueError("its step or a time is missing")
    return row


@contextmanager
def _blaming(path: Path, line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}, line {line}: damaged, as {error}. Mend or delete it, or copy it again.") from None


def write_rows(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def curve(rows: list[dict[str, str]], name: str) -> tuple[list[int], list[float]]:
    """The steps at which a metric was logged, and its values."""
    logged = [row for row in rows if name in row]
    return [int(row["step"]) for row in logged], [float(row[name]) for row in logged]


def read_columns(path: Path) -> dict[str, np.ndarray]:
    """Each column as numbers, with NaN for an empty cell. Anything else that a run would not write is refused."""
    names, lines = _table(path)
    rows: list[list[float]] = []
    for line, cells in lines:
        with _blaming(path, line):
            rows.append(_numbers(names, cells))
            if len(rows) > 1 and rows[-1][0] <= rows[-2][0]:
                raise ValueError("its step does not follow the last")
    return dict(zip(names, np.array(rows).reshape(-1, len(names)).T, strict=True))
