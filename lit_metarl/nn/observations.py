"""The observation encoder, which is the first part of every network that sees an observation.

Shapes: S observation size, H height, W width, C channels.
"""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.lazy import from_torchrl
from lit_metarl.core.pixels import other_entries
from lit_metarl.core.precision import narrowed
from lit_metarl.core.settings import Configurable
from lit_metarl.core.spaces import Image, pixel_count

#: Convolutions go on until the map has no more cells than this along either side.
_LARGEST_MAP = 6
# A whole rollout as floats would take four times its memory, and its activations more.
_PIXELS_AT_ONCE = 2**24


def _centre_of_mass(masses: Tensor) -> Tensor:
    """(any, cells, C) -> (any, C), from -2 to 2. A channel with hardly any activity stays near 0."""
    places = torch.linspace(-2, 2, masses.shape[1], dtype=masses.dtype, device=masses.device)
    return (masses * places[:, None]).sum(dim=1) / (masses.sum(dim=1) + 0.1)


class _ImageNetwork(nn.Module):
    """(..., pixels) -> (..., size): what the image shows, and where.

    What it shows is normalised and bounded, as in DrQ (Kostrikov et al., 2021). Where is each channel's centre of mass
    in the first layer, like the keypoints of Levine et al. (2016). Those follow a moving object before any training.
    """

    background: Tensor
    contrast: Tensor

    def __init__(self, image: Image, channels: Sequence[int], features: int, spec: Spec) -> None:
        super().__init__()
        self.image, (layers, *sides, colours) = image, image.axes
        # What never changes would drown a small object, so the mean image is taken off.
        plain = [0.0] * image.size, 255.0 if image.uint8 else 1.0
        background, contrast = spec.image_units[spec.images.index(image)] if spec.image_units else plain
        self.register_buffer("background", torch.tensor(background))
        self.register_buffer("contrast", torch.tensor(contrast))
        # The first layer reads patches that do not overlap, which is what makes images affordable on a CPU.
        patch = 4 if min(sides) >= 24 else 2
        padding = tuple(math.ceil(-side % patch / 2) for side in sides)
        cells = [(side + 2 * pad) // patch for side, pad in zip(sides, padding, strict=True)]
        halvings = max(math.ceil(math.log2(max(cells) / _LARGEST_MAP)), 1)
        widths = [channels[min(index, len(channels) - 1)] for index in range(1 + halvings)]
        self.convolutions = from_torchrl("modules").ConvNet(
            in_features=layers * colours,
            num_cells=widths,
            kernel_sizes=[patch, *[3] * halvings],
            strides=[patch, *[2] * halvings],
            paddings=[padding, *[1] * halvings],
            activation_class=nn.ReLU,
            activation_kwargs={"inplace": True},
            aggregator_class=None,
        )
        mapped = widths[-1] * math.prod(math.ceil(side / 2**halvings) for side in cells)
        self.features = nn.Sequential(nn.Linear(mapped, features), nn.LayerNorm(features), nn.Tanh())
        self.size = features + 2 * widths[0]
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def _encode(self, pixels: Tensor) -> Tensor:
        pictures = pixels.to(self.background, copy=True).sub_(self.background).div_(self.contrast)
        # (any, H, W, layers × C), read as channels first. Convolutions are fastest on memory in that order.
        pictures = pictures.unflatten(1, self.image.axes).movedim(1, 3).flatten(3).movedim(3, 1)
        with narrowed(pictures.device):
            first, rectify, *later = self.convolutions
            last = patches = rectify(first(pictures))
            for layer in later:
                last = layer(last)
        patches, last = (maps.movedim(1, 3).to(pictures.dtype) for maps in (patches, last))
        keypoints = [_centre_of_mass(patches.sum(dim=axis)) for axis in (1, 2)]
        return torch.cat([self.features(last.flatten(1)), *keypoints], dim=1)

    def forward(self, observation: Tensor) -> Tensor:
        pixels = observation[..., self.image.span].flatten(end_dim=-2)
        whole = torch.is_grad_enabled() or torch.compiler.is_exporting()
        pieces = [pixels] if whole else pixels.split(_PIXELS_AT_ONCE // self.image.size)
        features = torch.cat([self._encode(piece) for piece in pieces])
        return features.reshape(*observation.shape[:-1], features.shape[-1])


class ObservationEncoder(Configurable, nn.Module):
    """Passes each image through a convolutional network, and all other entries on as they are.

    Every network that sees observations has a copy of its own, and trains it. A subclass writes `build` and `forward`.

    Args:
        channels: Widths of the convolutions. The last is repeated for as many layers as the image's size needs.
        image_features: How many numbers say what an image shows. Two more for each of the first channels say where.
    """

    #: The length of an encoded observation.
    size: int

    def __init__(self, channels: Sequence[int] = (16, 32), image_features: int = 32) -> None:
        super().__init__()
        require_range(1, image_features=image_features, channels=min(channels, default=0))
        self.channels, self.image_features = channels, image_features

    def build(self, spec: Spec) -> None:
        """Create the layers, and set `size`."""
        self.images = spec.images
        networks = [_ImageNetwork(image, self.channels, self.image_features, spec) for image in spec.images]
        self.networks = nn.ModuleList(networks)
        self.size = spec.observation_size - pixel_count(spec.images) + sum(network.size for network in networks)

    def forward(self, observation: Tensor) -> Tensor:
        """(..., S) -> (..., size). An observation that has only images of bytes is uint8."""
        if not self.images:
            return observation
        others = other_entries(observation, self.images)
        features = [network(observation) for network in self.networks]
        return torch.cat([others, *features] if others.shape[-1] else features, dim=-1)


def build_observation_encoder(spec: Spec) -> ObservationEncoder:
    """A new one for one network: a copy of the method's own if it has one, and else the one for the space."""
    encoder = deepcopy(spec.observation_encoder) or ObservationEncoder()
    if not isinstance(encoder, ObservationEncoder):
        raise InputError(f"{type(encoder).__name__} is no ObservationEncoder. Give a subclass of that.")
    encoder.build(spec)
    return encoder


def encoded(encoder: ObservationEncoder, transitions: TensorDict) -> TensorDict:
    """(...) transitions with both observations encoded. The next one only makes targets, so it has no gradient."""
    observation = encoder(raw := transitions["observation"])
    if observation is raw:
        return transitions
    with torch.no_grad():
        following = encoder(transitions["next_observation"])
    return transitions.copy().update({"observation": observation, "next_observation": following})


def refuse_images(spec: Spec, part: str, remedy: str) -> None:
    """For a part that predicts observations, or takes them for coordinates."""
    if spec.images:
        raise InputError(f"{part} cannot predict images, and these observations have one. {remedy}.")
