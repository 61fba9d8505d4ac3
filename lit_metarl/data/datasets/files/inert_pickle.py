"""Reading NumPy's pickled object arrays without running any code that the pickle names.

Allowing only NumPy's own constructors is not enough: given a shape that exceeds its contents, NumPy
crashes the process. So the pickle meets stand-ins that merely record what it says, and numbers are
then read from the recorded bytes.
"""

import io
import math
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from lit_metarl.core.spaces import Outline

_NUMBER_TYPES = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}


class ForeignPickle(ValueError):
    """The pickle holds something other than arrays of numbers."""


class Recorded(list[Any]):
    """Stands in for an array or a dtype, and keeps the state that the pickle gives it."""

    __slots__ = ()
    __setstate__ = list.extend


def _array(*_: Any) -> Recorded:
    return Recorded()  # Becomes [version, shape, dtype, fortran order, bytes or list of cells].


def _dtype(code: str, *_: Any) -> Recorded:
    return Recorded([code])  # Becomes [code, version, byte order, ...].


def _scalar(dtype: Recorded, raw: bytes) -> Recorded:
    return Recorded([1, (), dtype, False, raw])


def _bytes(text: str, _encoding: str) -> bytes:
    return text.encode("latin-1")  # How protocol 2 spells bytes.


STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): None,
    ("numpy", "dtype"): _dtype,
    ("numpy.core.multiarray", "_reconstruct"): _array,
    ("numpy._core.multiarray", "_reconstruct"): _array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy._core.multiarray", "scalar"): _scalar,
    ("_codecs", "encode"): _bytes,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in STAND_INS:
            raise ForeignPickle(f"its pickle would run {f'{module}.{name}'[:80]!r}")
        return STAND_INS[module, name]


def _any_of(names: str) -> bytes:
    codes = {opcode.name: opcode.code.encode("latin-1") for opcode in pickletools.opcodes}
    return b"[" + b"".join(re.escape(codes[name]) for name in names.split()) + b"]"


# A run of the instructions that arrays are made of, apart from those with a four-byte length.
_PLAIN_INSTRUCTIONS = re.compile(
    b"(?:"
    + b"|".join(
        [
            _any_of(
                "MARK TUPLE EMPTY_TUPLE TUPLE1 TUPLE2 TUPLE3 EMPTY_LIST APPEND APPENDS "
                "NONE NEWTRUE NEWFALSE REDUCE BUILD MEMOIZE STACK_GLOBAL"
            ),
            _any_of("BINGET BINPUT BININT1 PROTO") + b".",
            _any_of("LONG_BINPUT") + rb"..[\x00-\x7f]\x00",
            _any_of("SHORT_BINBYTES SHORT_BINUNICODE")
            + b"(?:%b)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(256)),
            _any_of("BININT2") + b"..",
            _any_of("BININT LONG_BINGET") + b".{4}",
            _any_of("BINFLOAT FRAME") + b".{8}",
            _any_of("GLOBAL") + rb"[^\n]*\n[^\n]*\n",
        ]
    )
    + b")*+",
    re.DOTALL,
)


def _screen(payload: bytes) -> None:
    """Refuse instructions that could exhaust the unpickler: a vast memo index, or hashing a deep tuple."""
    position = 0
    while run := _PLAIN_INSTRUCTIONS.match(payload, position):
        position = run.end()
        opcode = payload[position : position + 1]
        if opcode == pickle.STOP:
            return
        if opcode not in (pickle.BINBYTES, pickle.BINUNICODE):
            break
        position += 5 + int.from_bytes(payload[position + 1 : position + 5], "little")
    raise ForeignPickle("its pickle is truncated, or holds more than arrays and numbers")


def load_cells(payload: bytes) -> list[Any]:
    """The cells of a pickled object array, in row order. `stack_cells` turns them into numbers."""
    _screen(payload)
    # Given a file that it cannot peek into, the unpickler makes a call for every instruction.
    _version, _shape, _dtype, _fortran, cells = _Unpickler(io.BufferedReader(io.BytesIO(payload))).load()
    if type(cells) is not list:
        raise ForeignPickle("its pickle is not an object array")
    return cells


def stack_cells(cells: list[Any], most_values: int) -> np.ndarray:
    """T cells, each a number or an array of the same size -> (T, size)."""
    first = _numbers(cells[0])
    # A small pickle can repeat one large cell many times.
    most_values *= 2 if first.dtype == np.uint8 else 1  # Two columns of bytes can fill a file.
    if len(cells) * first.size > most_values:
        raise ForeignPickle(f"it expands to more than the limit of {most_values:,} numbers per column")
    # The usual case, in one copy. The first cell is apart because a start is often logged as integers.
    rest = cells[1:]
    if rest and all(type(cell) is Recorded and cell[2] is rest[0][2] and not cell[3] for cell in rest):
        dtype = _numbers(rest[0]).dtype
        if {len(cell[4]) for cell in rest} == {first.size * dtype.itemsize}:
            joined = np.frombuffer(b"".join([cell[4] for cell in rest]), dtype)
            return np.concatenate([first, joined]).reshape(len(cells), -1)
    vectors = [_numbers(cell) for cell in cells]
    if any(vector.size != first.size for vector in vectors):
        raise ForeignPickle("its rows differ in size")
    return np.stack(vectors)


def cell_outline(cell: Any) -> Outline | None:
    """The shape and type of a cell that is more than a vector. `stack_cells` must have accepted it."""
    if type(cell) is not Recorded or max(cell[1], default=1) == math.prod(cell[1]):
        return None
    return {"shape": list(cell[1]), "type": np.dtype(number_type(cell[2])).name}


def number_type(dtype: Recorded) -> str:
    code, _, order, *_ = dtype
    if type(code) is not str or code not in _NUMBER_TYPES or order not in ("<", ">", "|", "="):
        raise ForeignPickle("a cell is not numeric")
    return order + code


def _numbers(cell: Any) -> np.ndarray:
    if type(cell) is Recorded:
        _version, shape, dtype, fortran, raw = cell
        values = np.frombuffer(raw, number_type(dtype))
        if not values.size or math.prod(shape) != values.size:
            raise ForeignPickle("a cell is empty, or does not fill its shape")
        return values.reshape(shape, order="F").ravel() if fortran else values
    items = cell if type(cell) in (list, tuple) else [cell]
    if not items or not all(type(item) in (int, float, bool) for item in items):
        raise ForeignPickle("a cell is not numeric")
    return np.array(items, dtype=np.float64)
