"""The callbacks of an ordinary run, in the order that they rely on."""

from pytorch_lightning import Callback

from lit_metarl.callbacks.checkpoints import Checkpoints
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.graphs import Graphs
from lit_metarl.callbacks.latents import Latents
from lit_metarl.callbacks.logs import Logs
from lit_metarl.callbacks.plots import Plots
from lit_metarl.callbacks.progress import Progress
from lit_metarl.callbacks.run_folder import RunFolder
from lit_metarl.callbacks.videos import Videos


def standard_callbacks(
    *,
    evaluation: Evaluation | None = None,
    checkpoints: Checkpoints | None = None,
    latents: Latents | None = None,
    plots: Plots | None = None,
    videos: Videos | None = None,
    graphs: Graphs | None = None,
    progress_bar: bool = True,
) -> list[Callback]:
    """What the command line gives its `Trainer`: a run folder with logs, and the callbacks named here."""
    return [
        RunFolder(),
        Logs(),
        evaluation or Evaluation(),
        latents or Latents(),
        plots or Plots(),
        videos or Videos(),
        graphs or Graphs(),
        *([Progress()] if progress_bar else []),
        checkpoints or Checkpoints(),
    ]
