"""Where frames go: into an MP4 or a GIF, or onto the screen. A frame is (height, width, 3) bytes."""

import importlib.util
import time
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from lit_metarl.core.errors import InputError
from lit_metarl.core.storage.files import replacing


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif") or path.is_dir():
        raise InputError(f"{path}: a video is an .mp4 or a .gif file. Give a name that ends so.")
    if path.suffix.lower() == ".mp4" and importlib.util.find_spec("av") is None:
        raise InputError("MP4 needs PyAV. Install it with: pip install av. Or write a GIF.")


def write_video(path: Path, frames: Iterable[np.ndarray], rate: int) -> None:
    with replacing(path) as file:
        (_write_gif if path.suffix.lower() == ".gif" else _write_mp4)(file, frames, rate)


def _write_gif(file: BinaryIO, frames: Iterable[np.ndarray], rate: int) -> None:
    images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    next(images).save(file, "GIF", save_all=True, append_images=images, duration=1000 / rate, loop=0)


def _write_mp4(file: BinaryIO, frames: Iterable[np.ndarray], rate: int) -> None:
    import av

    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate, options={"preset": "veryfast"})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def check_window() -> None:
    from matplotlib import pyplot

    figure = pyplot.figure()
    framework = figure.canvas.required_interactive_framework
    pyplot.close(figure)
    if framework is None:
        raise InputError(
            "No window can be opened: there is no display, or Matplotlib has neither Tk nor Qt. "
            "Give --out FILE.mp4 to write a video instead."
        )


def show_video(frames: Iterable[np.ndarray], rate: int) -> None:
    """Until they end, or the window is closed."""
    from matplotlib import pyplot

    figure, image, due = pyplot.figure("lit-metarl play", figsize=(9.6, 4.8), dpi=100), None, 0.0
    for frame in frames:
        if not pyplot.fignum_exists(figure.number):
            break
        image = image or figure.figimage(frame)
        image.set_data(frame)
        pyplot.pause(max(due - time.monotonic(), 0.001))
        due = time.monotonic() + 1 / rate
    pyplot.close(figure)
