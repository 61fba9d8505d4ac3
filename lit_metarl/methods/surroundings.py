"""What a method needs of the process and the trainer around it, whichever callbacks a run has."""

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from pytorch_lightning import Callback, Trainer

from lit_metarl.core.agent import Agent
from lit_metarl.core.distributed import leave_group_at_exit
from lit_metarl.core.errors import InputError
from lit_metarl.core.process.devices import exact_arithmetic

OTHER_NAMESPACE = (
    "lit_metarl is built on pytorch_lightning, whose classes are not those of lightning.pytorch. "
    "Import Trainer, callbacks and loggers from pytorch_lightning."
)


class Surroundings(Callback):
    """Comes before all other callbacks, since some copy or wrap the networks as they are set up."""

    def __init__(self) -> None:
        self._during_stage = ExitStack()

    def setup(self, trainer: Any, method: Any, stage: str) -> None:
        leave_group_at_exit()
        self._during_stage.enter_context(exact_arithmetic(trainer.strategy.root_device))
        method.build_for(stage)
        with suppress(ModuleNotFoundError):
            from lit_metarl.acceleration.defaults import accelerated

            self._during_stage.enter_context(accelerated(method, trainer.datamodule, stage))

    def on_train_start(self, trainer: Any, method: Any) -> None:
        with suppress(ModuleNotFoundError):
            from lit_metarl.acceleration.defaults import replaying

            self._during_stage.enter_context(replaying(trainer))

    def teardown(self, *_: Any, **__: Any) -> None:
        self._during_stage.close()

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
            if isinstance(model, Agent):
                raise InputError(OTHER_NAMESPACE)
            return run(self, model, *arguments, **options)

        return checking

    for name in ("fit", "validate", "test"):
        setattr(trainer, name, guarded(getattr(trainer, name)))
