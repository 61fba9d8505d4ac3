"""Turns recorded updates on."""

from pytorch_lightning import Callback, LightningModule, Trainer

from lit_metarl.core.errors import InputError
from lit_metarl.core.settings import InConfig


class Graphs(InConfig, Callback):
    """Records the update once and replays it, which pays most where networks are small. It takes one device.

    Args:
        capture: Replay the recorded operations. On a GPU they are launched as one CUDA graph.
        compile: Also fuse them with Inductor. That takes up to minutes, and on a CPU a C++ compiler.
    """

    section = "graphs"

    def __init__(self, *, capture: bool = False, compile: bool = False) -> None:
        super().__init__()
        self.capture, self.backend = capture or compile, "inductor" if compile else None

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.capture:
            return
        if trainer.world_size > 1:
            raise InputError("graphs.capture and graphs.compile take one device. Turn them off, or use one.")
        from lit_metarl.acceleration.graphs import RecordedUpdates

        vars(module)["make_update"] = RecordedUpdates(module, self.backend).update

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        vars(module).pop("make_update", None)
