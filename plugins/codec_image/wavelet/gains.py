"""Gains: how much more finely than the weights say each band, and each part of the picture, is quantised."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from codec.entropy import LaneEncoder, kernel_coders, whole_lane_decoder
from codec.errors import DamagedStreamError
from codec_image.wavelet.geometry import roles_of
from codec_image.wavelet.kernels.gains import FACTOR_BITS, Factors, code_cells, scale_details
from codec_image.wavelet.weights import LEVELS, ROLES, Weights
from codec_image.wavelet.windows import Window

CELL_BITS = range(3, 6)
"""A cell of the map has 8, 16 or 32 pixels a side."""
EIGHTHS = range(-48, 33)
"""What a band's gain may be, in eighths of an octave."""
DIAGONAL, DIAGONAL_LEVELS = 0, 3
"""In place of a level 0, each role has what the diagonal bands of the finest levels gain beyond the others."""
SMALLEST_STEP = 4

_UNMAPPED = Factors(np.empty(0, np.int32), np.empty((0, 0, 0), np.int32))


@dataclass(frozen=True, eq=False)
class Gains:
    """With no arguments, every gain is 1."""

    bands: bytes = b""
    """Signed eighths of an octave, by role and level."""
    cell_bits: int = 0
    cells: np.ndarray | None = None
    """The map in quarter octaves, as two layers that add up: masking, for brightness alone, and importance."""

    def to_bytes(self) -> bytes:
        if self.cells is None:
            return b""
        with kernel_coders([encoder := LaneEncoder()], encoding=True) as coders:
            code_cells(self.cells, coders)
        return self.bands + bytes([self.cell_bits]) + encoder.finish()

    @classmethod
    def from_bytes(cls, data: bytes, shape: tuple[int, ...]) -> Self:
        size = ROLES * (LEVELS + 1)
        bands = np.frombuffer(data[:size], np.int8)
        if len(data) <= size or data[size] not in CELL_BITS or not all(gain in EIGHTHS for gain in bands.tolist()):
            raise DamagedStreamError("the stream is damaged: its gains are out of range")
        cells = np.zeros(map_shape(shape, data[size]), np.int32)
        with kernel_coders([whole_lane_decoder(data[size + 1 :])], encoding=False) as coders:
            code_cells(cells, coders)
        return cls(data[:size], data[size], cells)

    def steps(self, weights: Weights) -> np.ndarray:
        """By role, level and orientation."""
        return _steps(weights, self.bands)

    def coarseness(self) -> np.ndarray:
        """By role and level: how many times the weights' own a step is, where it is largest."""
        lowest = 0 if self.cells is None else int(self.cells.min(axis=(1, 2)).clip(max=0).sum())
        return 2 ** (-_eighths(self.bands)[..., 1] / 8 - lowest / 4)

    def factors(self, level: int, window: Window, inverse: bool = False) -> Factors:
        """What the map multiplies a window's coefficients by. One that covers several cells takes their mean."""
        if self.cells is None:
            return _UNMAPPED
        shift = max(self.cell_bits - level, 0)
        rows, columns = (np.arange(span.start, span.stop, dtype=np.int32) >> shift for span in window)
        masking, importance = _pooled(self.cells, level - self.cell_bits)[:, rows[0] : rows[-1] + 1]
        eighths = np.stack([masking * masking_strength(level) + 2 * importance, 2 * importance])
        return Factors(rows - rows[0], _powers(-eighths if inverse else eighths).astype(np.int32).take(columns, axis=2))

    def apply(self, quads: Collection[np.ndarray], level: int, window: Window, inverse: bool = False) -> None:
        """Scale the details of each component's quad in place."""
        if self.cells is not None:
            factors = self.factors(level, window, inverse)
            for quad, role in zip(quads, roles_of(len(quads)), strict=True):
                scale_details(quad, factors, role)


def map_shape(shape: tuple[int, ...], cell_bits: int) -> tuple[int, int, int]:
    return 2, -(-shape[0] >> cell_bits), -(-shape[1] >> cell_bits)


def masking_strength(level: int) -> int:
    """Eighths of an octave for each unit of a cell. Texture hides the finest details' errors less than the others'."""
    return 1 if level == 1 else 2


def _eighths(bands: bytes) -> np.ndarray:
    """By role, level and orientation."""
    table = np.frombuffer(bands or bytes(ROLES * (LEVELS + 1)), np.int8).reshape(ROLES, -1, 1).astype(np.int64)
    eighths = table.repeat(4, axis=2)
    eighths[:, 1 : DIAGONAL_LEVELS + 1, 3] += table[:, DIAGONAL]
    return eighths


@lru_cache(maxsize=16)
def _steps(weights: Weights, bands: bytes) -> np.ndarray:
    steps = weights.steps * _powers(-_eighths(bands)) + (1 << FACTOR_BITS - 1) >> FACTOR_BITS
    return steps.clip(SMALLEST_STEP, 1 << 16)


def _powers(eighths: np.ndarray) -> np.ndarray:
    """No such power is near enough to a half for machines to round it differently."""
    return np.rint(np.exp2(FACTOR_BITS + eighths / 8)).astype(np.int64)


def _pooled(cells: np.ndarray, times: int) -> np.ndarray:
    """Halve the map so many times. An odd side repeats its last cell."""
    for _ in range(times):
        _, rows, columns = cells.shape
        tall = cells[:, ::2] + cells[:, np.arange(1, rows + 1, 2).clip(max=rows - 1)]
        cells = tall[..., ::2] + tall[..., np.arange(1, columns + 1, 2).clip(max=columns - 1)] + 2 >> 2
    return cells
