"""The guides: low-pass pictures of what is known so far, which show the prior where edges lie."""

import numpy as np

from codec.compiled import helper
from codec.compiled.vector import (
    pointer,
    view,
)
from codec_image.wavelet.kernels.latents import coefficient
from codec_image.wavelet.kernels.lifting import merge
from codec_image.wavelet.kernels.state import GUIDE_MARGIN, Geometry, Rules, Tile, open_planes

GUIDE_BITS = 20


@helper
def _store_guide(tile: Tile, band: np.record, picture: np.ndarray, scale: int) -> None:
    """Edges are repeated into the margin."""
    height, width = picture.shape
    for y in range(-GUIDE_MARGIN, height + GUIDE_MARGIN):
        row, at = picture[min(max(y, 0), height - 1)], band.guide + y * band.guide_stride
        guide = tile.guides[at:]
        for x in range(width):
            guide[x] = min(max(np.int64(row[x]) * np.int32(scale) >> GUIDE_BITS, -32767), 32767)
        for x in range(GUIDE_MARGIN):
            tile.guides[at - 1 - x], guide[width + x] = guide[0], guide[width - 1]


@helper
def refresh_guides(geometry: Geometry, tile: Tile, rules: Rules, group: int, finest: int, room: np.ndarray) -> None:
    """Rebuild the low-pass pictures of the levels from the coarsest down to `finest`, from what is known.

    The bands of a component run from coarse to fine.
    """
    half, sizes = len(room) // 2, geometry.sizes
    components = 0
    for band in geometry.bands:
        components |= (band.group == group or not rules.independent) << band.component
    for index, band in enumerate(geometry.bands):
        if band.level < finest or not components >> band.component & 1:
            continue
        steps = tile.steps[band.role, band.level]
        height, width = sizes[band.level, 0], sizes[band.level, 1]
        planes = 1 if band.level == 1 else 4  # of the finest level only the low-pass picture is ever needed
        quad = view(pointer(room, band.level % 2 * half), (planes, height, width))
        if band.orientation == 1 and (band.group == group or not rules.independent):
            _store_guide(tile, band, quad[0], (32 << GUIDE_BITS >> band.level) // steps[0])
        if band.level == finest and band.orientation:
            continue
        plane, step = tile.planes[index], steps[band.orientation]
        for y in range(band.height):
            at = band.offset + y * band.stride
            known, flags, row = tile.known[at:], tile.flags[at:], quad[band.orientation, y]
            for x in range(band.width):
                row[x] = coefficient(known[x], open_planes(flags[x], plane), step)
        if band.orientation == 3:
            height, width = sizes[band.level - 1, 0], sizes[band.level - 1, 1]
            merge(quad, view(pointer(room, (band.level - 1) % 2 * half), (height, width)), rules.lifting)
