"""From latents back to components: at each level, correct the coefficients with a network, then invert the wavelet."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from codec.support.threads import parallel_map
from codec_image.wavelet.enhancing import enhance, level_inputs, typical_plane
from codec_image.wavelet.geometry import colour_sets, level_sizes
from codec_image.wavelet.kernels.enhance import Level
from codec_image.wavelet.kernels.latents import dequantise, export
from codec_image.wavelet.kernels.lifting import merge
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import LEVELS, Weights

_THREADED_FROM = 1 << 13  # coefficients; below this, waking a thread takes longer than the work


def synthesise(
    weights: Weights,
    shape: tuple[int, ...],
    tiles: list[TileLatents],
    observe: Callable[[int, Level], None] | None = None,
) -> np.ndarray:
    """The picture's components. `tiles` is emptied once it has been read, so that its memory can go before the peak.

    Training passes `observe` to see what the networks are given.
    """
    height, width, count = shape
    sizes = level_sizes(height, width)
    lowpass = np.empty((count, *sizes[LEVELS]), np.int32)
    typical = dict.fromkeys(colour_sets(count), math.inf)
    for level in range(LEVELS, 0, -1):
        threaded = lowpass[0].size >= _THREADED_FROM
        known, unknown = _gather(tiles, level, lowpass.shape, threaded)
        planes = {
            members: typical_plane(weights, tiles, level, members.start, unknown[members.start]) for members in typical
        }
        if level == 1:
            tiles.clear()
        quads = np.empty(known.shape, np.int32)
        for members, coarser in typical.items():
            part = slice(members.start, members.stop)
            # A level that is hardly coded yet says little about the step, so stay within a plane of the coarser one.
            typical[members] = min(planes[members], coarser + 1)
            if level in weights.synthesis:
                inputs = level_inputs(
                    weights, level, lowpass[part], known[part], unknown[part], typical[members], coarser
                )
                if observe:
                    observe(level, inputs)
                enhance(weights.synthesis[level], inputs, quads[part])
                del inputs
                continue
            dequantise(known[part], unknown[part], weights.steps[level], quads[part])
            if level < LEVELS:
                quads[part, 0] = lowpass[part]
        del known, unknown
        lowpass = np.empty((count, *sizes[level - 1]), np.int32)
        parallel_map(lambda pair: merge(*pair, weights.lifting), zip(quads, lowpass, strict=True), threaded)
    return lowpass


def _gather(
    tiles: Sequence[TileLatents], level: int, shape: tuple[int, ...], threaded: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One level's latents from all the tiles, and how many planes of each are unknown."""
    known, unknown = (np.zeros((shape[0], 4, *shape[1:]), kind) for kind in (np.int16, np.uint8))

    def gather_tile(tile: TileLatents) -> None:
        export(tile.layout.geometry, tile.state, level, known, unknown, tile.box.top >> level, tile.box.left >> level)

    parallel_map(gather_tile, tiles, threaded)
    return known, unknown
