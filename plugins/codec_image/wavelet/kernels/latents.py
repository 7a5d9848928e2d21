"""Between wavelet coefficients and a tile's latents."""

from typing import Annotated, NamedTuple

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import (
    Int16_1D,
    Int16_4D,
    Int32_3D,
    Int32_4D,
    Int64_1D,
    Int64_2D,
    Int64_3D,
    Uint8_1D,
    Uint8_4D,
)
from codec.compiled.vector import (
    MASK_WIDTH,
    first_bits,
    load,
    log2_fixed,
    lowest_bit,
    to_mask,
)
from codec_image.wavelet.kernels.state import BAND, Geometry, Tile, open_planes, sixteenths, zero_context


class Known(NamedTuple):
    """What the synthesis reads of a tile. A thumbnail makes many small calls, and each array adds to a call."""

    bands: Annotated[np.ndarray, BAND, 1]
    known: Int16_1D
    flags: Uint8_1D
    planes: Int64_1D
    found: Int64_1D
    steps: Int64_3D


@kernel
def quantise(geometry: Geometry, tile: Tile, quad: Int32_3D, level: int, component: int, top: int, left: int) -> int:
    """Fill one level of one component from the tile's part of `quad`, and return the largest magnitude."""
    largest = 0
    for band in geometry.bands:
        if band.level == level and band.component == component:
            reciprocal = np.int32((1 << 30) // tile.steps[band.role, level, band.orientation])
            for y in range(band.height):
                row, latents = quad[band.orientation, top + y, left:], tile.truth[band.offset + y * band.stride :]
                for x in range(band.width):
                    magnitude = min(np.int64(np.int32(abs(row[x]))) * reciprocal >> 30, 32767)
                    latents[x] = -magnitude if row[x] < 0 else magnitude
                    largest = max(largest, magnitude)
    return largest


@kernel
def start(geometry: Geometry, tile: Tile, planes_by_level: Int64_1D) -> None:
    """Record what the header says: how many planes each level has."""
    for index, band in enumerate(geometry.bands):
        tile.planes[index] = planes_by_level[band.level]
        byte = zero_context(planes_by_level[band.level])
        for y in range(band.height):
            context = tile.context[band.offset + y * band.stride :]
            for x in range(band.width):
                context[x] = byte


@inline
def _inside(start: int, length: int, room: int) -> tuple[int, int]:
    """Of `length` places that are put at `start`, the first that falls into `room`, and how many do."""
    first = max(0, -start)
    return first, max(0, min(length, room - start) - first)


@kernel
def export(tile: Known, level: int, known: Int16_4D, unknown: Uint8_4D, top: int, left: int) -> None:
    """Copy one level's latents, and how many planes of each are unknown, into quads.

    The tile's corner is at `top` and `left` in them. It may lie outside, and what does not fit is left out.
    """
    for index, band in enumerate(tile.bands):
        plane = tile.planes[index]
        first, height = _inside(top, band.height, known.shape[2])
        skipped, width = _inside(left, band.width, known.shape[3])
        for y in range(first, first + height if band.level == level else 0):
            at, place = band.offset + y * band.stride + skipped, (band.component, band.orientation, top + y)
            values, flags, values_out, unknown_out = tile.known[at:], tile.flags[at:], known[place], unknown[place]
            values_out, unknown_out = values_out[left + skipped :], unknown_out[left + skipped :]
            for x in range(width):
                values_out[x], unknown_out[x] = values[x], open_planes(flags[x], plane)


@inline
def coefficient(known: int, unknown_planes: int, step: int) -> int:
    return np.int64(np.int32(sixteenths(known, unknown_planes))) * np.int32(step) >> 4


@kernel
def dequantise(tile: Known, level: int, quads: Int32_4D, top: int, left: int) -> None:
    """Write one level's coefficients into quads, placed as by `export`."""
    for index, band in enumerate(tile.bands):
        plane, step = tile.planes[index], tile.steps[band.role, band.level, band.orientation]
        first, height = _inside(top, band.height, quads.shape[2])
        skipped, width = _inside(left, band.width, quads.shape[3])
        for y in range(first, first + height if band.level == level else 0):
            at, row = band.offset + y * band.stride + skipped, quads[band.component, band.orientation, top + y]
            values, flags, row = tile.known[at:], tile.flags[at:], row[left + skipped :]
            if tile.found[index]:
                for x in range(width):
                    row[x] = coefficient(values[x], open_planes(flags[x], plane), step)
            else:
                for x in range(width):
                    row[x] = 0


@inline
def _plane_count(latent: int) -> int:
    return log2_fixed(2 * abs(latent) + 1, 0)


@kernel
def census(geometry: Geometry, tile: Tile, counts: Int64_2D, sums: Int64_2D, room: Uint8_1D) -> None:
    """Count each band's latents by how many planes they have and how many their largest neighbour has.

    That settles the stage in which each becomes significant. `sums` gets their magnitudes, by the same classes.
    """
    for index, band in enumerate(geometry.bands):
        band_counts, band_sums = counts[index], sums[index]
        for y in range(band.height):
            at = band.offset + y * band.stride - 1
            above, row, below = tile.truth[at - band.stride :], tile.truth[at:], tile.truth[at + band.stride :]
            for x in range(band.width):
                near = abs(above[x]) | abs(above[x + 1]) | abs(above[x + 2]) | abs(row[x]) | abs(row[x + 2])
                near |= abs(below[x]) | abs(below[x + 1]) | abs(below[x + 2])
                room[x] = _plane_count(row[x + 1]) << 4 | _plane_count(near)
            for left in range(0, band.width, MASK_WIDTH):
                mask = to_mask(load(room, left, MASK_WIDTH) != 0) & first_bits(band.width - left)
                while mask:
                    x = np.uint64(left + lowest_bit(mask))
                    mask &= mask - 1
                    band_counts[room[x]] += 1
                    band_sums[room[x]] += abs(row[x + np.uint64(1)])
