"""The light prior: a quarter of the full one's time, for a few percent more bytes.

It reads a decision's nearest context and no guide, as one vector of 64 bytes, through a plain network of int8 weights.
"""

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.dense import BYTE_LIMIT, Inputs, apply_layer
from codec.compiled.vector import (
    Pointer,
    from_mask,
    load,
    lowest_bit,
    pointer,
    reinterpret,
    store,
    where,
)
from codec_image.wavelet.kernels.features import CHUNK, context_features, density, log_ratio
from codec_image.wavelet.kernels.state import WOKEN_COUNT, Batch, Geometry, Rules, Tile, unpack_place

# A row is the sizes of nine taps, of which the last is in the parent; the first four again with their signs; and hints.
LIGHT_TAPS, SIGNED_TAPS = 9, 4
LIGHT_INPUTS = 64
LIGHT_WIDTH = 128
"""The most hidden values of a layer."""
NO_SIGN = 64
SIGNS_AT, LIGHT_HINTS_AT = 4 * LIGHT_TAPS, 4 * (LIGHT_TAPS + SIGNED_TAPS)
_SHARED_AT = LIGHT_HINTS_AT + 4
ROW = LIGHT_INPUTS // 2
"""In the scratch array's int16 elements."""
_FIRST_AT, _SECOND_AT = CHUNK * LIGHT_WIDTH, 0  # the inputs lie at 0, and are not needed after the first layer


@helper
def describe_lightly(
    geometry: Geometry, tile: Tile, batch: Batch, sweep: np.record, index: int, first: int, rows: int
) -> None:
    """Write the inputs of up to `CHUNK` decisions in one band, at the start of the scratch array."""
    band, plane, gathered = geometry.bands[index], tile.planes[index], pointer(batch.gathered, 0)
    taps, middle, block = pointer(geometry.light_taps[index], 0), max(0, sweep.block // 2 - 1), sweep.block
    stride, height, width = band.stride, band.height, band.width
    parent_stride = geometry.bands[band.parent].stride if band.parent >= 0 else 0
    scores, flags = pointer(tile.scores, band.offset), pointer(tile.flags, band.offset)
    places, members, per_member = pointer(batch.places, first), pointer(batch.notes, first), 2 * lowest_bit(block)
    for row in range(rows):
        top, left = unpack_place(places[row])
        y, x, target = (
            min(top + middle, height - 1),
            min(left + middle, width - 1),
            pointer(gathered, row * LIGHT_INPUTS),
        )
        for tap in range(LIGHT_TAPS):
            at = y * stride + x if tap < LIGHT_TAPS - 1 else (y >> 1) * parent_stride + (x >> 1)
            context = load(tile.context, taps[tap] + at, 4)
            store(target, 4 * tap, context)
            if tap < SIGNED_TAPS:
                store(target, SIGNS_AT + 4 * tap, context)
        score = scores[top * stride + left]
        target[LIGHT_HINTS_AT], target[LIGHT_HINTS_AT + 1] = score >> 2, min(score, 15) * 4
        target[LIGHT_HINTS_AT + 2] = flags[top * stride + left] & WOKEN_COUNT
        target[LIGHT_HINTS_AT + 3] = members[row] << 5 >> per_member if block else 0

    shared = pointer(gathered, CHUNK * LIGHT_INPUTS)
    _share_hints(geometry, tile, sweep, index, pointer(shared, _SHARED_AT))
    hints = load(shared, 0, LIGHT_INPUTS)
    for row in range(rows):
        byte = load(gathered, row * LIGHT_INPUTS, LIGHT_INPUTS)
        magnitudes, signed = context_features(byte, plane)
        inputs = where(from_mask(-1 << SIGNS_AT, LIGHT_INPUTS), signed + NO_SIGN, magnitudes)
        inputs = where(from_mask(-1 << LIGHT_HINTS_AT, LIGHT_INPUTS), byte, inputs)
        inputs = where(from_mask(-1 << _SHARED_AT, LIGHT_INPUTS), hints, inputs)
        store(batch.scratch, row * ROW, reinterpret(inputs, np.int16))


@inline
def _share_hints(geometry: Geometry, tile: Tile, sweep: np.record, index: int, hints: Pointer) -> None:
    """What holds for all of a band's decisions."""
    band = geometry.bands[index]
    hints[0], hints[1], hints[2] = 6 * band.level, 4 * tile.planes[index], 16 * band.role
    hints[3] = min(density(geometry, tile, index), BYTE_LIMIT)
    hints[4] = min(density(geometry, tile, band.parent), BYTE_LIMIT) if band.parent >= 0 else 0
    hints[5], hints[6], hints[7] = 12 * sweep.flag, 8 * lowest_bit(sweep.phases), log_ratio(sweep.block, 1)


@helper
def run_light_network(rules: Rules, scratch: np.ndarray, network: int, rows: int) -> int:
    """Run one network on described decisions, and say where its outputs lie."""
    source, target = _SECOND_AT, _FIRST_AT
    for layer in range(rules.layers_per_light_network):
        inputs = Inputs(pointer(scratch, source), lines=1, first_line=0, line_stride=0)
        apply_layer(
            rules.light, network * rules.layers_per_light_network + layer, rows, inputs, pointer(scratch, target)
        )
        source, target = target, source
    return source
