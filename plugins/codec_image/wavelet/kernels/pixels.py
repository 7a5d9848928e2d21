"""Between pixels and the components that the wavelet sees, which count 65,535 to the full range at any depth."""

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import (
    Int32_2D,
    Int32_3D,
    Int64_1D,
    Int64_2D,
    Uint8_2D,
    Uint16_2D,
)

MATRIX_BITS = 14
BYTE_MATRIX_BITS = MATRIX_BITS + 16
"""A matrix that gives samples of 8 bits also divides by 257, so it needs more."""
TAP_BITS = 24


@inline
def _project(pixels: np.ndarray, axis: np.ndarray, offset: int, component: np.ndarray) -> None:
    """component = (pixels . axis + offset) >> MATRIX_BITS. `pixels` has one row of interleaved samples a line."""
    count = len(axis)
    for y in range(len(component)):
        row, target = pixels[y], component[y]
        if count == 3:  # the usual case, spelt out so that it vectorises
            red, green, blue = axis[0], axis[1], axis[2]
            for x in range(len(target)):
                target[x] = (row[3 * x] * red + row[3 * x + 1] * green + row[3 * x + 2] * blue + offset) >> MATRIX_BITS
            continue
        for x in range(len(target)):
            total = offset
            for sample in range(count):
                total += row[count * x + sample] * axis[sample]
            target[x] = total >> MATRIX_BITS


@inline
def _mixed(factors: tuple[int, int, int, int], a: int, b: int, c: int, peak: int) -> int:
    """Factors of 32 bits make each product one instruction."""
    total = np.int64(a) * np.int32(factors[0]) + np.int64(b) * np.int32(factors[1]) + np.int64(c) * np.int32(factors[2])
    return min(max(total + factors[3] >> (BYTE_MATRIX_BITS if peak == 255 else MATRIX_BITS), 0), peak)


@inline
def _compose(
    components: np.ndarray, top: int, left: int, matrix: np.ndarray, offsets: np.ndarray, peak: int, pixels: np.ndarray
) -> None:
    """pixels = clip(matrix @ components + offsets, 0, peak) in fixed point, from `top` and `left` on."""
    count = len(components)
    width = pixels.shape[1] // count
    for y in range(len(pixels)):
        row = pixels[y]
        if count == 3:
            first, second = components[0, top + y, left:], components[1, top + y, left:]
            third = components[2, top + y, left:]
            red = matrix[0, 0], matrix[0, 1], matrix[0, 2], offsets[0]
            green = matrix[1, 0], matrix[1, 1], matrix[1, 2], offsets[1]
            blue = matrix[2, 0], matrix[2, 1], matrix[2, 2], offsets[2]
            for x in range(width):
                a, b, c = first[x], second[x], third[x]
                row[3 * x] = _mixed(red, a, b, c, peak)
                row[3 * x + 1] = _mixed(green, a, b, c, peak)
                row[3 * x + 2] = _mixed(blue, a, b, c, peak)
            continue
        for sample in range(count):
            # Only three colours are mixed with each other: any other component gives its own sample.
            low, high = (0, 2) if count > 3 > sample else (sample, sample)
            middle, is_mixed = (low + high) // 2, low < high
            first, second = components[low, top + y, left:], components[middle, top + y, left:]
            third, own = components[high, top + y, left:], matrix[sample]
            factors = own[low], own[middle] * is_mixed, own[high] * is_mixed, offsets[sample]
            for x in range(width):
                row[np.uint64(count * x + sample)] = _mixed(factors, first[x], second[x], third[x], peak)


@kernel
def project_8(pixels: Uint8_2D, axis: Int64_1D, offset: int, component: Int32_2D) -> None:
    _project(pixels, axis, offset, component)


@kernel
def project_16(pixels: Uint16_2D, axis: Int64_1D, offset: int, component: Int32_2D) -> None:
    _project(pixels, axis, offset, component)


@kernel
def compose_8(components: Int32_3D, top: int, left: int, matrix: Int64_2D, offsets: Int64_1D, pixels: Uint8_2D) -> None:
    _compose(components, top, left, matrix, offsets, 255, pixels)


@kernel
def compose_16(
    components: Int32_3D, top: int, left: int, matrix: Int64_2D, offsets: Int64_1D, pixels: Uint16_2D
) -> None:
    _compose(components, top, left, matrix, offsets, 65535, pixels)


@kernel
def filter_and_turn(components: Int32_3D, rows: Int64_2D, taps: Int32_2D, sums: Int64_1D, turned: Int32_3D) -> None:
    """Column i of `turned` is the sum of `rows[i]` times `taps[i]`. A second call filters across and turns back.

    Rows are taken four at a time.
    """
    for component, i in np.ndindex(len(components), len(rows)):
        source, target = components[component], turned[component]
        for x in range(len(sums)):
            sums[x] = 1 << TAP_BITS - 1
        for tap in range(0, taps.shape[1], 4):
            a, b, c, d = taps[i, tap], taps[i, tap + 1], taps[i, tap + 2], taps[i, tap + 3]
            first, second = source[rows[i, tap]], source[rows[i, tap + 1]]
            third, fourth = source[rows[i, tap + 2]], source[rows[i, tap + 3]]
            for x in range(len(sums)):
                sums[x] += np.int64(first[x]) * a + np.int64(second[x]) * b
                sums[x] += np.int64(third[x]) * c + np.int64(fourth[x]) * d
        for x in range(len(sums)):
            target[x, i] = sums[x] >> TAP_BITS
