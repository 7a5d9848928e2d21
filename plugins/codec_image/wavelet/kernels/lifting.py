"""One level of the wavelet transform, as integer lifting steps.

A level is held as a *quad*: four planes (low-pass, then high-pass across, down, and both) that each have the size of
the low-pass one. Where a side is odd, the last row or column of a high-pass plane is unused.
"""

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import (
    Int32_2D,
    Int32_3D,
    Int64_1D,
)

LIFT_BITS = 14


@inline
def _add(target: np.ndarray, first: np.ndarray, second: np.ndarray, factor: int, sign: int) -> None:
    for x in range(len(target)):
        term = np.int32(
            (np.int64(np.int32(first[x] + second[x])) * np.int32(factor) + (1 << LIFT_BITS - 1)) >> LIFT_BITS
        )
        target[x] += term if sign > 0 else -term


@helper
def _lift_across(low: np.ndarray, high: np.ndarray, factors: np.ndarray, sign: int) -> None:
    """All steps along one row. Edges mirror."""
    lows, highs = len(low), len(high)
    for turn in range(len(factors) if highs else 0):
        step = turn if sign > 0 else len(factors) - 1 - turn
        if step % 2 == 0:
            _add(high[: lows - 1], low, low[1:], factors[step], sign)
            _add(high[lows - 1 :], low[lows - 1 :], low[lows - 1 :], factors[step], sign)
        else:
            _add(low[:1], high, high, factors[step], sign)
            _add(low[1:highs], high, high[1:], factors[step], sign)
            _add(low[highs:], high[highs - 1 :], high[highs - 1 :], factors[step], sign)


@helper
def _lift_down(low: np.ndarray, high: np.ndarray, highs: int, factors: np.ndarray, sign: int) -> None:
    """All steps down the columns. Each step trails the one before by a row, so the rows in use stay in the cache."""
    lows, steps = len(low), len(factors)
    for front in range(lows + steps if highs else 0):
        for turn in range(steps):
            step, y = turn if sign > 0 else steps - 1 - turn, front - turn
            if step % 2 == 0 and 0 <= y < highs:
                _add(high[y], low[y], low[min(y + 1, lows - 1)], factors[step], sign)
            elif step % 2 == 1 and 0 <= y < lows:
                _add(low[y], high[max(y - 1, 0)], high[min(y, highs - 1)], factors[step], sign)


@kernel
def split(picture: Int32_2D, quad: Int32_3D, factors: Int64_1D) -> None:
    """Transform `picture` into `quad`, which must start as zeros."""
    height, width = picture.shape
    for y in range(height):
        row, low, high = picture[y], quad[y % 2 * 2, y // 2], quad[y % 2 * 2 + 1, y // 2, : width // 2]
        for x in range(len(high)):
            low[x], high[x] = row[2 * x], row[2 * x + 1]
        if width % 2:
            low[-1] = row[-1]
        _lift_across(low, high, factors, 1)
    for side in range(2):
        _lift_down(quad[side], quad[side + 2], height // 2, factors, 1)


@kernel
def merge(quad: Int32_3D, picture: Int32_2D, factors: Int64_1D) -> None:
    """The inverse of `split`. It uses `quad` up."""
    height, width = picture.shape
    for side in range(2):
        _lift_down(quad[side], quad[side + 2], height // 2, factors, -1)
    for y in range(height):
        row, low, high = picture[y], quad[y % 2 * 2, y // 2], quad[y % 2 * 2 + 1, y // 2, : width // 2]
        _lift_across(low, high, factors, -1)
        for x in range(len(high)):
            row[2 * x], row[2 * x + 1] = low[x], high[x]
        if width % 2:
            row[-1] = low[-1]
