"""The settings of the fast path."""

from pytorch_lightning import Callback

from lit_metarl.core.settings import InConfig


class Graphs(InConfig, Callback):
    """A run replays recordings of its updates and rollout steps, once it has trained for a few seconds.

    It does so without this callback, which only overrides when.

    Args:
        capture: False never replays. True does so from the first update, and also for a method of your own.
        compile: By default, a recording is compiled on a CPU, and launched as a CUDA graph on a GPU. True also has
            torch's Inductor compile it on a GPU, which takes minutes, and implies `capture`. False compiles nothing.
    """

    section = "graphs"

    def __init__(self, *, capture: bool | None = None, compile: bool | None = None) -> None:
        super().__init__()
        self.capture, self.compile = capture, compile
