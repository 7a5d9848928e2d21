"""The decoder that travels in a stream. It needs numpy alone, and its arrays hold one texel or direction a column.

    latents here and next door, position -> texel layers -> features . basis <- direction layers, or knots <- directions
                                                         -> lobes(light)

Nearly all the work depends on the texel alone or on the directions alone, so it is done once a texel and once a
picture. Only the lobes, a small network that moves highlights between the few lights of an RTI capture, see both.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from codec_material.directions import spiral
from codec_material.knots import Knots

ANCHORS = spiral(32, lowest=0.15)
ANCHOR_REACH = 0.1  # in 1 - cosine
GLOSSES = np.array([500, 125, 32, 10], np.float32)
_DIRECTION_INPUTS = 3 + len(ANCHORS)
_PAIR_INPUTS = 3 * _DIRECTION_INPUTS + len(GLOSSES) + 3
LARGEST_EXPONENT = 4.0
TAPS = ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))
"""Rows down and columns right. Neighbours show parallax and cast shadows, and average out the maps' rounding."""


@dataclass(frozen=True)
class Architecture:
    channels: int
    uses_view: bool
    texel_width: int
    texel_depth: int
    direction_width: int
    direction_depth: int
    features: int
    lobes: int
    knots: int

    def shapes(self) -> dict[str, tuple[int, int]]:
        """Outputs and inputs of each layer, in the stream's order. The last input is the constant 1."""
        shapes = {}
        inputs = direct = len(TAPS) * self.channels + 2
        for depth in range(self.texel_depth):
            shapes[f"texel{depth}"], inputs = (self.texel_width, inputs), self.texel_width
        shapes["features"] = self.features, direct + inputs
        if self.lobes:
            shapes["lobes"] = self.lobes, inputs
            shapes |= {"steer": (2 * self.lobes, 3), "mix": (self.lobes, self.lobes), "colour": (3, self.lobes)}
        inputs = self.knots or (_PAIR_INPUTS if self.uses_view else _DIRECTION_INPUTS)
        for depth in range(self.direction_depth):
            shapes[f"direction{depth}"], inputs = (self.direction_width, inputs), self.direction_width
        shapes["basis"] = 3 * (self.features + 1), inputs
        return {name: (outputs, inputs + 1) for name, (outputs, inputs) in shapes.items()}


@dataclass(frozen=True)
class Network:
    architecture: Architecture
    layers: Mapping[str, np.ndarray]
    gains: np.ndarray
    """Scales each feature to unit variance, so that all rows of a layer can share one quantiser."""
    knots: Knots | None = None

    def apply(self, name: str, inputs: np.ndarray) -> np.ndarray:
        layer = self.layers[name]
        outputs = layer[:, :-1] @ inputs
        outputs += layer[:, -1:]
        return outputs

    def rectified(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = self.apply(name, inputs)
        return np.maximum(outputs, 0, out=outputs)

    def units(self, latents: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The inputs, then the last texel layer. `latents` are channels, taps and texels."""
        contrasts = latents - latents[:, :1]
        contrasts[:, 0] = latents[:, 0]
        values = inputs = np.concatenate([contrasts.reshape(-1, latents.shape[2]), positions])
        for depth in range(self.architecture.texel_depth):
            values = self.rectified(f"texel{depth}", values)
        return np.concatenate([inputs, values])

    def lobes(self, units: np.ndarray) -> np.ndarray:
        return self.apply("lobes", units[-self.architecture.texel_width :])

    def describe(self, latents: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """All that shading needs of each texel: its features, then its lobes."""
        units = self.units(latents, positions)
        features = self.apply("features", units) * self.gains[:, None]
        return np.concatenate([features, self.lobes(units)]) if self.architecture.lobes else features

    def basis(self, lights: np.ndarray, views: np.ndarray) -> np.ndarray:
        """RGB, features and a constant, directions. `lights` and `views` have a direction a row."""
        if self.knots:
            values = self.knots.weights(lights)
        else:
            values = direction_inputs(lights, views if self.architecture.uses_view else None)
        for depth in range(self.architecture.direction_depth):
            values = self.rectified(f"direction{depth}", values)
        return self.apply("basis", values).reshape(3, self.architecture.features + 1, -1)

    def highlights(self, lobes: np.ndarray, lights: np.ndarray) -> np.ndarray:
        scale, shift = self.apply("steer", lights.T).reshape(2, len(lobes), -1)
        steered = lobes * scale
        steered += shift
        mixed = self.rectified("mix", np.maximum(steered, 0, out=steered))
        return np.exp(np.minimum(self.apply("colour", mixed), LARGEST_EXPONENT))

    def shade(self, described: np.ndarray, basis: np.ndarray, lights: np.ndarray) -> np.ndarray:
        """RGB of texels, all under one direction or each under its own."""
        features, lobes = described[: len(self.gains)], described[len(self.gains) :]
        if basis.shape[2] == 1:
            colours = basis[:, :-1, 0] @ features
        else:
            colours = np.einsum("cft,ft->ct", basis[:, :-1], features)
        colours += basis[:, -1]
        return colours + self.highlights(lobes, lights) if len(lobes) else colours

    def table(self, latents: np.ndarray, positions: np.ndarray, lights: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Every texel under every direction: directions, RGB, texels."""
        described, basis = self.describe(latents, positions), self.basis(lights, views)
        features, lobes = described[: len(self.gains)], described[len(self.gains) :]
        rows = basis.transpose(2, 0, 1).reshape(3 * len(lights), -1)
        colours = (rows[:, :-1] @ features + rows[:, -1:]).reshape(len(lights), 3, -1)
        if len(lobes):
            for light, colour in zip(lights, colours, strict=True):
                colour += self.highlights(lobes, light[None])
        return colours


def direction_inputs(lights: np.ndarray, views: np.ndarray | None) -> np.ndarray:
    """Each direction, and its nearness to the anchors. Highlights stand still in terms of the halfway vector."""

    def encode(directions: np.ndarray) -> np.ndarray:
        nearness = np.maximum(1 - (1 - ANCHORS @ directions.T) / ANCHOR_REACH, 0)
        return np.concatenate([directions.T, nearness * nearness])

    if views is None:
        return encode(lights)
    halfway = lights + views + np.array([0, 0, 1e-6], np.float32)
    halfway /= np.linalg.norm(halfway, axis=1, keepdims=True)
    (lx, ly, lz), (vx, vy, vz) = lights.T, views.T
    highlights = np.exp(GLOSSES[:, None] * (halfway[:, 2] - 1))
    products = np.stack([lx * vx + ly * vy, lx * vy - ly * vx, lz * vz])
    return np.concatenate([encode(lights), encode(views), encode(halfway), highlights, products])


def taps_of(texels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Taps by texels. A tap that would fall outside the picture is the texel itself."""
    rows, columns = np.divmod(texels, width)
    return np.stack([(rows + y).clip(0, height - 1) * width + (columns + x).clip(0, width - 1) for y, x in TAPS])


def positions_of(texels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Texel centres from -1 to 1, rightwards and downwards. They explain a near light's fall-off at no cost in bits."""
    rows, columns = np.divmod(texels, width)
    return np.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1]).astype(np.float32)
