"""What it takes to record an update once and replay it: all that differs between updates must be a tensor.

Besides the batch, that is their noise and their schedules. Decisions on the update's number are noted, so
that a recording is replayed only while they would come out the same.
"""

import operator
from collections.abc import Callable
from typing import Any

from torch import Tensor

from lit_metarl.core.random import Draw, Stream
from lit_metarl.core.schedules import stream_at, value_at


class Tape:
    """The tensors that one recording takes in besides its batch, and the updates that it holds for."""

    def __init__(self, update: int, like: Tensor) -> None:
        self.update, self._like, self.device = update, like, like.device
        self._conditions: list[tuple[Callable[[int], bool], bool]] = []
        self._placeholders: list[tuple[Tensor, Callable[[], Tensor | float]]] = []
        self._makers: list[Callable[[int], Stream]] = []
        self._streams: list[Stream] = []
        self._played: list[Tensor] | None = None

    def holds_for(self, update: int) -> bool:
        return all(condition(update) == outcome for condition, outcome in self._conditions)

    def decide(self, condition: Callable[[int], bool]) -> bool:
        self._conditions.append((condition, outcome := condition(self.update)))
        return outcome

    def scalar(self, schedule: Callable[[int], float]) -> Tensor:
        return self._slot(lambda: schedule(self.update))

    def stream(self, make: Callable[[int], Stream]) -> Stream:
        """From the update's number to one of its streams."""
        at, real = len(self._streams), make(self.update)
        if self._played is None:
            self._makers.append(make)
            self._streams.append(real)
        return _Taped(real, lambda *what: self._slot(lambda: self._streams[at].draw(*what)))

    def _slot(self, source: Callable[[], Tensor | float]) -> Tensor:
        if self._played is not None:
            return self._played.pop(0)
        value = source()
        placeholder = value if isinstance(value, Tensor) else self._like.new_full((), value)
        self._placeholders.append((placeholder, source))
        return placeholder

    def rewind(self) -> None:
        """The same calls will now be given the same tensors, with no operation that a tracer would see."""
        self._played = [placeholder for placeholder, _ in self._placeholders]

    def fill(self, update: int) -> None:
        """Put that update's values into the tensors."""
        self.update, self._streams = update, [make(update) for make in self._makers]
        for placeholder, source in self._placeholders:
            if isinstance(value := source(), Tensor):
                placeholder.copy_(value)
            else:
                placeholder.fill_(value)


class _Taped(Stream):
    def __init__(self, real: Stream, draw: Callable[[Draw, tuple[int, ...]], Tensor]) -> None:
        self._share, self._draw = real._share, draw

    def draw(self, kind: Draw, shape: tuple[int, ...]) -> Tensor:
        return self._draw(kind, shape)


def _deciding(compare: Callable[[int, int], bool]) -> Any:
    return lambda self, other: self.tape.decide(lambda update: compare(self.of(update), other))


def _deriving(combine: Callable[[int, int], int]) -> Any:
    return lambda self, other: UpdateNumber(self.tape, lambda update: combine(self.of(update), other))


class UpdateNumber:
    """Stands for the update's number while recording. Any use that cannot be noted raises a TypeError."""

    def __init__(self, tape: Tape, of: Callable[[int], int] = int) -> None:
        self.tape, self.of = tape, of

    __lt__, __le__, __eq__ = _deciding(operator.lt), _deciding(operator.le), _deciding(operator.eq)
    __gt__, __ge__, __ne__ = _deciding(operator.gt), _deciding(operator.ge), _deciding(operator.ne)
    __add__, __sub__, __mod__ = _deriving(operator.add), _deriving(operator.sub), _deriving(operator.mod)
    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return bool(self != 0)


@value_at.register
def _taped_value(update: UpdateNumber, schedule: Callable[[int], float]) -> Tensor:
    return update.tape.scalar(lambda number: schedule(update.of(number)))


@stream_at.register
def _taped_stream(update: UpdateNumber, streams: Callable[[int], Stream]) -> Stream:
    return update.tape.stream(lambda number: streams(update.of(number)))
