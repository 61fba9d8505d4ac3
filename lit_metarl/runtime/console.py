"""Terminal output. Markup is off, so that paths and names print as they are."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def track(items: Collection[Item], description: str) -> Iterable[Item]:
    """Iterate behind a progress bar on standard error."""
    return progress.track(items, description, console=console(stderr=True))
