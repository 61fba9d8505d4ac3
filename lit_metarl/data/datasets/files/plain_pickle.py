"""Reading a pickle of dicts, lists, numbers and NumPy arrays without running any code that it names.

Python's unpickler hashes whatever a file gives as a key, and a deep tuple would crash it. So the few instructions
that such data needs are followed here, and arrays meet the same stand-ins as in an episode file.
"""

import math
import pickletools
from typing import Any

import numpy as np

from lit_metarl.data.datasets.files.inert_pickle import STAND_INS, ForeignPickle, Recorded, number_type

_MOST_AXES = 3
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple}
#: How many items an instruction takes off the stack, unless it takes all since the last mark.
_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_LITERALS = ("INT", "LONG", "FLOAT", "UNICODE", "STRING", "BYTES", "BYTEARRAY")


def _from_buffer(raw: bytes, dtype: Recorded, shape: tuple[int, ...], order: str) -> Recorded:
    return Recorded([1, shape, dtype, order == "F", raw])  # How protocol 5 spells an array.


_STAND_INS: dict[tuple[str, str], Any] = STAND_INS | {
    ("collections", "OrderedDict"): lambda: {},
    ("collections", "defaultdict"): lambda *_: {},
    **{(module, "list"): None for module in ("builtins", "__builtin__")},
    **{(f"numpy.{core}.numeric", "_frombuffer"): _from_buffer for core in ("core", "_core")},
}


def _stand_in(module: str, name: str) -> Any:
    if not (type(module) is type(name) is str):
        raise ForeignPickle("its pickle is damaged")
    if (module, name) not in _STAND_INS:
        raise ForeignPickle(f"its pickle would run {f'{module}.{name}'[:80]!r}")
    return _STAND_INS[module, name]


def _fill(target: Any, items: list[Any]) -> None:
    if type(target) is not dict:
        target.extend(items)
    elif all(type(key) in (str, int) for key in items[::2]):
        target.update(zip(items[::2], items[1::2], strict=True))
    else:
        raise ForeignPickle("a key in it is neither text nor a whole number")


def load_plain(payload: bytes) -> Any:
    """Its content, with arrays still as stand-ins. `Numbers` reads those."""
    stack, marks, memo = list[Any](), list[int](), dict[Any, Any]()

    def take(name: str) -> list[Any]:
        start = len(stack) - _COUNTS[name] if name in _COUNTS else marks.pop()
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(payload):
        match name := opcode.name:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                marks.append(len(stack))
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "NONE" | "NEWTRUE" | "NEWFALSE":
                stack.append(_CONSTANTS[name])
            case "EMPTY_DICT" | "EMPTY_LIST" | "EMPTY_TUPLE":
                stack.append(_EMPTY[name]())
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(name)))
            case "LIST" | "DICT":
                items = take(name)
                stack.append([] if name == "LIST" else {})
                _fill(stack[-1], items)
            case "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS":
                items = take(name)
                _fill(stack[-1], items)
            case "GLOBAL":
                stack.append(_stand_in(*str(argument).split(" ", 1)))
            case "STACK_GLOBAL":
                stack[-2:] = [_stand_in(*stack[-2:])]
            case "REDUCE":
                stack[-2:] = [stack[-2](*stack[-1])]
            case "BUILD":
                state = stack.pop()
                stack[-1].__setstate__(state)
            case _ if any(kind in name for kind in _LITERALS):
                stack.append(argument)
            case _:
                raise ForeignPickle("its pickle holds more than dicts, lists, arrays and numbers")
    return stack.pop()


class Numbers:
    """Turns parts of one pickle into arrays. A small pickle can repeat a large part many times, so they are counted."""

    def __init__(self, payload: bytes) -> None:
        self._left = 8 * len(payload)

    def __call__(self, part: Any, axes: int = 0) -> np.ndarray:
        """From an array, a number, or lists of those."""
        if type(part) is Recorded:
            _version, shape, dtype, fortran, raw = part
            if type(raw) is not list:
                values = np.frombuffer(raw, number_type(dtype))
                self._spend(values.size)
                return values.reshape(shape, order="F" if fortran else "C")
            if len(raw) != math.prod(shape[:_MOST_AXES]):
                raise ForeignPickle("an array's contents do not fill its shape")
            cells = self(raw, axes)
            return cells.reshape(*shape, *cells.shape[1:])
        self._spend(1)
        if type(part) in (list, tuple) and axes < _MOST_AXES:
            return np.array([self(item, axes + 1) for item in part])
        if type(part) not in (int, float, bool):
            raise ForeignPickle("it holds something else where numbers belong")
        return np.array(part)

    def _spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise ForeignPickle("it repeats its parts until they are past the limit of 8 numbers per byte")
