"""Observation and action spaces as plain data, and how an observation becomes one flat vector.

The order is that of Gymnasium's own `flatten`. So an image is a run of entries, which an `Image` points out.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from lit_metarl.core.errors import InputError

MAX_ENTRIES, MAX_PIXELS = 10_000, 2**18
#: A smaller array is more likely a table than a picture.
_LEAST_SIDE = 8
#: A space as plain data.
Outline = dict[str, Any]


class Image(NamedTuple):
    """Says that some entries of the observation are an image, in row order.

    Attributes:
        shape: Height and width. Channels may come after or before those, and stacked frames before all.
        start: The index of its first entry.
        uint8: Whether its entries are whole numbers from 0 to 255. They are then stored as bytes.
    """

    shape: tuple[int, ...]
    start: int = 0
    uint8: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def axes(self) -> tuple[int, int, int, int]:
        """The same entries as (layers, height, width, channels). Layers are frames, or channels that come first."""
        channels_last = len(self.shape) > 2 and self.shape[-1] <= self.shape[-3]
        *layers, height, width, channels = self.shape if channels_last else (*self.shape, 1)
        return math.prod(layers), height, width, channels


Images = tuple[Image, ...]
#: For each image, the mean of every pixel, and one spread for them all.
ImageUnits = tuple[tuple[tuple[float, ...], float], ...]


def as_bytes(images: Images) -> Images:
    return tuple(image for image in images if image.uint8)


def pixel_count(images: Images) -> int:
    return sum(image.size for image in images)


def only_bytes(images: Images, size: int) -> bool:
    """Whether an observation of that size has nothing but images of bytes, and so is given as uint8."""
    return bool(images) and pixel_count(as_bytes(images)) == size


def observation_shape(images: Images, size: int) -> tuple[int, ...]:
    """As other libraries expect it: an observation that is one image has its shape, and any other is flat."""
    return tuple(images[0].shape) if images and images[0].size == size else (size,)


def pixel_mask(images: Images, size: int) -> np.ndarray:
    """(size,): which entries of an observation are pixels."""
    mask = np.zeros(size, dtype=bool)
    for image in images:
        mask[image.span] = True
    return mask


def image_units(images: Images, mean: np.ndarray, spread: np.ndarray) -> ImageUnits:
    """From the (S,) moments of some observations. If an image hardly changed in those, its later changes stay small."""
    units = []
    for image in images:
        least = 1.0 if image.uint8 else 0.01 * float(abs(mean[image.span]).max()) or 1e-6
        units.append((tuple(mean[image.span].tolist()), max(float(np.square(spread[image.span]).mean() ** 0.5), least)))
    return tuple(units)


def are_bytes(values: np.ndarray) -> bool:
    return values.dtype == np.uint8 or bool((values == values.clip(0, 255).round()).all())


def check_images(owner: object, images: Sequence[Image], size: int) -> None:
    """Refuse images that overlap, or that do not fit in an observation of that size."""
    first_free = 0
    for image in images:
        shaped = (
            isinstance(image, Image)
            and isinstance(image.shape, tuple)
            and 2 <= len(image.shape) <= 4
            and min(image.shape) > 0
        )
        if not (shaped and first_free <= image.start <= size - image.size):
            raise InputError(
                f"{owner}: {image} does not fit an observation of {size} entries. "
                "Give each as an Image whose shape is a tuple of 2 to 4 sizes, in order and apart."
            )
        first_free = image.span.stop


# Outlines


def outline(space: spaces.Space) -> Outline:
    """All but a Box's bounds, as plain data for a checkpoint."""
    if isinstance(space, spaces.Dict):
        return {"keys": list(space), "parts": [outline(part) for part in space.values()]}
    if isinstance(space, spaces.Tuple):
        return {"keys": list(range(len(space))), "parts": [outline(part) for part in space]}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return {"choices": np.ravel(counts).tolist(), "start": np.ravel(space.start).tolist()}
    return {"shape": list(space.shape or ()), "type": str(space.dtype)}


def _is_supported(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_supported, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def observation_outline(owner: object, space: spaces.Space) -> Outline:
    if not _is_supported(space):
        raise InputError(
            f"{owner}: its observation space {space} is not supported. "
            "Use Box and discrete spaces, or a Dict or Tuple of them."
        )
    return outline(space)


def check_outline(space: Any) -> None:
    """For one that a file holds. Raises ValueError."""

    def lists(*names: str, of: Any) -> bool:
        values = [space.get(name) for name in names]
        whole = all(isinstance(each, list) and len(each) == len(values[0]) for each in values)
        return whole and all(isinstance(entry, of) for entry in values[0])

    if not isinstance(space, dict):
        raise ValueError("a space must be an object")
    if "parts" in space:
        sound = lists("keys", "parts", of=str | int) and space["parts"]
        for part in space["parts"] if sound else ():
            check_outline(part)
    elif "choices" in space:
        sound = lists("choices", "start", of=int) and lists("start", of=int) and min(space["choices"], default=0) > 0
    else:
        sound = lists("shape", of=int) and min(space["shape"], default=1) > 0 and isinstance(space.get("type"), str)
    if not sound:
        raise ValueError("a space needs keys and parts, or choices and start, or a shape and a type")


def is_vector(space: Outline) -> bool:
    return "shape" in space and len(space["shape"]) < 2


def _leaves(space: Outline) -> Iterator[Outline]:
    if "parts" in space:
        for part in space["parts"]:
            yield from _leaves(part)
    else:
        yield space


def flat_size(space: Outline) -> int:
    return sum(sum(leaf["choices"]) if "choices" in leaf else math.prod(leaf["shape"]) for leaf in _leaves(space))


def images_in(space: Outline) -> Images:
    """Every array with 3 or 4 axes, or with 2 of bytes, whose height and width are at least 8."""
    images, start = [], 0
    for leaf in _leaves(space):
        image = Image(tuple(leaf.get("shape", ())), start, leaf.get("type") == "uint8")
        if (2 if image.uint8 else 3) <= len(image.shape) <= 4 and min(image.axes[1:3]) >= _LEAST_SIDE:
            images.append(image)
        start += flat_size(leaf)
    return tuple(images)


def check_observation_size(owner: object, size: int, images: Images) -> None:
    pixels = pixel_count(images)
    if pixels > MAX_PIXELS or size - pixels > MAX_ENTRIES:
        raise InputError(
            f"{owner}: its observation space is not supported, as it has {pixels:,} entries in images and "
            f"{size - pixels:,} others. The limits are {MAX_PIXELS:,} and {MAX_ENTRIES:,}. Make it smaller."
        )


def flatten(owner: object, space: Outline, observation: Any, rows: tuple[int, ...] = ()) -> np.ndarray:
    """(*rows, size), with choices one-hot. Unlike Gymnasium's `flatten`, it cuts no fractions off.

    With `rows`, each part of the observation has those as its first axes.
    """
    if "parts" in space:
        pairs = zip(space["keys"], space["parts"], strict=True)
        return np.concatenate([flatten(owner, part, observation[key], rows) for key, part in pairs], axis=-1)
    vector = np.asarray(observation)
    if vector.dtype != np.uint8:
        vector = np.asarray(vector, np.float32 if space.get("type") == "float32" else np.float64)
    size = len(space["choices"]) if "choices" in space else math.prod(space["shape"])
    # An image with its channels on the other side has as many entries.
    turned = vector.ndim > len(rows) + 2 and vector.shape[len(rows) :] != tuple(space.get("shape", ()))
    if vector.size != math.prod(rows) * size or (turned and images_in(space)):
        raise InputError(
            f"{owner}: returned an observation of the wrong shape, {vector.shape[len(rows) :]} where its space has "
            f"{tuple(space.get('shape', [size]))}. Make them agree."
        )
    vector = vector.reshape(*rows, size)
    if not np.isfinite(vector).all():
        raise InputError(f"{owner}: returned an observation with NaN or infinity. Keep it finite.")
    if "choices" not in space:
        return vector
    indices = np.moveaxis(vector - np.array(space["start"]), -1, 0)
    chosen = [np.arange(count) == index[..., None] for count, index in zip(space["choices"], indices, strict=True)]
    if not all(flags.any(axis=-1).all() for flags in chosen):
        raise InputError(
            f"{owner}: returned the observation {str(observation)[:200]}, which its space lacks. Make them agree."
        )
    return np.concatenate(chosen, axis=-1)
