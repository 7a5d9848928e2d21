"""One level of the wavelet transform, as integer lifting steps.

A level is held as a *quad*: four planes (low-pass, then high-pass across, down, and both) that each have the size of
the low-pass one. Where a side is odd, the last row or column of a high-pass plane is unused.
"""

from typing import Any

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import (
    Int32_2D,
    Int32_3D,
    Int64_1D,
)
from codec.compiled.vector import LANES, Pointer, load, pointer, store

LIFT_BITS = 14
_FRACTION = (1 << LIFT_BITS) - 1
_ROWS_AT_A_TIME = 4


@inline
def _scaled(total: Any, factor: int) -> Any:
    """(total * factor) >> LIFT_BITS, rounded. In two parts it fits 32 bits, so a vector has twice the lanes."""
    return (total >> LIFT_BITS) * factor + ((total & _FRACTION) * factor + (1 << LIFT_BITS - 1) >> LIFT_BITS)


@inline
def _add(target: Pointer, first: Pointer, second: Pointer, count: int, factor: int, sign: int) -> None:
    if count < LANES:
        for x in range(count):
            target[x] += sign * _scaled(np.int32(first[x] + second[x]), factor)
        return
    last, old = count - LANES, load(target, count - LANES, LANES)  # the last vector overlaps the one before it
    for x in range(0, last, LANES):
        term = _scaled(load(first, x, LANES) + load(second, x, LANES), factor)
        store(target, x, load(target, x, LANES) + (term if sign > 0 else -term))
    term = _scaled(load(first, last, LANES) + load(second, last, LANES), factor)
    store(target, last, old + (term if sign > 0 else -term))


@helper
def _lift_across(quad: np.ndarray, first: int, end: int, highs: int, factors: np.ndarray, sign: int) -> None:
    """All steps along the picture's rows from `first` to `end`. Edges mirror.

    Each step takes all the rows in turn, since a vector cannot at once be read from where another was just written.
    """
    lows = quad.shape[2]
    for turn in range(len(factors) if highs else 0):
        step = turn if sign > 0 else len(factors) - 1 - turn
        factor = factors[step]
        for y in range(first, end):
            low, high = pointer(quad[y % 2 * 2, y // 2], 0), pointer(quad[y % 2 * 2 + 1, y // 2], 0)
            if step % 2 == 0:
                _add(high, low, pointer(low, 1), lows - 1, factor, sign)
                if highs == lows:
                    high[highs - 1] += sign * _scaled(np.int32(2 * low[lows - 1]), factor)
            else:
                _add(pointer(low, 1), high, pointer(high, 1), highs - 1, factor, sign)
                low[0] += sign * _scaled(np.int32(2 * high[0]), factor)
                if lows > highs:
                    low[highs] += sign * _scaled(np.int32(2 * high[highs - 1]), factor)


@helper
def _lift_down(low: np.ndarray, high: np.ndarray, highs: int, factors: np.ndarray, sign: int) -> None:
    """All steps down the columns. Each step trails the one before by a row, so the rows in use stay in the cache."""
    (lows, width), steps = low.shape, len(factors)
    for front in range(lows + steps if highs else 0):
        for turn in range(steps):
            step, y = turn if sign > 0 else steps - 1 - turn, front - turn
            if step % 2 == 0 and 0 <= y < highs:
                _add(
                    pointer(high[y], 0),
                    pointer(low[y], 0),
                    pointer(low[min(y + 1, lows - 1)], 0),
                    width,
                    factors[step],
                    sign,
                )
            elif step % 2 == 1 and 0 <= y < lows:
                above, below = high[max(y - 1, 0)], high[min(y, highs - 1)]
                _add(pointer(low[y], 0), pointer(above, 0), pointer(below, 0), width, factors[step], sign)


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
        if y % _ROWS_AT_A_TIME == _ROWS_AT_A_TIME - 1 or y == height - 1:
            _lift_across(quad, y - y % _ROWS_AT_A_TIME, y + 1, width // 2, factors, 1)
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
        if y % _ROWS_AT_A_TIME == 0:
            _lift_across(quad, y, min(y + _ROWS_AT_A_TIME, height), width // 2, factors, -1)
        for x in range(len(high)):
            row[2 * x], row[2 * x + 1] = low[x], high[x]
        if width % 2:
            row[-1] = low[-1]
