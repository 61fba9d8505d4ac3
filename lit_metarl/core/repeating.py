"""Where a run does the same to tensors of the same shapes again and again, so that `acceleration/` can step in."""

from collections.abc import Callable, Iterator, Sized
from contextvars import ContextVar
from typing import Any, TypeVar

from torch import Tensor

Result = TypeVar("Result")


class Repeater:
    """This one just calls the Python."""

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)

    def update(self, method: Any, batch: Sized) -> dict[str, Tensor]:
        return method.make_update(batch)

    def stride(self, first: Sized) -> Iterator[Sized]:
        """The batches of all updates within one step of Lightning's."""
        yield first


repeater = ContextVar("repeater", default=Repeater())  # noqa: B039


def repeated(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, which may be recorded once and then replayed.

    So all that differs between calls must be a tensor or a stream among the arguments, or be changed in place.
    """
    return repeater.get().call(function, *arguments)
