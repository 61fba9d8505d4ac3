"""Reading a run's `metrics.csv`."""

import csv
import io
from pathlib import Path


def read_rows(path: Path) -> list[dict[str, str]]:
    """The rows as written, without their empty cells. A last line that a kill cut short is left out."""
    whole_lines, _, _ = path.read_text(encoding="utf-8-sig").rpartition("\n")
    return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(io.StringIO(whole_lines))]


def curve(rows: list[dict[str, str]], name: str) -> tuple[list[int], list[float]]:
    """The steps at which a metric was logged, and its values."""
    logged = [row for row in rows if name in row]
    return [int(row["step"]) for row in logged], [float(row[name]) for row in logged]
