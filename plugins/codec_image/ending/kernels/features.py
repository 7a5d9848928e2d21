"""What the networks see of a pixel."""

import numpy as np

from codec.compiled import inline
from codec.compiled.vector import (
    LANES,
    SHORT_LANES,
    Pointer,
    Vector,
    cast,
    clip,
    from_mask,
    join,
    load,
    pointer,
    reinterpret,
    repeat,
    store,
    where,
    with_sign_of,
)
from codec_image.ending.kernels.causal import MARGIN
from codec_image.ending.kernels.planes import first_beside_others
from codec_image.ending.kernels.state import (
    FEATURE_BITS,
    FEATURE_ZERO,
    HABITS,
    LEVELS,
    ONE,
    PACKED,
    QUAD,
    STRIDE,
    TRAITS,
    Front,
    Network,
    Planes,
    place_of,
)

_LINE = STRIDE * QUAD
_LAST_OF_QUADS = 0x8888
_CLEAR_OF_LIMITS = 4 * ONE
_HABIT_BITS, _SLOW, _QUICK = 7, 5, 2
_LARGEST_SEEN = 127
_FLAGS = 8


@inline
def _squeezed(differences: Vector) -> Vector:
    """About a logarithm, with the sign. The last of each quad loses its sign."""
    near = 32 * clip(differences, -16, 16) + 24 * clip(differences, -48, 48)
    squeezed = near + 7 * clip(differences, -176, 176) + differences + 32 >> 6
    return where(from_mask(_LAST_OF_QUADS, LANES), abs(squeezed), squeezed)


@inline
def _traits(shape: Vector, sample: Vector, flags: int, at_edge: bool) -> Vector:
    """The flags, how the samples differ from the base, and how near that is to black or white."""
    bases, last = shape + first_beside_others(shape), from_mask(_LAST_OF_QUADS, QUAD)
    fractions = where(last, bases - LEVELS // 2 * ONE >> 6, (sample << FEATURE_BITS) - bases << 1)
    excess = bases - clip(bases, _CLEAR_OF_LIMITS, (LEVELS - 1) * ONE - _CLEAR_OF_LIMITS) >> 1
    ones = cast(from_mask(flags, _FLAGS), np.int16) << FEATURE_BITS
    return join(ones, join(fractions, where(last, ONE * at_edge, excess)))


@inline
def describe(network: Network, planes: Planes, front: Front, height: int, width: int, number: int) -> int:
    """Write the features of those pixels of a front that have choices, and say how many those are."""
    count, inputs = 0, 2 * network.layers.table[0].inputs
    shape_taps, error_taps = pointer(network.shape_taps, 0), pointer(network.error_taps, 0)
    errors_at = len(network.shape_taps) * QUAD
    traits_at = errors_at + len(network.error_taps) * QUAD
    for y in range(max(number - width + 2 >> 1, 0), min((number >> 1) + 1, height)):
        x = number - 2 * y
        place = place_of(y, x)
        choices = np.int64(pointer(planes.choices, 0)[place])
        if choices == 0:
            continue
        row = pointer(front.features, count * inputs)
        shapes, errors = pointer(planes.shapes, place * QUAD), pointer(planes.errors, place * QUAD)
        shape = load(shapes, 0, QUAD)
        for tap in range(0, len(network.shape_taps), 4):
            first = join(load(shapes, shape_taps[tap], QUAD), load(shapes, shape_taps[tap + 1], QUAD))
            second = join(load(shapes, shape_taps[tap + 2], QUAD), load(shapes, shape_taps[tap + 3], QUAD))
            store(row, tap * QUAD, _squeezed(join(first, second) - repeat(shape, 4)))
        for tap in range(0, len(network.error_taps), 2):
            pair = join(load(errors, error_taps[tap], QUAD), load(errors, error_taps[tap + 1], QUAD))
            store(row, errors_at + tap * QUAD, pair)
        flags = choices ^ PACKED - 1 | (x & 1) * PACKED | (y & 1) * 2 * PACKED
        store(row, traits_at, _traits(shape, load(planes.samples, place * QUAD, QUAD), flags, (x == 0) | (y == 0)))

        if network.has_habits:  # those that it leaves unread are written over by the next row
            above = max(y - 1, 0)
            left = y if x else above
            habits = load(planes.habits, left * HABITS, HABITS) + load(planes.habits, above * HABITS, HABITS) >> 1
            store(front.habits, count * HABITS, habits)
            store(row, traits_at + TRAITS, habits >> _HABIT_BITS - 1)
        pointer(front.places, 0)[count], pointer(front.choices, 0)[count] = place, choices
        pointer(front.outcomes, 0)[count] = pointer(planes.outcomes, 0)[place]
        count += 1
    for at in range(0, count * inputs, SHORT_LANES):
        features = clip(load(front.features, at, SHORT_LANES), -FEATURE_ZERO, FEATURE_ZERO - 1) + FEATURE_ZERO
        store(front.activations, at >> 1, reinterpret(cast(features, np.int8), np.int16))
    return count


@inline
def _observe(shapes: Pointer, errors: Pointer) -> Vector:
    """Four quads: the error's size, how it follows its neighbours' and the base's curve, and the truth's roughness."""
    error, left_error, above_error = load(errors, 0, QUAD), load(errors, -QUAD, QUAD), load(errors, -_LINE, QUAD)
    shape, left, above = load(shapes, 0, QUAD), load(shapes, -QUAD, QUAD), load(shapes, -_LINE, QUAD)
    slopes = left + above - shape
    curve = slopes + load(shapes, QUAD, QUAD) + load(shapes, _LINE, QUAD) - 3 * shape
    corner = load(shapes, -_LINE - QUAD, QUAD) + load(errors, -_LINE - QUAD, QUAD)
    roughness = clip(error - left_error - above_error - slopes + corner, -2 * ONE, 2 * ONE)
    signs = join(join(error, left_error + above_error), join(curve, roughness))
    seen = with_sign_of(join(join(error, error << 1), join(error << 1, roughness)), signs)
    seen = where(from_mask(_LAST_OF_QUADS & ~0xF, LANES), ONE, where(signs == 0, 0, seen))
    return clip(seen, -_LARGEST_SEEN, _LARGEST_SEEN)


@inline
def learn_habits(planes: Planes, front: Front, count: int) -> None:
    for index in range(count):
        place = pointer(front.places, 0)[index]
        seen = _observe(pointer(planes.shapes, place * QUAD), pointer(planes.errors, place * QUAD)) << _HABIT_BITS
        slow, quick = load(front.habits, index * HABITS, LANES), load(front.habits, index * HABITS + LANES, LANES)
        habits = join(slow + (seen - slow >> _SLOW), quick + (seen - quick >> _QUICK))
        store(planes.habits, (np.int64(np.uint32(place) // np.uint32(STRIDE)) - MARGIN) * HABITS, habits)
