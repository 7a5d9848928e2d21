"""What the prior is told about a decision.

A picture and its negative are equally likely, so what has a sign is kept apart from what has none: `SIGNED` values
and `SIZES`. Each decision has a row of both in the batch's scratch array.
"""

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.vector import (
    LANES,
    MASK_WIDTH,
    Pointer,
    Vector,
    cast,
    clip,
    first_bits,
    from_mask,
    join,
    larger,
    load,
    log2_fixed,
    lowest_bit,
    pointer,
    smaller,
    store,
    total,
    where,
    with_sign_of,
)
from codec_image.wavelet.kernels.state import WOKEN, WOKEN_COUNT, Batch, Geometry, Run, Tile, unpack_place

# A tap is a run of four context bytes. The first nine are three rows each of the latent's own band and of the same band
# in the two other colours; the last three are one in the parent and two in the child.
TAPS, PARENT_TAP, CHILD_TAP = 20, 17, 18
CONTEXT = 4 * TAPS
_LAST_CONTEXT = CONTEXT - MASK_WIDTH
_COLOUR, CENTRE = 12, 5  # the context bytes of one colour, and which of them is at the decision's own place
PATCH_ROWS, PATCH_COLUMNS = 6, 8
PATCH = PATCH_ROWS * PATCH_COLUMNS
_PATCH_LIMIT = 8191
ECHOES = 3  # guesses from other colours; they take the place of the far corner of the patch

SIGNED = CONTEXT + PATCH
FILTERS = LANES
FEATURE_BITS = 4  # fraction bits of the filters' guesses, and of the sizes as a first layer reads them
HINTS_AT, FILTERED_AT = CONTEXT, CONTEXT + LANES
SIZES = FILTERED_AT + FILTERS

CHUNK = 32  # decisions at a time: their features stay in the first-level cache beside the weights
SIGNED_AT, SIZES_AT = 0, CHUNK * SIGNED
FEATURE_ROOM = SIZES_AT + CHUNK * SIZES


@inline
def load_wide(values: Pointer, at: int) -> Vector:
    """Sixteen int16 values, as int32."""
    return cast(load(values, at, LANES), np.int32)


@inline
def _first_lanes(vector: Vector, count: int) -> Vector:
    return where(from_mask(first_bits(count), LANES), vector, 0)


@inline
def log_ratio(value: int, unit: int) -> int:
    """8 log2(1 + value / unit), for a unit that is a power of two."""
    return log2_fixed(value + unit, 3) - log2_fixed(unit, 3)


@inline
def strengths(guesses: Vector) -> Vector:
    """8 log2(1 + |guess|)."""
    return log2_fixed(abs(guesses) + (1 << FEATURE_BITS), 3) - 8 * FEATURE_BITS


@inline
def _gather(geometry: Geometry, tile: Tile, batch: Batch, run: Run, middle: int) -> None:
    """Copy the context bytes and the guide's patch around each place."""
    band, offsets = geometry.bands[run.band], pointer(geometry.taps[run.band], 0)
    parent_stride = geometry.bands[band.parent].stride if band.parent >= 0 else 0
    child_stride = geometry.bands[band.child].stride if band.child >= 0 else 0
    stride, guide, guide_stride, height, width = band.stride, band.guide, band.guide_stride, band.height, band.width
    places = pointer(batch.places, run.first - run.row)
    gathered, context, guides = pointer(batch.gathered, 0), pointer(tile.context, 0), pointer(tile.guides, guide)
    for row in range(run.row, run.row + run.rows):
        y, x = unpack_place(places[row])
        y, x = min(y + middle, height - 1), min(x + middle, width - 1)
        own, parent = pointer(context, y * stride + x), pointer(context, (y >> 1) * parent_stride + (x >> 1))
        child = pointer(context, 2 * (y * child_stride + x))
        for tap in range(TAPS):
            source = own if tap < PARENT_TAP else parent if tap < CHILD_TAP else child
            store(gathered, row * CONTEXT + 4 * tap, load(source, offsets[tap], 4))
        for line in range(PATCH_ROWS):
            patch = load(guides, (y + line - 2) * guide_stride + x - 3, PATCH_COLUMNS)
            store(batch.scratch, SIGNED_AT + row * SIGNED + CONTEXT + line * PATCH_COLUMNS, patch)


@inline
def context_features(byte: Vector, plane: int) -> tuple[Vector, Vector]:
    """Each context byte becomes a log magnitude relative to the plane and, if significant, a signed one."""
    size = abs(byte)
    significant = -(size & 1)
    magnitude = smaller(larger((size >> 1) - (4 * plane - 3), 0), 10 + (significant & 38))
    return magnitude, with_sign_of(larger(magnitude - 8, 2) & significant, byte)


@inline
def _spread_context(gathered: Pointer, plane: int, signed: Pointer, sizes: Pointer) -> None:
    magnitudes, values = context_features(load(gathered, 0, MASK_WIDTH), plane)
    store(sizes, 0, magnitudes)
    store(signed, 0, values)
    magnitudes, values = context_features(load(gathered, MASK_WIDTH, _LAST_CONTEXT), plane)
    store(sizes, MASK_WIDTH, magnitudes)
    store(signed, MASK_WIDTH, values)


@inline
def levelled(guide: Vector, centre: int, level: int, plane: int) -> Vector:
    """Values of a guide, relative to its centre and to the plane."""
    return clip((guide - centre) << level >> (plane + 2), -_PATCH_LIMIT, _PATCH_LIMIT)


@inline
def _colour_echo(signed: Pointer, first: int) -> int:
    """What another colour suggests here: its own value, times how well it matches this colour nearby."""
    other = signed[first + CENTRE]
    if not other:  # as it nearly always is beside brightness
        return 0
    agreement = total(_first_lanes(load_wide(signed, 0), _COLOUR) * load_wide(signed, first))
    suggestion = log_ratio(abs(agreement), 32) * abs(other) >> 3
    return -suggestion if agreement ^ other < 0 else suggestion


@inline
def _guide_echo(signed: Pointer, brightness: Pointer, stride: int, level: int, plane: int) -> tuple[int, int]:
    """How steeply this colour follows brightness in the guides, and what the latent of brightness then suggests."""
    agreement, energy = 0, 256
    for row in (-1, 1):
        lines = join(
            load(brightness, row * stride - 3, PATCH_COLUMNS), load(brightness, (row + 1) * stride - 3, PATCH_COLUMNS)
        )
        other = levelled(cast(lines, np.int32), brightness[0], level, plane)
        agreement += total(other * load_wide(signed, CONTEXT + (row + 2) * PATCH_COLUMNS)) >> 1
        energy += total(other * other) >> 1
    slope = min(max(log2_fixed((abs(agreement) >> 7) + 1, 2) - log2_fixed((energy >> 7) + 1, 2) + 20, 0), 32)
    own = signed[_COLOUR + CENTRE]
    suggestion = max(slope + abs(own) - 12, 0) * (own != 0)
    return slope, -suggestion if agreement ^ own < 0 else suggestion


@inline
def _roughness(tile: Tile, band: np.record, y: int, x: int, size: int) -> int:
    """How much the guide curves, summed over 4x4 points of a block."""
    curvature, stride = 0, band.guide_stride
    for row in range(4):
        line = band.guide + min(y + size // 8 + row * size // 4, band.height - 1) * stride
        for column in range(4):
            guide = pointer(tile.guides, line + min(x + size // 8 + column * size // 4, band.width - 1))
            curvature += abs(guide[-1] + guide[1] - 2 * guide[0]) + abs(guide[-stride] + guide[stride] - 2 * guide[0])
    return curvature


@inline
def density(geometry: Geometry, tile: Tile, index: int) -> int:
    band = geometry.bands[index]
    return log_ratio((tile.found[index] << 12) // max(1, band.height * band.width), 1) >> 1


@helper
def describe(geometry: Geometry, tile: Tile, batch: Batch, sweep: np.record, run: Run) -> None:
    """Write the features, all but the filtered ones."""
    index, first, rows = run.band, run.first - run.row, range(run.row, run.row + run.rows)
    band, plane, places = geometry.bands[index], tile.planes[index], pointer(batch.places, first)
    level, block, stride = band.level, sweep.block, band.stride
    _gather(geometry, tile, batch, run, max(0, block // 2 - 1))

    hints = pointer(batch.scratch, SIZES_AT + run.row * SIZES + HINTS_AT)
    hints[0], hints[1], hints[2] = 6 * level, 4 * plane, 16 * band.role
    hints[3] = density(geometry, tile, index)
    hints[4] = density(geometry, tile, band.parent) if band.parent >= 0 else 0
    hints[5], hints[6], hints[7] = 8 * sweep.flag, 8 * lowest_bit(sweep.phases), log_ratio(block, 1)
    shared = _first_lanes(load_wide(hints, 0), 8)
    for row in rows:
        signed, sizes = pointer(batch.scratch, SIGNED_AT + row * SIGNED), pointer(batch.scratch, SIZES_AT + row * SIZES)
        _spread_context(pointer(batch.gathered, row * CONTEXT), plane, signed, sizes)
        centre = signed[CONTEXT + 2 * PATCH_COLUMNS + 3]
        for at in range(CONTEXT, SIGNED, LANES):
            store(signed, at, levelled(load_wide(signed, at), centre, level, plane))
        store(sizes, HINTS_AT, shared)

    scores, flags = pointer(tile.scores, band.offset), pointer(tile.flags, band.offset)
    for row in rows:
        y, x = unpack_place(places[row])
        signed = pointer(batch.scratch, SIGNED_AT + row * SIGNED)
        hints = pointer(batch.scratch, SIZES_AT + row * SIZES + HINTS_AT)
        echo, second_echo = _colour_echo(signed, _COLOUR), _colour_echo(signed, 2 * _COLOUR)
        signed[CONTEXT], signed[CONTEXT + 1] = echo, second_echo
        signed[CONTEXT + 2] = 0
        hints[8], hints[9] = 16 * (y & 1), 16 * (x & 1)
        hints[10] = log_ratio(scores[y * stride + x], 2)
        hints[11] = (flags[y * stride + x] & WOKEN_COUNT) * (16 // WOKEN)
        hints[12], hints[13] = abs(echo), abs(second_echo)
        if block:
            hints[14] = 32 * batch.notes[first + row] // (block * block)
            hints[15] = log_ratio(_roughness(tile, band, y, x, block), max(1, 16 << plane >> level))
        elif band.role:
            brightness = pointer(tile.guides, band.brightness_guide + y * band.guide_stride + x)
            hints[15], signed[CONTEXT + 2] = _guide_echo(signed, brightness, band.guide_stride, level, plane)
            hints[14] = abs(signed[CONTEXT + 2])
