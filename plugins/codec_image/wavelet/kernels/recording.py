"""The networks' inputs and right answers, for training."""

import numpy as np

from codec_image.wavelet.kernels import kernel
from codec_image.wavelet.kernels.enhance import CORRECTION_BITS, FEATURES, Level, describe_line
from codec_image.wavelet.kernels.latents import coefficient
from codec_image.wavelet.kernels.prior import FILTERS_AT, PATCH, PATCHES_AT, describe, first_output, guide_step
from codec_image.wavelet.kernels.state import Batch, Geometry, Rules, Tile


@kernel
def record_decisions(
    geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, turn: int, chosen: np.ndarray, examples: np.ndarray
) -> None:
    sweep, index = rules.sweeps[turn], np.int64(0)
    for number, decision in enumerate(chosen):
        while decision >= batch.ends[index]:
            index += 1
        band, place, example = geometry.bands[index], batch.places[decision], examples[number]
        describe(geometry, tile, batch, sweep, index, batch.places[decision : decision + 1])
        features, patch, described = example.features, example.patch, batch.scratch[PATCHES_AT:]
        for feature in range(FILTERS_AT):
            features[feature] = min(max(batch.scratch[feature], -127), 127)
        for pixel in range(PATCH):
            patch[pixel] = described[pixel] - described[PATCH // 2]
        example.unit, example.network = guide_step(band.level, tile.planes[index]), band.network
        example.output = first_output(sweep, tile.known[band.offset + place[0] * band.stride + place[1]])
        example.symbol = batch.symbols[decision]


@kernel
def record_level(
    level: Level, truth: np.ndarray, planar: np.ndarray, features: np.ndarray, targets: np.ndarray
) -> None:
    colours, height, width = level.lowpass.shape
    for y in range(height):
        describe_line(level, y, planar)
        for x in range(width):
            for feature in range(FEATURES):
                features[y, x, feature] = planar[feature, x]
        for colour, plane in np.ndindex(colours, 4):
            step = level.steps[plane]
            scale = (1 << CORRECTION_BITS) / (level.unit * step >> 4)
            known, unknown = level.known[colour, plane, y], level.unknown[colour, plane, y]
            for x in range(width):
                base = coefficient(known[x], unknown[x], step) if plane else level.lowpass[colour, y, x]
                targets[y, x, 4 * colour + plane] = min(max((truth[colour, plane, y, x] - base) * scale, -32767), 32767)
