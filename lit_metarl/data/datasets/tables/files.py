"""One CSV or Parquet file, as batches of the columns that are asked for."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from lit_metarl.core.errors import InputError
from lit_metarl.data.datasets.tables.headers import Roles, likeness, place_of

_SEPARATORS, _ROWS_ABOVE_HEADER, _LONGEST_LINE = ",;\t|", 50, 2**20
_BYTES_AT_ONCE, _ROWS_AT_ONCE = 2**22, 2**17
_AS_UTF8 = "Save it as CSV in UTF-8."


class Batch(NamedTuple):
    path: Path
    #: (R,): as a spreadsheet numbers them.
    rows: np.ndarray
    #: By header. Text is trimmed, and a blank cell is null.
    cells: dict[str, pa.Array]

    def blame(self, index: int, header: str, problem: str) -> InputError:
        return InputError(f"{self.path}, row {self.rows[index]}, column {header!r}: {problem}")


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, csv.Error, OSError, UnicodeError) as error:
        cause = " ".join(str(error).split())[:160]
        remedy = _AS_UTF8 if "UTF8" in cause or "NUL" in cause else "Save it again, or remove it."
        raise InputError(f"{path}: cannot be read as {kind} ({cause}). {remedy}") from None


def _batch(path: Path, rows: np.ndarray, cells: dict[str, pa.Array]) -> Batch:
    """Without the empty rows."""
    for header, column in cells.items():
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.utf8_trim_whitespace(column.cast(pa.string()))
            column = pc.if_else(pc.equal(column, ""), None, column)
        cells[header] = column
    if all(column.null_count for column in cells.values()):
        filled = np.any([column.is_valid().to_numpy(False) for column in cells.values()], axis=0)
        rows, cells = rows[filled], {header: column.filter(filled) for header, column in cells.items()}
    return Batch(path, rows.astype(np.int32), cells)


class CsvFile:
    """Its header is the row, and its separator the one, under which most of the roles are named."""

    def __init__(self, path: Path, given: Roles) -> None:
        with _reading(path, "CSV"), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _ROWS_ABOVE_HEADER))
            readers = (csv.reader(lines, delimiter=separator, skipinitialspace=True) for separator in _SEPARATORS)
            rows = [(row, reader.line_num, reader.dialect.delimiter) for reader in readers for row in reader]
        if not any(line.strip() for line in lines):
            raise InputError(f"{path}: is empty. Fill it, or remove it.")
        self.headers, self._line, self.separator = max(rows, key=lambda row: (likeness(row[0], given), len(row[0])))
        if "\0" in lines[0] or any("\ufffd" in header for header in self.headers):
            raise InputError(f"{path}, row {self._line}: is not text in UTF-8. {_AS_UTF8}")
        self.path, self.where = path, f"{path}, row {self._line}"

    def batches(self, wanted: Sequence[str]) -> Iterator[Batch]:
        names = {header: str(place_of(self.where, self.headers, header)) for header in wanted}
        odd: list[pyarrow.csv.InvalidRow] = []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            odd.append(row)
            return "error" if row.text.strip(f" \t{self.separator}") else "skip"

        options = (
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BYTES_AT_ONCE,
                skip_rows=self._line,
                column_names=list(map(str, range(len(self.headers)))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names.values(), pa.string()), include_columns=list(names.values())
            ),
        )
        first = self._line + 1
        try:
            with _reading(self.path, "CSV"), pyarrow.csv.open_csv(self.path, *options) as reader:
                for batch in reader:
                    rows, first = np.arange(first, first + len(batch)), first + len(batch)
                    skipped = np.array([row.number for row in odd]) - np.arange(len(odd))
                    rows += np.searchsorted(skipped, rows, side="right")
                    yield _batch(self.path, rows, {header: batch[name] for header, name in names.items()})
        except InputError:
            for row in (row for row in odd[-1:] if row.text.strip(f" \t{self.separator}")):
                raise InputError(
                    f"{self.path}, row {row.number}: has {row.actual_columns} cell(s), where the header has "
                    f"{row.expected_columns}. Complete or remove it, and quote any cell that holds {self.separator!r}."
                ) from None
            raise


class ParquetFile:
    """A column of lists counts as one column for each entry, such as `observation[0]`."""

    separator = ""

    def __init__(self, path: Path, given: Roles) -> None:
        self.path, self.where = path, str(path)
        #: By header: its column, and for an entry of a list its index and the list's length.
        self._sources: dict[str, tuple[str, int | None, int]] = {}
        with _reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
            first = next(file.iter_batches(1), None)
            for index, field in enumerate(file.schema_arrow):
                value = None if first is None else first[index][0].as_py()
                entries = range(len(value)) if isinstance(value, list) else ()
                self._sources |= {f"{field.name}[{entry}]": (field.name, entry, len(entries)) for entry in entries}
                self._sources |= {} if entries else {field.name: (field.name, None, 0)}
        self.headers = list(self._sources)

    def batches(self, wanted: Sequence[str]) -> Iterator[Batch]:
        sources = {header: self._sources[self.headers[place_of(self.where, self.headers, header)]] for header in wanted}
        first = 1
        with _reading(self.path, "Parquet"), pyarrow.parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=sorted({name for name, *_ in sources.values()})):
                rows, cells = np.arange(first, first := first + len(batch)), dict[str, pa.Array]()
                for header, (name, entry, length) in sources.items():
                    if (
                        entry is not None
                        and (odd := pc.index(pc.not_equal(pc.list_value_length(batch[name]), length), True).as_py())
                        >= 0
                    ):
                        raise Batch(self.path, rows, {}).blame(
                            odd, name, f"is no list of {length} entries, as the first is. Correct it."
                        )
                    cells[header] = batch[name] if entry is None else pc.list_element(batch[name], entry)
                yield _batch(self.path, rows, cells)


File = CsvFile | ParquetFile


def open_file(path: Path, given: Roles) -> File:
    return (CsvFile if path.suffix.lower() in (".csv", ".tsv") else ParquetFile)(path, given)


def with_entries(given: Roles, headers: Sequence[str]) -> Roles:
    """A name that stands for a column of lists is replaced by those of its entries."""

    def entries(name: str) -> list[str]:
        return [] if name in headers else [header for header in headers if header.startswith(f"{name}[")]

    return {role: [each for name in names for each in entries(name) or [name]] for role, names in given.items()}
