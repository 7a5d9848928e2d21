"""The networks' inputs and right answers, for training."""

from typing import Annotated

import numpy as np

from codec.compiled import kernel
from codec.compiled.arguments import (
    Int16_2D,
    Int16_3D,
    Int32_1D,
    Int32_4D,
    Int64_1D,
)
from codec.compiled.vector import SHORT_LANES, load, reinterpret, store
from codec_image.wavelet.kernels.enhance import CORRECTION_BITS, FEATURES, Level, describe_line
from codec_image.wavelet.kernels.features import FILTERED_AT, SIGNED, SIGNED_AT, SIZES_AT, describe
from codec_image.wavelet.kernels.gains import scale_line
from codec_image.wavelet.kernels.latents import coefficient
from codec_image.wavelet.kernels.light import DESCRIBED, describe_lightly
from codec_image.wavelet.kernels.prior import deciding_output
from codec_image.wavelet.kernels.state import Batch, Geometry, Rules, Run, Tile

DECISION = np.dtype(
    [
        ("signed", np.int16, SIGNED),
        ("sizes", np.uint8, FILTERED_AT),
        ("light", np.int8, DESCRIBED),
        *((name, np.uint8) for name in ("network", "output", "symbol", "present", "turn", "plane")),
    ]
)


@kernel
def record_decisions(
    geometry: Geometry,
    tile: Tile,
    rules: Rules,
    batch: Batch,
    chosen: Int64_1D,
    examples: Annotated[np.ndarray, DECISION, 1],
) -> None:
    """Describe the `chosen` decisions of the sweep that `batch` holds."""
    sweep, index = rules.sweeps[batch.turn[0]], 0
    for number, decision in enumerate(chosen):
        while decision >= batch.ends[index]:
            index += 1
        describe(geometry, tile, batch, sweep, Run(index, decision, 1, 0))
        example = examples[number]
        signed, sizes = example.signed, example.sizes
        for feature in range(SIGNED):
            signed[feature] = batch.scratch[SIGNED_AT + feature]
        for feature in range(FILTERED_AT):
            sizes[feature] = min(batch.scratch[SIZES_AT + feature], 255)
        describe_lightly(geometry, tile, batch, sweep, Run(index, decision, 1, 0))
        store(example.light, 0, reinterpret(load(batch.scratch, 0, SHORT_LANES), np.int8))
        example.turn, example.plane = batch.turn[0], tile.planes[index]
        example.network, example.output = sweep.networks + geometry.bands[index].network, deciding_output(sweep)
        example.symbol, example.present = batch.symbols[decision], 1


@kernel
def record_level(
    level: Level, truth: Int32_4D, planar: Int16_2D, wanted: Int32_1D, features: Int16_3D, targets: Int16_3D
) -> None:
    """`planar` and `wanted` are room for one line."""
    colours, height, width = level.lowpass.shape
    for y in range(height):
        describe_line(level, y, planar)
        for x in range(width):
            for feature in range(FEATURES):
                features[y, x, feature] = planar[feature, x]
        for colour, plane in np.ndindex(colours, 4):
            step = level.steps[colour, plane]
            scale = (1 << CORRECTION_BITS) / (level.unit * step >> 4)
            known, unknown = level.known[colour, plane, y], level.unknown[colour, plane, y]
            for x in range(width):
                wanted[x] = truth[colour, plane, y, x] - (0 if plane else level.lowpass[colour, y, x])
            scale_line(wanted, level.gains, colour, y)
            for x in range(width):
                error = wanted[x] - coefficient(known[x], unknown[x], step)
                targets[y, x, 4 * colour + plane] = min(max(error * scale, -32767), 32767)
