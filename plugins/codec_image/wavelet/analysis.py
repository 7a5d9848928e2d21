"""From pixels to latents: the colour transform, the wavelet, the choice of gains, and quantising."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from codec.support.threads import parallel_map
from codec_image.wavelet import masking
from codec_image.wavelet.gains import EIGHTHS, Gains, map_shape
from codec_image.wavelet.geometry import colour_sets, level_sizes, roles_of
from codec_image.wavelet.importance import cell_bits_for, importance_octaves
from codec_image.wavelet.kernels.gains import MOST_QUARTERS
from codec_image.wavelet.kernels.latents import quantise
from codec_image.wavelet.kernels.lifting import split
from codec_image.wavelet.kernels.state import PLANES
from codec_image.wavelet.side import Side, colour_class
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import LEVELS, ROLES, Weights
from codec_image.wavelet.windows import Window, tile_boxes


def analyse(weights: Weights, pixels: np.ndarray, importance: np.ndarray | None) -> tuple[Side, list[TileLatents]]:
    boxes, count = tile_boxes(pixels.shape), pixels.shape[2]
    colour, samples = colour_class(bool(weights.masking), count).fit(pixels)

    def pyramid(component: int) -> Iterator[np.ndarray]:
        yield from quads_of(colour.component(samples, component), weights)

    # Without gains to choose, only one level of a component is held at a time.
    pyramids: Sequence[Iterable[np.ndarray]] = [pyramid(component) for component in range(count)]
    gains = Gains()
    if weights.masking or importance is not None:
        pyramids = held = parallel_map(list, pyramids)
        gains = _with_map_applied(weights, pixels.shape, held, importance)
    tiles = [TileLatents.blank(weights, gains.steps(weights), box, count, encoding=True) for box in boxes]

    def quantise_component(component: int) -> list[int]:
        return [
            max(
                quantise(tile.layout.geometry, tile.state, quad, level, component, *tile.box.corner_at(level))
                for tile in tiles
            )
            for level, quad in enumerate(pyramids[component], 1)
        ]

    largest = np.max(parallel_map(quantise_component, range(count)), axis=0)
    return Side(colour, tuple(int(size).bit_length() for size in largest), gains, bool(weights.masking)), tiles


def quads_of(lowpass: np.ndarray, weights: Weights) -> Iterator[np.ndarray]:
    """One component's transform, from level 1 on."""
    for size in level_sizes(*lowpass.shape)[1:]:
        quad = np.zeros((4, *size), np.int32)
        split(lowpass, quad, weights.lifting)
        lowpass = quad[0]
        yield quad


def _with_map_applied(
    weights: Weights, shape: tuple[int, ...], pyramids: Sequence[Sequence[np.ndarray]], importance: np.ndarray | None
) -> Gains:
    """Choose the gains, and scale the details of `pyramids` by their map."""
    cell_bits = masking.CELL_BITS if importance is None else cell_bits_for(importance)
    octaves, bands = np.zeros(map_shape(shape, cell_bits)), np.zeros((ROLES, LEVELS + 1))
    if weights.masking:
        features = masking.cell_features(pyramids[: len(colour_sets(shape[2])[0])])
        rows, columns = (np.arange(count) >> masking.CELL_BITS - cell_bits for count in octaves.shape[1:])
        octaves[0], bands = weights.masking.octaves(features)[rows[:, None], columns], weights.masking.bands
    if importance is not None:
        octaves[1] = importance_octaves(importance, cell_bits)
    eighths = np.rint(8 * bands).clip(EIGHTHS[0], EIGHTHS[-1]).astype(np.int8)
    cells = np.rint(4 * octaves).clip(-MOST_QUARTERS, MOST_QUARTERS).astype(np.int32)
    wanted = Gains(eighths.tobytes(), cell_bits, cells)
    for level, quads in enumerate(zip(*pyramids, strict=True), 1):
        wanted.apply(quads, level, Window(*map(range, quads[0].shape[1:])))
    return Gains(_with_room(weights, eighths, pyramids).tobytes(), cell_bits, cells)


def _with_room(weights: Weights, eighths: np.ndarray, pyramids: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Lower the gain of any level whose latents would not fit their planes."""
    for role, quads in zip(roles_of(len(pyramids)), pyramids, strict=True):
        for level, quad in enumerate(quads, 1):
            first = 0 if level == LEVELS else 1
            largest = np.maximum(quad[first:].max(axis=(1, 2)), -quad[first:].min(axis=(1, 2)))
            while eighths[role, level] > EIGHTHS[0] and any(
                largest >> PLANES >= Gains(eighths.tobytes()).steps(weights)[role, level, first:]
            ):
                eighths[role, level] -= 1
    return eighths
