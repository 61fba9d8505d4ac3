"""What holds a user's environments open. It is closed when a command ends, however that happens."""

import atexit
import weakref
from typing import Protocol


class Closable(Protocol):
    def close(self) -> None: ...


opened = weakref.WeakSet[Closable]()


@atexit.register
def close_all() -> None:
    for each in list(opened):
        each.close()
