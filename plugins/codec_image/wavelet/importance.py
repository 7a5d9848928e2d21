"""From a user's mask to gains for the cells of the map."""

import math

import numpy as np

from codec_image.wavelet.gains import CELL_BITS

_OCTAVES = 3.25  # between what matters most and what matters least
_FALL = 1.25  # octaves a cell, at most, so that quality has no edge
_CELLS_A_SIDE_BITS = 5


def cell_bits_for(mask: np.ndarray) -> int:
    """Small pictures get small cells, so that a region does not gain much around itself."""
    bits = int(math.log2(mask.size) / 2) - _CELLS_A_SIDE_BITS
    return min(max(bits, CELL_BITS[0]), CELL_BITS[-1])


def importance_octaves(mask: np.ndarray, cell_bits: int) -> np.ndarray:
    """Each cell goes by its most important pixel. Their mean is 0, so that k stands for about the usual quality."""
    for axis in range(2):
        mask = np.maximum.reduceat(mask, np.arange(0, mask.shape[axis], 1 << cell_bits), axis)
    octaves = _OCTAVES * mask.astype(float)
    for _ in range(math.ceil(_OCTAVES / _FALL)):
        lower = np.pad(octaves - _FALL, 1)
        octaves = np.max([octaves, lower[:-2, 1:-1], lower[2:, 1:-1], lower[1:-1, :-2], lower[1:-1, 2:]], axis=0)
    return octaves - octaves.mean()
