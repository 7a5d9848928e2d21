"""Floats that stand for 8-bit levels. A stream codes the levels, and names the table that turns them back."""

from functools import cache

import numpy as np

from codec.pictures.metadata import AS_THEY_ARE, LEVEL_TABLES
from codec.pictures.ranges import bits_of, row_bands

_UNDIVIDED = LEVEL_TABLES[-1]


@cache
def table(number: int) -> np.ndarray:
    """The float32 of each level. The tables differ in how a program divided by 255, and in what precision."""
    levels = np.arange(256, dtype=np.float32)
    if number == _UNDIVIDED:
        return levels
    precision, multiplied = divmod(number - LEVEL_TABLES.start, 2)
    rounded = (np.asarray, _in_half, _in_bfloat)[precision]
    return rounded(levels * rounded(levels[1:2] / 255) if multiplied else levels / 255)


def as_levels(floats: np.ndarray) -> tuple[np.ndarray, int]:
    """The levels that `floats` hold and the number of their table, or else `floats` and `AS_THEY_ARE`."""
    for number in LEVEL_TABLES[:1] if floats.itemsize == 8 else LEVEL_TABLES:
        levels = _levels_in(floats, number)
        # Small whole numbers are labels or measurements, for which 255 would be the wrong scale.
        if levels is not None and (number != _UNDIVIDED or levels.max() >= 128):
            return levels, number
    return floats, AS_THEY_ARE


def nearest_levels(floats: np.ndarray, number: int = LEVEL_TABLES.start) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.multiply(floats, 1 if number == _UNDIVIDED else 255, dtype=np.float32)
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _levels_in(floats: np.ndarray, number: int) -> np.ndarray | None:
    levels = np.empty(floats.shape, np.uint8)
    for rows in row_bands(floats):
        levels[rows] = nearest_levels(floats[rows], number)
        if floats.itemsize == 8:  # they come back in single precision, which does not show how they were divided
            same = (floats[rows] == levels[rows] / 255) | (floats[rows] == levels[rows] * (1 / 255))
        else:
            same = bits_of(table(number)[levels[rows]]) == bits_of(floats[rows].astype(np.float32, copy=False))
        if not same.all():
            return None
    return levels


def _in_half(floats: np.ndarray) -> np.ndarray:
    return floats.astype(np.float16).astype(np.float32)


def _in_bfloat(floats: np.ndarray) -> np.ndarray:
    """Rounded to the upper 16 bits, ties to even."""
    bits = bits_of(floats)
    return (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view(np.float32)
