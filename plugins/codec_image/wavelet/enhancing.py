"""The learned part of the synthesis: what a level's network is given, and running it on every core."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from codec.compiled.dense import RING, Layers, aligned_zeros
from codec.support.threads import parallel_map, thread_count
from codec_image.wavelet.gains import Gains
from codec_image.wavelet.kernels.enhance import FEATURES, ONE, Level, enhance_strip, line_size
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import Weights
from codec_image.wavelet.windows import Window

_MIN_STRIP, _MAX_STRIP = 24, 384


def typical_plane(
    weights: Weights, tiles: Sequence[TileLatents], level: int, component: int, unknown: np.ndarray
) -> float:
    """How many planes of a level are unknown, in eighths, which keeps what follows from it exact.

    `unknown` is that component's quad. Independent groups go by their progress instead, which is the same in every
    tile after a whole channel, so a part of the picture comes out as it does in the whole.
    """
    if not weights.independent:
        sample = unknown[1:, ::3, ::3]
        return 8 * int(sample.sum(dtype=np.int64)) // sample.size / 8
    bands = tiles[0].layout.geometry.bands
    band = np.flatnonzero((bands["level"] == level) & (bands["component"] == component))[-1]
    return sum(int(8 * tile.state.planes[band] + tile.state.waiting[band]) for tile in tiles) // len(tiles) / 8


def level_inputs(
    weights: Weights,
    gains: Gains,
    level: int,
    window: Window,
    quads: tuple[np.ndarray, np.ndarray, np.ndarray],
    plane: float,
    coarser: float,
) -> Level:
    """`quads` is the low-pass picture, the latents and their unknown planes, for one set of colours."""
    constants = np.array([ONE * (plane - 3) / 2, ONE * min(coarser - plane, 2), ONE], np.int64)
    brightness_scale = (ONE << 10 >> level) // int(weights.steps[level, 0]) * 4
    steps = np.ascontiguousarray(gains.steps(weights)[:, level])
    factors = gains.factors(level, window), gains.factors(level, window, inverse=True)
    return Level(*quads, steps, *factors, round(16 * 2**plane), constants, brightness_scale)


def enhance(network: Layers, inputs: Level, quads: np.ndarray) -> None:
    _, height, width = inputs.lowpass.shape
    ring_size = RING * line_size(width, max(FEATURES, int(network.table["outputs"].max())))
    threads = thread_count()
    strips = min(threads * -(-height // (threads * _MAX_STRIP)), -(-height // _MIN_STRIP))

    def enhance_rows(rows: tuple[int, int]) -> None:
        rings = aligned_zeros((len(network.table) + 1) * ring_size).reshape(-1, ring_size)
        planar, spare = np.zeros((FEATURES, width), np.int16), np.empty((2, width), np.int32)
        enhance_strip(inputs, network, *rows, rings, planar, spare, quads)

    parallel_map(enhance_rows, pairwise(height * index // strips for index in range(strips + 1)))
