"""Where errors show: a small network that reads each cell's texture and colour, and says what gain it should have.

Only an encoder runs it, so it computes in floats and may change without changing what a stream means.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from codec_image.tensors import shaped
from codec_image.wavelet.kernels.gains import LOG_BITS, sum_cells

CELL_BITS = 5
LOWPASS_GAIN = 1.5134
"""What each level of CDF 9/7 multiplies a flat picture by."""

_LEVELS = 4
_OWN_FEATURES = 3 * (2 * _LEVELS + 1)
FEATURES = 2 * _OWN_FEATURES
_FLOOR = 192  # about a quarter of an 8-bit level in each band: finer texture hides nothing


class Masking(NamedTuple):
    bands: np.ndarray
    """The gains of `Gains.bands`, in octaves."""
    layers: Sequence[tuple[np.ndarray, np.ndarray]]
    """Weights and biases, from `cell_features` to the gain in octaves."""

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray], bands: tuple[int, int]) -> Self | None:
        if "masking.bands" not in tensors:
            return None
        hidden = [len(shaped(tensors, f"masking.{depth}.bias", (None,))) for depth in range(2)]
        layers = [
            (shaped(tensors, f"masking.{depth}.weight", shape), shaped(tensors, f"masking.{depth}.bias", shape[1:]))
            for depth, shape in enumerate(pairwise([FEATURES, *hidden, 1]))
        ]
        if not all(np.isfinite(tensor).all() for name, tensor in tensors.items() if name.startswith("masking.")):
            raise ValueError("masking has a number that is not finite")
        return cls(shaped(tensors, "masking.bands", bands), layers)

    def octaves(self, features: np.ndarray) -> np.ndarray:
        """For each cell. Their mean is 0."""
        hidden = features
        for depth, (weight, bias) in enumerate(self.layers):
            hidden = np.einsum("yxi,io->yxo", hidden.clip(min=0) if depth else hidden, weight.astype(float)) + bias
        return hidden[..., 0] - hidden.mean()


def cell_features(pyramids: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Row, column, feature. `pyramids` has the quads of one or three components, each from level 1 on."""
    cells = pyramids[0][CELL_BITS - 1].shape[1:]
    colours = [_component_features(quads, cells) for quads in pyramids]
    if len(colours) == 1:
        colours += 2 * [np.zeros_like(colours[0])]
    own = np.concatenate(colours)
    padded = np.pad(own, [(0, 0), (1, 1), (1, 1)], "edge")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    around = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
    return np.moveaxis(np.concatenate([own - own.mean(axis=(1, 2), keepdims=True) / 2, around]), 0, 2).copy()


def _component_features(quads: Sequence[np.ndarray], cells: tuple[int, ...]) -> np.ndarray:
    """All are 0 where it is flat and at its mean. Texture raises the mean of a log as much as the log of a mean does,
    and a lone edge far less."""
    features = [quads[CELL_BITS - 1][0] / (LOWPASS_GAIN**CELL_BITS * (1 << 14))]
    for level, quad in enumerate(quads[:_LEVELS], 1):
        shift, (height, width) = CELL_BITS - level, quad.shape[1:]
        floor, sums = round(_FLOOR * LOWPASS_GAIN ** (level - 1)), np.zeros((2, cells[0], width), np.int64)
        sum_cells(quad, shift, floor, sums)
        sides = (np.diff(np.arange(0, side, 1 << shift), append=side) for side in (height, width))
        sizes, logs = np.add.reduceat(sums, np.arange(0, width, 1 << shift), axis=2) / np.outer(*sides)
        features += [np.log2(1 + sizes / floor) / 3, (logs / (1 << LOG_BITS) - np.log2(floor)) / 3]
    return np.stack(features)
