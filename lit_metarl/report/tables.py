"""A table as CSV, Markdown and LaTeX. Text stays text in each, whatever characters it holds."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from lit_metarl.core.process.console import printable
from lit_metarl.report.statistics import Estimate

Cell = str | int | Estimate
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*'"}  # A row's first bracket or star would belong to the `\\` before.
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)


def as_text(cell: Cell) -> str:
    """On one line. An estimate has four significant digits, and its interval in brackets."""
    if not isinstance(cell, Estimate):
        return printable(str(cell))
    largest = max((abs(number) for number in cell if math.isfinite(number)), default=0)
    decimals = max(3 - math.floor(math.log10(largest or 1)), 0) if largest < 0.1 or largest > 1 else 3
    value, low, high = (f"{number:.{decimals}f}" for number in cell)
    return value if math.isnan(cell.low) else f"{value} [{low}, {high}]"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_csv(self) -> str:
        """An estimate takes three columns, with all its digits."""
        names = [
            f"{name}{end}"
            for name, cell in zip(self.columns, self.rows[0], strict=True)
            for end in (("", " low", " high") if isinstance(cell, Estimate) else ("",))
        ]
        writer = csv.writer(text := io.StringIO())
        for row in (names, *self.rows):
            writer.writerow(part for cell in row for part in _csv_cells(cell))
        return text.getvalue()

    def as_markdown(self) -> str:
        header, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in (self.columns, *self.rows))
        return "\n".join([header, "|" + "---|" * len(self.columns), *rows, ""])

    def as_latex(self) -> str:
        """For the booktabs package."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.columns, *self.rows))
        sides = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0])
        lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])


def _csv_cells(cell: Cell) -> list[object]:
    if isinstance(cell, Estimate):
        return ["" if math.isnan(number) else number for number in cell]
    # A spreadsheet would run it as a formula.
    formula = isinstance(cell, str) and re.match(r"[\t\r]|\s*[-+=@]", cell) and not re.fullmatch(r"-[\d.]+", cell)
    return [f"'{cell}" if formula else cell]


def _markdown(cell: Cell) -> str:
    if not isinstance(cell, str):
        return as_text(cell)
    # Entities, since not every dialect lets a backslash escape these.
    text = re.sub(r"[&<>|~$@]|:(?=\S)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", as_text(cell))
    return re.sub(r"[\\`*_\[\]{}]", r"\\\g<0>", text)


def _latex(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub(r"([-,])(?=\1)", r"\1{}", as_text(cell).translate(_LATEX))
    return as_text(cell).replace("-", "$-$")
