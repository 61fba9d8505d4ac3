"""From a batch's cells to numbers, labels and times, however a spreadsheet has spelt them. Shapes: R rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from lit_metarl.data.datasets.tables.files import Batch

#: By the decimal mark: a number, perhaps with its thousands set apart.
_NUMBER = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{group} \x{{a0}}\x{{202f}}'’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    + r"([eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}
TRUTH = dict.fromkeys(["true", "yes", "1", "1.0"], True) | dict.fromkeys(["false", "no", "0", "0.0"], False)
_WITH_UNIT = r"^[-+−(]?[$€£¥]? ?[-+−]?\d[\d.,' ]*\D{0,6}$"
#: What programs write for a value that they lack. It is never a label.
_FAULTS = ("nan", "NaN", "#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!")
#: With what people write for one, which among words may be a label.
_MISSING = pa.array([*(text.lower() for text in _FAULTS), "na", "n/a", "null", "-", "–"])
#: Meters and building simulators name an hour by its end, so a day's last is 24:00.
_END_OF_DAY = re.compile(r"(?<![\d:])24:00(?=(:00)?(?![\d:]))")
#: A column with no more different values than this may be a choice, although they are numbers.
FEW_VALUES = 10


def _is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type))


def _matches(cells: pa.Array, mark: str) -> np.ndarray:
    return pc.match_substring_regex(cells, _NUMBER[mark]).fill_null(False).to_numpy(False)


def holds_numbers(cells: pa.Array) -> bool:
    """By most of its cells, so that a stray word or a unit is blamed, and does not make labels of numbers."""
    if not _is_text(cells):
        return not pa.types.is_boolean(cells.type)
    filled = cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), _MISSING))).drop_null()
    numeric = _matches(filled, ".") | _matches(filled, ",")
    if len(filled.unique()) > FEW_VALUES:
        numeric = numeric | pc.match_substring_regex(filled, _WITH_UNIT).to_numpy(False)
    return bool(2 * numeric.sum() >= len(filled))


def decimal_mark(batch: Batch, headers: Sequence[str], separator: str) -> str:
    """The one that most cells call for. Where 1,234 or 1.234 could be either and nothing tells, the user must."""
    votes, open_cell = {".": 0, ",": 0}, None
    for header in (header for header in headers if _is_text(batch.cells[header])):
        point, comma = (_matches(cells := batch.cells[header], mark) for mark in ".,")
        votes = {".": votes["."] + (point & ~comma).sum(), ",": votes[","] + (comma & ~point).sum()}
        marked = pc.match_substring_regex(cells, "[.,]" if separator == ";" else ",").fill_null(False).to_numpy(False)
        for index in np.flatnonzero(point & comma & marked)[:1]:
            open_cell = open_cell or (int(index), header)
    if open_cell and not any(votes.values()):
        text = batch.cells[open_cell[1]][open_cell[0]].as_py()
        raise batch.blame(
            *open_cell,
            f"{text} is ambiguous, as its mark may set decimals or thousands apart. Save it with other decimals.",
        )
    return max(votes, key=votes.__getitem__)


def numbers(batch: Batch, header: str, mark: str) -> np.ndarray:
    """(R,) float64, with NaN for a blank."""
    cells, values = batch.cells[header], None
    if mark == "." or not _is_text(cells):
        with suppress(pa.ArrowException):
            values = cells.cast(pa.float64(), safe=False).to_numpy(False)
    if values is None:
        cells = cells.cast(pa.string())
        digits = pc.replace_substring_regex(pc.if_else(_matches(cells, mark), cells, None), rf"[^-+−\deE{mark}]", "")
        values = (
            pc.replace_substring(pc.replace_substring(digits, "−", "-"), ",", ".").cast(pa.float64()).to_numpy(False)
        )
    for index in np.flatnonzero(~(abs(values) < np.finfo(np.float32).max) & cells.is_valid().to_numpy(False))[:1]:
        remedy = "Write it with no unit, or list an action's labels in action_choices."
        raise batch.blame(index, header, f"{str(cells[int(index)])[:80]!r} is not a finite number. {remedy}")
    return values


class Labels:
    """Numbers a column's distinct texts in the order in which they come, over all batches."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def read(self, batch: Batch, header: str) -> np.ndarray:
        """(R,) int32, with -1 for a blank."""
        coded = batch.cells[header].cast(pa.string()).dictionary_encode()
        texts = coded.dictionary.to_pylist()
        for text in (text for text in texts if text in _FAULTS):
            first = pc.index(coded.indices, texts.index(text)).as_py()
            raise batch.blame(first, header, f"{text!r} stands for a missing value. Fill it in.")
        own = [self.codes.setdefault(text, len(self.codes)) for text in texts]
        return np.array([*own, -1], np.int32)[coded.indices.fill_null(-1).to_numpy()]


def flags(batch: Batch, header: str) -> np.ndarray:
    """(R,). People leave the rows blank in which nothing ends."""
    codes = (labels := Labels()).read(batch, header)
    for text, code in labels.codes.items():
        if text.casefold().replace(",", ".") not in TRUTH:
            raise batch.blame(
                int((codes == code).argmax()), header, f"{text[:80]!r} is neither true nor false. Correct it."
            )
    return np.array([*(TRUTH[text.casefold().replace(",", ".")] for text in labels.codes), False])[codes]


def times(batch: Batch, header: str, mark: str) -> np.ndarray:
    """(R, 1) in any unit, or for dates as people type them (R, 2): with the month first, and with the day first."""
    cells = batch.cells[header]
    if pa.types.is_temporal(cells.type):
        return (
            cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32()).to_numpy(False)[:, None].astype(float)
        )
    if holds_numbers(cells[:100]):
        return numbers(batch, header, mark)[:, None]
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy(False)[:, None] / 1e6
    codes, readings = (labels := Labels()).read(batch, header), []
    for text, code in labels.codes.items():
        usual, days = _END_OF_DAY.subn("00:00", text, count=1)
        try:
            dates = [
                parser.parse(usual, default=datetime(2000, 1, 1, tzinfo=UTC), dayfirst=first) + timedelta(days)
                for first in (False, True)
            ]
        except (ValueError, OverflowError):
            raise batch.blame(
                int((codes == code).argmax()), header, f"{text[:80]!r} is no number, date or time. Correct it."
            ) from None
        readings.append([date.timestamp() for date in dates])
    return np.array([*readings, [np.nan] * 2])[codes]
