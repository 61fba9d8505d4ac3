"""What a method needs of the process and the trainer around it, whichever callbacks a run has."""

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from pytorch_lightning import Callback, Trainer

from lit_metarl.acceleration.threads import throttle_spinning
from lit_metarl.core.devices import exact_arithmetic
from lit_metarl.runtime.distributed import leave_group_at_exit
from lit_metarl.runtime.errors import InputError
from lit_metarl.runtime.memory import keep_freed_memory

OTHER_NAMESPACE = (
    "lit_metarl is built on pytorch_lightning, whose classes are not those of lightning.pytorch. "
    "Import Trainer, callbacks and loggers from pytorch_lightning."
)


class Surroundings(Callback):
    """Comes before all other callbacks, since some copy or wrap the networks as they are set up."""

    def __init__(self) -> None:
        self._arithmetic = ExitStack()

    def setup(self, trainer: Trainer, method: Any, stage: str) -> None:
        throttle_spinning()
        leave_group_at_exit()
        if stage == "fit":
            keep_freed_memory()
        self._arithmetic.enter_context(exact_arithmetic(trainer.strategy.root_device))
        method.build_for(stage)

    def teardown(self, *_: Any, **__: Any) -> None:
        self._arithmetic.close()

    on_exception = teardown


def explain_other_namespace() -> None:
    """The other package's Trainer calls no hook of a method before it says that this is no LightningModule."""
    if (other := getattr(sys.modules.get("lightning.pytorch"), "Trainer", None)) not in (None, Trainer):
        _guard(other)


@functools.cache
def _guard(trainer: type) -> None:
    def guarded(run: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run)
        def checking(self: Any, model: Any = None, *arguments: Any, **options: Any) -> Any:
            if hasattr(model, "data_kind"):
                raise InputError(OTHER_NAMESPACE)
            return run(self, model, *arguments, **options)

        return checking

    for name in ("fit", "validate", "test"):
        setattr(trainer, name, guarded(getattr(trainer, name)))
