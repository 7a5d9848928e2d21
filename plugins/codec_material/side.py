"""A material's side information. docs/material-format.md has the layout."""

import math
import struct
import zlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from codec import CodecError, DamagedStreamError
from codec_material.domain import Domain
from codec_material.network import Architecture, Network

VERSION = 1
MAX_CHANNELS = 64
LARGEST_WEIGHT = 32767

_FIELDS = struct.Struct("<B3f7B")
_RANGES = {
    "channels": (1, MAX_CHANNELS),
    "uses_view": (0, 1),
    "texel_width": (1, 192),
    "texel_depth": (1, 3),
    "direction_width": (1, 192),
    "direction_depth": (1, 4),
    "features": (1, 64),
    "lobes": (0, 64),
}
_LARGEST_SCALE = 1e12


@dataclass(frozen=True)
class Side:
    domain: Domain
    architecture: Architecture
    baselines: np.ndarray
    """The level of each map at which its latent is 0, as it is when the channel is absent."""
    steps: np.ndarray
    """How much one level of each map adds to its latent."""
    gains: np.ndarray
    weights: Mapping[str, np.ndarray]
    """Each layer as integers."""
    weight_steps: np.ndarray

    def network(self) -> Network:
        scaled = zip(self.weights.items(), self.weight_steps, strict=True)
        layers = {name: integers.astype(np.float32) * step for (name, integers), step in scaled}
        return Network(self.architecture, layers, self.gains)

    def to_bytes(self) -> bytes:
        signed = np.concatenate([layer.ravel() for layer in self.weights.values()]).astype(np.int32)
        folded = (signed << 1 ^ signed >> 31).astype("<u2")
        packer = zlib.compressobj(9, memLevel=5, strategy=zlib.Z_RLE)  # short blocks, so that codes adapt to each layer
        return b"".join(
            [
                _FIELDS.pack(VERSION, *astuple(self.domain), *astuple(self.architecture)[1:]),
                self.baselines.astype(np.uint8).tobytes(),
                np.concatenate([self.steps, self.gains, self.weight_steps]).astype("<f4").tobytes(),
                packer.compress(folded.view(np.uint8).reshape(-1, 2).T.tobytes()),
                packer.flush(),
            ]
        )

    @classmethod
    def from_bytes(cls, data: bytes, channels: int) -> "Side":
        if len(data) < _FIELDS.size:
            raise _malformed("it is too short")
        version, peak, knee, white, *sizes = _FIELDS.unpack_from(data)
        if version != VERSION:
            raise CodecError(f"the material has format version {version}; this release reads version {VERSION}")
        architecture = Architecture(channels, *sizes)
        for name, (least, most) in _RANGES.items():
            if not least <= getattr(architecture, name) <= most:
                raise _malformed(f"{name} is {getattr(architecture, name)}, not from {least} to {most}")
        shapes = architecture.shapes()
        count = channels + architecture.features + len(shapes)
        weights_at = _FIELDS.size + channels + 4 * count
        if len(data) < weights_at:
            raise _malformed("it is too short")
        baselines = np.frombuffer(data, np.uint8, channels, _FIELDS.size)
        scales = np.frombuffer(data, "<f4", count, _FIELDS.size + channels).astype(np.float32)
        if not (np.isfinite(scales).all() and np.abs(scales).max() <= _LARGEST_SCALE):
            raise _malformed("a scale is not finite, or too large")
        steps, gains, weight_steps = np.split(scales, [channels, channels + architecture.features])
        weights = _read_weights(data[weights_at:], shapes)
        return cls(Domain(peak, knee, white), architecture, baselines, steps, gains, weights, weight_steps)


def _read_weights(packed: bytes, shapes: Mapping[str, tuple[int, int]]) -> dict[str, np.ndarray]:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    unpacker = zlib.decompressobj()
    try:
        planes = unpacker.decompress(packed, 2 * ends[-1] + 1)
    except zlib.error as error:
        raise _malformed(f"its weights do not inflate: {error}") from error
    if len(planes) != 2 * ends[-1] or not unpacker.eof or unpacker.unused_data:
        raise _malformed("its weights do not fill its layers exactly")
    low, high = np.frombuffer(planes, np.uint8).reshape(2, -1).astype(np.int32)
    folded = high << 8 | low
    layers = np.split(folded >> 1 ^ -(folded & 1), ends[:-1])
    return {name: layer.reshape(shape) for (name, shape), layer in zip(shapes.items(), layers, strict=True)}


def _malformed(cause: str) -> DamagedStreamError:
    return DamagedStreamError(f"the material's decoder is malformed: {cause}")
