"""The prior: a small integer network that turns what is known around a decision into its probabilities."""

import numpy as np

from codec_image.wavelet.kernels import helper, inline, kernel
from codec_image.wavelet.kernels.dense import apply_layer
from codec_image.wavelet.kernels.simd import copy_4_bytes, copy_16_bytes, log2_fixed, lowest_bit
from codec_image.wavelet.kernels.state import REFINE, WOKEN, WOKEN_COUNT, Batch, Geometry, Rules, Tile

# A tap is a run of four context bytes. The first nine are three rows each of the latent's own band and of the same band
# in the two other colours; the last three are one in the parent and two in the child.
TAPS, PARENT_TAP, CHILD_TAP = 20, 17, 18
CONTEXT = 4 * TAPS
PATCH_ROWS, PATCH_COLUMNS = 6, 8
PATCH = PATCH_ROWS * PATCH_COLUMNS
FILTERS = 16
HINTS = 16
HINTS_AT = 2 * CONTEXT
FILTERS_AT = HINTS_AT + HINTS
FEATURES = FILTERS_AT + 2 * FILTERS
MAX_WIDTH = 128

SIGNIFICANT, POSITIVE, GROWS_IF_POSITIVE, GROWS_IF_NEGATIVE, BLOCK = range(5)  # the network's outputs, as logits
OUTPUTS = 16
LOGIT_SHIFT, LOGIT_LIMIT = 3, 352
TOTAL = 1 << 16

CHUNK = 32  # decisions at a time: their features stay in the first-level cache beside the weights
PATCHES_AT = CHUNK * FEATURES
_HIDDEN_AT = PATCHES_AT + CHUNK * PATCH
_HIDDEN_SIZE = CHUNK * MAX_WIDTH
SCRATCH = _HIDDEN_AT + 2 * _HIDDEN_SIZE


@inline
def guide_step(level: int, plane: int) -> int:
    """A quarter of the plane's step, in the units of the filtered guide."""
    return max(1, 16 << plane >> level)


@inline
def _log_ratio(value: int, unit: int) -> int:
    """8 log2(1 + value / unit), for a unit that is a power of two."""
    return log2_fixed(value + unit, 3) - log2_fixed(unit, 3)


@inline
def _spread_context(gathered: np.ndarray, plane: int, features: np.ndarray) -> None:
    """Each context byte becomes a log magnitude relative to the plane and, if significant, a signed one."""
    base = np.int16(4 * plane - 3)
    for index in range(CONTEXT):
        byte = np.int16(gathered[index])
        size = np.int16(abs(byte))
        significant = np.int16(size & 1)
        magnitude = min(max(np.int16((size >> 1) - base), np.int16(0)), np.int16(48 if significant else 10))
        signed = np.int16(max(np.int16(magnitude - 8), np.int16(2)) * significant)
        features[index] = magnitude
        features[CONTEXT + index] = np.int16(-signed) if byte < 0 else signed


@inline
def _colour_echo(signed: np.ndarray, first: int) -> int:
    """What another colour suggests here: its own value, times how well it matches this colour nearby."""
    agreement = 0
    for index in range(12):
        agreement += signed[index] * signed[first + index]
    suggestion = _log_ratio(abs(agreement), 32) * signed[first + 5] >> 3
    return suggestion if agreement > 0 else -suggestion


@inline
def _roughness(tile: Tile, band: np.record, y: int, x: int, size: int) -> int:
    """How much the guide curves, summed over 4x4 points of a block."""
    total = 0
    for row in range(y + size // 8, y + size, size // 4):
        for column in range(x + size // 8, x + size, size // 4):
            at = band.guide + min(row, band.height - 1) * band.guide_stride + min(column, band.width - 1)
            twice = 2 * tile.guides[at]
            total += abs(tile.guides[at - 1] + tile.guides[at + 1] - twice)
            total += abs(tile.guides[at - band.guide_stride] + tile.guides[at + band.guide_stride] - twice)
    return total


@inline
def _density(geometry: Geometry, tile: Tile, index: int) -> int:
    band = geometry.bands[index]
    return _log_ratio((tile.found[index] << 12) // max(1, band.height * band.width), 1) >> 1


@kernel
def describe(geometry: Geometry, tile: Tile, batch: Batch, sweep: np.record, index: int, places: np.ndarray) -> None:
    """Write the features, all but the filtered guide, and the guide patches of up to `CHUNK` decisions in one band."""
    band, taps, plane = geometry.bands[index], geometry.taps[index], tile.planes[index]
    parent_stride = geometry.bands[band.parent].stride if band.parent >= 0 else 0
    child_stride = geometry.bands[band.child].stride if band.child >= 0 else 0
    middle = max(0, sweep.block // 2 - 1)
    for row in range(len(places)):
        y, x = min(places[row, 0] + middle, band.height - 1), min(places[row, 1] + middle, band.width - 1)
        for tap in range(PARENT_TAP):
            copy_4_bytes(tile.context, taps[tap] + y * band.stride + x, batch.gathered, row * CONTEXT + 4 * tap)
        for tap in range(PARENT_TAP, TAPS):
            at = (y >> 1) * parent_stride + (x >> 1) if tap < CHILD_TAP else 2 * (y * child_stride + x)
            copy_4_bytes(tile.context, taps[tap] + at, batch.gathered, row * CONTEXT + 4 * tap)
        for line in range(PATCH_ROWS):
            at = band.guide + (y + line - 2) * band.guide_stride + x - 3
            copy_16_bytes(tile.guides, at, batch.scratch, PATCHES_AT + row * PATCH + line * PATCH_COLUMNS)

    density = _density(geometry, tile, index)
    parent_density = _density(geometry, tile, band.parent) if band.parent >= 0 else 0
    for row in range(len(places)):
        y, x = places[row, 0], places[row, 1]
        at = band.offset + y * band.stride + x
        features = batch.scratch[row * FEATURES :]
        _spread_context(batch.gathered[row * CONTEXT :], plane, features)
        hints = features[HINTS_AT:]
        hints[0], hints[1], hints[2] = 6 * band.level, 4 * plane, 16 * band.role
        hints[3], hints[4] = density, parent_density
        hints[5], hints[6] = 8 * sweep.flag, 8 * lowest_bit(sweep.phases)
        hints[7] = _log_ratio(sweep.block, 1)
        hints[8], hints[9] = 16 * (y & 1), 16 * (x & 1)
        hints[10] = _log_ratio(tile.scores[at], 2)
        hints[11] = 16 * ((tile.flags[at] & WOKEN_COUNT) // WOKEN)
        hints[12], hints[13] = _colour_echo(features[CONTEXT:], 12), _colour_echo(features[CONTEXT:], 24)
        hints[14] = hints[15] = 0
        if sweep.block:
            hints[14] = 32 * places[row, 2] // (sweep.block * sweep.block)
            hints[15] = _log_ratio(_roughness(tile, band, y, x, sweep.block), guide_step(band.level, plane))


@inline
def first_output(sweep: np.record, known: int) -> int:
    """Which of the network's outputs speaks for a decision."""
    if sweep.flag == REFINE:
        return GROWS_IF_POSITIVE if known > 0 else GROWS_IF_NEGATIVE
    return BLOCK if sweep.block else SIGNIFICANT


@inline
def _frequency(rules: Rules, logit: int) -> int:
    return rules.sigmoid[np.uint64(min(max(logit >> LOGIT_SHIFT, -LOGIT_LIMIT), LOGIT_LIMIT) + LOGIT_LIMIT)]


@helper
def _run_network(rules: Rules, scratch: np.ndarray, network: int, rows: int, unit: int) -> int:
    """Run one network on described decisions, and say where its outputs lie. Its first layer filters the guide."""
    first = network * rules.layers_per_network
    apply_layer(rules.prior, first, rows, scratch, PATCHES_AT, 1, 0, 0, scratch, _HIDDEN_AT)
    for row in range(rows):
        responses, features = scratch[_HIDDEN_AT + row * FILTERS :], scratch[row * FEATURES + FILTERS_AT :]
        for index in range(FILTERS):
            magnitude = _log_ratio(abs(responses[index]), unit)
            features[index] = magnitude
            features[FILTERS + index] = -magnitude if responses[index] < 0 else magnitude
    source = np.int64(0)
    for depth in range(1, rules.layers_per_network):
        target = _HIDDEN_AT + depth % 2 * _HIDDEN_SIZE
        apply_layer(rules.prior, first + depth, rows, scratch, source, 1, 0, 0, scratch, target)
        source = target
    return source


@helper
def predict(geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, sweep: np.record) -> None:
    """Fill the batch's frequencies: (zero, positive, negative) for a latent that may become significant, else (0, 1)."""
    start = 0
    for index in range(len(geometry.bands)):
        band, end = geometry.bands[index], batch.ends[index]
        for first in range(start, end, CHUNK):
            places = batch.places[first : min(first + CHUNK, end)]
            describe(geometry, tile, batch, sweep, index, places)
            unit = guide_step(band.level, tile.planes[index])
            logits = batch.scratch[_run_network(rules, batch.scratch, band.network, len(places), unit) :]
            if sweep.flag == REFINE or sweep.block:
                pairs = batch.frequencies[2 * first :]
                for row in range(len(places)):
                    known = tile.known[band.offset + places[row, 0] * band.stride + places[row, 1]]
                    one = _frequency(rules, logits[row * OUTPUTS + first_output(sweep, known)])
                    pairs[2 * row], pairs[2 * row + 1] = TOTAL - one, one
            else:
                triples = batch.frequencies[3 * first :]
                for row in range(len(places)):
                    significant = _frequency(rules, logits[row * OUTPUTS + SIGNIFICANT])
                    positive = max(1, significant * _frequency(rules, logits[row * OUTPUTS + POSITIVE]) >> 16)
                    triples[3 * row], triples[3 * row + 1] = TOTAL - significant, positive
                    triples[3 * row + 2] = significant - positive
        start = end
