"""Reading and writing tables like a run's `metrics.csv`."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.files import write_text

#: The columns that every row has.
CLOCKS = ("step", "env_steps", "seconds")


def _whole_lines(path: Path) -> io.StringIO:
    """A last line that a kill cut short is left out."""
    return io.StringIO(path.read_text(encoding="utf-8-sig").rpartition("\n")[0])


def read_rows(path: Path) -> list[dict[str, str]]:
    """The rows as written, without their empty cells."""
    return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(_whole_lines(path))]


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
    lines = None
    try:
        lines = csv.reader(_whole_lines(path))
        names, rows, step = next(lines, []), [], -1.0
        if tuple(names[: len(CLOCKS)]) != CLOCKS:
            raise ValueError(f"it must begin with {','.join(CLOCKS)}")
        for cells in filter(None, lines):
            if len(cells) != len(names):
                raise ValueError(f"it has {len(cells)} cells for {len(names)} columns")
            rows.append(row := [float(cell) if cell else np.nan for cell in cells])
            if not (row[0] > step and np.isfinite(row[: len(CLOCKS)]).all()):
                raise ValueError("its step does not follow the last, or a time is missing")
            step = row[0]
    except (ValueError, csv.Error) as error:
        line = f", line {lines.line_num}" if lines else ""
        raise InputError(f"{path}{line}: damaged, as {error}. Mend or delete that line, or copy it again.") from None
    return dict(zip(names, np.array(rows).reshape(-1, len(names)).T, strict=True))
