"""A material's side information. docs/format-material.md has the layout."""

import io
import struct
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from codec import CodecError, DamagedStreamError, LimitError
from codec_material import rice
from codec_material.domain import Domain
from codec_material.knots import MOST_KNOTS, Kernel, Knots
from codec_material.network import Architecture, Network

VERSION = 1
MAX_CHANNELS = 64
MAX_SAMPLES = 1 << 30
"""Texels times channels. Each is a float once decoded."""

_FIELDS = struct.Struct("<B3f7BH")
_RANGES = {
    "channels": (1, MAX_CHANNELS),
    "uses_view": (0, 1),
    "texel_width": (1, 192),
    "texel_depth": (1, 3),
    "direction_width": (0, 192),
    "direction_depth": (0, 4),
    "features": (1, 64),
    "lobes": (0, 64),
    "knots": (0, MOST_KNOTS),
}
_SCALES, _KERNELS = (1e-20, 1e12), (1e-6, 1e4)


@dataclass(frozen=True)
class Side:
    domain: Domain
    architecture: Architecture
    baselines: np.ndarray
    """The level of each map at which its latent is 0, as it is when the channel is absent."""
    steps: np.ndarray
    """How much one level of each map adds to its latent."""
    gains: np.ndarray
    knots: Knots | None
    weights: Mapping[str, np.ndarray]
    """Each layer as integers."""
    weight_steps: np.ndarray

    def network(self) -> Network:
        scaled = zip(self.weights.items(), self.weight_steps, strict=True)
        layers = {name: integers.astype(np.float32) * step for (name, integers), step in scaled}
        return Network(self.architecture, layers, self.gains, self.knots)

    def to_bytes(self) -> bytes:
        floats = [self.steps, self.gains, self.weight_steps]
        if self.knots:
            floats += [np.array(self.knots.kernel), self.knots.noises, self.knots.lights.ravel()]
        return b"".join(
            [
                _FIELDS.pack(VERSION, *astuple(self.domain), *astuple(self.architecture)[1:]),
                self.baselines.astype(np.uint8).tobytes(),
                np.concatenate(floats).astype("<f4").tobytes(),
                rice.pack(list(self.weights.values())),
            ]
        )

    @classmethod
    def from_bytes(cls, data: bytes, channels: int) -> "Side":
        if data and data[0] != VERSION:
            raise CodecError(f"the material has format version {data[0]}; this release reads version {VERSION}")
        try:
            return cls._parse(io.BytesIO(data), channels)
        except (ValueError, CodecError) as error:
            raise DamagedStreamError(f"the material's decoder is malformed: {error}") from error

    @classmethod
    def _parse(cls, file: io.BytesIO, channels: int) -> "Side":
        _, peak, knee, white, *sizes = _FIELDS.unpack(_read(file, _FIELDS.size))
        architecture = Architecture(channels, *sizes)
        _check_architecture(architecture)
        shapes = architecture.shapes()
        baselines = np.frombuffer(_read(file, channels), np.uint8)
        steps, gains, weight_steps = (
            _read_floats(file, count, _SCALES, "a scale") for count in (channels, architecture.features, len(shapes))
        )
        knots = _read_knots(file, architecture.knots) if architecture.knots else None
        weights = dict(zip(shapes, rice.unpack(file.read(), list(shapes.values())), strict=True))
        return cls(Domain(peak, knee, white), architecture, baselines, steps, gains, knots, weights, weight_steps)


def check_samples(texels: int, channels: int) -> None:
    if texels * channels > MAX_SAMPLES:
        raise LimitError(f"{channels} channels of {texels:,} texels are over a material's limit of 2^30 samples")


def _check_architecture(sizes: Architecture) -> None:
    for name, (least, most) in _RANGES.items():
        if not least <= getattr(sizes, name) <= most:
            raise ValueError(f"{name} is {getattr(sizes, name)}, not from {least} to {most}")
    has_layers = sizes.direction_width, sizes.direction_depth
    if any((*has_layers, sizes.uses_view)) if sizes.knots else not all(has_layers):
        raise ValueError("it must have either knots or direction layers")


def _read_knots(file: io.BytesIO, count: int) -> Knots:
    kernel = Kernel(*_read_floats(file, len(Kernel._fields), _KERNELS, "a number in the kernel").tolist())
    noises = _read_floats(file, count, _KERNELS, "a knot's noise")
    lights = _read_floats(file, 3 * count, (-1, 1), "a knot's light").reshape(count, 3)
    knots = Knots(kernel, lights, noises)
    if not np.isfinite(knots.precision).all():  # a singular matrix raises ValueError itself
        raise ValueError("its knots cannot be interpolated")
    return knots


def _read_floats(file: io.BytesIO, count: int, bounds: tuple[float, float], what: str) -> np.ndarray:
    floats = np.frombuffer(_read(file, 4 * count), "<f4")
    if not ((bounds[0] <= floats) & (floats <= bounds[1])).all():
        raise ValueError(f"{what} is NaN, or not from {bounds[0]:g} to {bounds[1]:g}")
    return floats.astype(np.float32)


def _read(file: io.BytesIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise ValueError("it is too short")
    return data
