"""Terminal output. Markup is off, so that paths and names print as they are."""

import logging
import warnings
from collections.abc import Collection, Iterable
from itertools import product
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def track(items: Collection[Item], description: str) -> Iterable[Item]:
    """Iterate behind a progress bar on standard error."""
    return progress.track(items, description, console=console(stderr=True))


def quieten_lightning() -> None:
    """Its notes on hardware, seeds and cloud services would bury ours."""
    # When it is imported, it sets the level of its two topmost loggers.
    for name in product(["pytorch_lightning", "lightning_fabric"], ["", ".utilities", ".accelerators"]):
        logging.getLogger("".join(name)).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", message=".*LeafSpec")


def printable(text: str) -> str:
    """Without what would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
