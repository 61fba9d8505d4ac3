"""Evaluation, checkpoints, latent dumps, pictures, videos and logs."""

from lit_metarl.callbacks.checkpoints import Checkpoints
from lit_metarl.callbacks.evaluation import Evaluation
from lit_metarl.callbacks.graphs import Graphs
from lit_metarl.callbacks.latents import Latents
from lit_metarl.callbacks.plots import Plots
from lit_metarl.callbacks.standard import standard_callbacks
from lit_metarl.callbacks.videos import Videos
from lit_metarl.core.storage.runs import resume_point

__all__ = ["Checkpoints", "Evaluation", "Graphs", "Latents", "Plots", "Videos", "resume_point", "standard_callbacks"]
