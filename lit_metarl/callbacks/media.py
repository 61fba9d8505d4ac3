"""Hands pictures and videos to the trainer's loggers. Lightning has no common call for that."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import CometLogger, MLFlowLogger, TensorBoardLogger

from lit_metarl.callbacks.base import parts


def send_picture(trainer: Trainer, path: Path) -> None:
    """Any logger with a `log_image(key, images, step)`, as that of Weights & Biases has, gets it too."""
    name, step = f"plots/{path.stem}", parts(trainer)[0].updates
    logger: Any
    for logger in trainer.loggers:
        if hasattr(logger, "log_image"):
            logger.log_image(name, [str(path)], step=step)
        elif isinstance(logger, TensorBoardLogger):
            logger.experiment.add_image(name, pixels(path), step, dataformats="HWC")
        elif isinstance(logger, MLFlowLogger):
            logger.experiment.log_artifact(logger.run_id, str(path), f"plots/step-{step}")
        elif isinstance(logger, CometLogger):
            logger.experiment.log_image(str(path), name=name, step=step)
        elif hasattr(logger, "log_file"):
            logger.log_file(str(path))


def send_video(trainer: Trainer, path: Path) -> None:
    """To every logger that has a `log_video(key, videos, step)`."""
    step = parts(trainer)[0].updates
    logger: Any
    for logger in trainer.loggers:
        if hasattr(logger, "log_video"):
            logger.log_video("videos/trial", [str(path)], step=step)
        elif isinstance(logger, MLFlowLogger):
            logger.experiment.log_artifact(logger.run_id, str(path), "videos")
        elif isinstance(logger, CometLogger):
            logger.experiment.log_video(str(path), step=step)
        elif hasattr(logger, "log_file"):
            logger.log_file(str(path))


def pixels(path: str | Path) -> np.ndarray:
    """(height, width, 3)."""
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))
