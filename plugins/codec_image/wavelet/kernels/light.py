"""The light prior: a third of the full one's time, for a few percent more bytes.

It reads only a decision's nearest context, as one vector of bytes, and the middle of the guide's patch. Linear filters
of that patch guess the latent, and a plain network of int8 weights takes the context and the guesses.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.dense import BYTE_LIMIT, apply_rows
from codec.compiled.vector import (
    LANES,
    Pointer,
    cast,
    from_mask,
    join,
    load,
    lowest_bit,
    pointer,
    reinterpret,
    smaller,
    store,
    where,
    with_sign_of,
)
from codec_image.wavelet.kernels.features import (
    CHUNK,
    FILTERS,
    PATCH_COLUMNS,
    context_features,
    density,
    levelled,
    load_wide,
    log_ratio,
    strengths,
)
from codec_image.wavelet.kernels.state import WOKEN_COUNT, Batch, Geometry, Rules, Run, Tile, unpack_place

# A row of inputs is the sizes of nine taps, of which the last is in the parent; the first four again with their signs;
# hints; and then the guesses, half of them with their signs.
LIGHT_TAPS, SIGNED_TAPS, SIGNED_GUESSES = 9, 4, FILTERS // 2
SIGNS_AT, LIGHT_HINTS_AT, DESCRIBED = 4 * LIGHT_TAPS, 4 * (LIGHT_TAPS + SIGNED_TAPS), 64
_SHARED_AT = LIGHT_HINTS_AT + 4
LIGHT_INPUTS, LIGHT_PATCH = DESCRIBED + FILTERS, 4 * PATCH_COLUMNS
NO_SIGN = 64
LIGHT_WIDTH = 128
"""The most hidden values of a layer."""
ROW = LIGHT_INPUTS // 2
"""In the scratch array's int16 elements. The rows lie at its start."""
_PATCHES_AT, _SPARE_AT = CHUNK * LIGHT_WIDTH, 2 * CHUNK * LIGHT_WIDTH


def light_shapes(hidden: Sequence[int], outputs: int) -> list[tuple[int, int]]:
    return [(LIGHT_PATCH, FILTERS), *pairwise([LIGHT_INPUTS, *hidden, outputs])]


@helper
def describe_lightly(geometry: Geometry, tile: Tile, batch: Batch, sweep: np.record, run: Run) -> None:
    """Write the inputs, all but the guesses."""
    index, first, rows = run.band, run.first - run.row, range(run.row, run.row + run.rows)
    band, plane, gathered = geometry.bands[index], tile.planes[index], pointer(batch.gathered, 0)
    taps, middle, block = pointer(geometry.light_taps[index], 0), max(0, sweep.block // 2 - 1), sweep.block
    stride, height, width = band.stride, band.height, band.width
    parent_stride = geometry.bands[band.parent].stride if band.parent >= 0 else 0
    guides, guide_stride, level = pointer(tile.guides, band.guide), band.guide_stride, band.level
    patches = pointer(batch.scratch, _PATCHES_AT)
    scores, flags = pointer(tile.scores, band.offset), pointer(tile.flags, band.offset)
    places, members, per_member = pointer(batch.places, first), pointer(batch.notes, first), 2 * lowest_bit(block)
    for row in rows:
        top, left = unpack_place(places[row])
        y, x, target = (
            min(top + middle, height - 1),
            min(left + middle, width - 1),
            pointer(gathered, row * DESCRIBED),
        )
        for tap in range(LIGHT_TAPS):
            at = y * stride + x if tap < LIGHT_TAPS - 1 else (y >> 1) * parent_stride + (x >> 1)
            context = load(tile.context, taps[tap] + at, 4)
            store(target, 4 * tap, context)
            if tap < SIGNED_TAPS:
                store(target, SIGNS_AT + 4 * tap, context)
        guide = pointer(guides, y * guide_stride + x)
        for line in range(2):
            at = (2 * line - 1) * guide_stride - 3
            lines = cast(join(load(guide, at, PATCH_COLUMNS), load(guide, at + guide_stride, PATCH_COLUMNS)), np.int32)
            store(patches, row * LIGHT_PATCH + line * LANES, levelled(lines, guide[0], level, plane))
        score = scores[top * stride + left]
        target[LIGHT_HINTS_AT], target[LIGHT_HINTS_AT + 1] = score >> 2, min(score, 15) * 4
        target[LIGHT_HINTS_AT + 2] = flags[top * stride + left] & WOKEN_COUNT
        target[LIGHT_HINTS_AT + 3] = members[row] << 5 >> per_member if block else 0

    shared = pointer(gathered, CHUNK * DESCRIBED)
    _share_hints(geometry, tile, sweep, index, pointer(shared, _SHARED_AT))
    hints = load(shared, 0, DESCRIBED)
    for row in rows:
        byte = load(gathered, row * DESCRIBED, DESCRIBED)
        magnitudes, signed = context_features(byte, plane)
        inputs = where(from_mask(-1 << SIGNS_AT, DESCRIBED), signed + NO_SIGN, magnitudes)
        inputs = where(from_mask(-1 << LIGHT_HINTS_AT, DESCRIBED), byte, inputs)
        inputs = where(from_mask(-1 << _SHARED_AT, DESCRIBED), hints, inputs)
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
    base, values = network * rules.layers_per_light_network, pointer(scratch, 0)
    apply_rows(rules.light, base, rows, pointer(values, _PATCHES_AT), pointer(values, _SPARE_AT))
    for row in range(rows):
        guesses = load_wide(values, _SPARE_AT + row * FILTERS)
        sizes = smaller(strengths(guesses), NO_SIGN - 1)
        inputs = where(from_mask(-1 << SIGNED_GUESSES, FILTERS), sizes, with_sign_of(sizes, guesses) + NO_SIGN)
        store(values, row * ROW + DESCRIBED // 2, reinterpret(cast(inputs, np.int8), np.int16))
    source, target = 0, _SPARE_AT
    for layer in range(1, rules.layers_per_light_network):
        apply_rows(rules.light, base + layer, rows, pointer(values, source), pointer(values, target))
        source, target = target, source
    return source
