"""The causal coder: one component of a block in raster order, by a linear predictor that the encoder has fitted."""

from typing import Any, NamedTuple

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import Int64_1D, Int64_2D, Int64_3D, Uint8_2D
from codec.compiled.range_coder import Coders
from codec.compiled.vector import Pointer, pointer, stack
from codec_image.ending.kernels.numbers import (
    COUNTS,
    SPREAD_BITS,
    code_bits,
    code_number,
    folded,
    followed,
    minus,
    plus,
    reset_counts,
    unfolded,
)

BLOCK = 128
MARGIN = 2
"""How far beyond its edges a block reads the base."""
TERMS = 20
WEIGHT_BITS, LARGEST_WEIGHT = 10, 4095
SHIFT_BITS, LARGEST_SHIFT = 6, 62

_EARLIER = 3  # components whose errors are terms
_LARGEST_TERM = 1 << 45
_WEIGHT_SPREAD = 256 << SPREAD_BITS
_SPREADS = BLOCK + 1


class Plane(NamedTuple):
    """One component of a block, in keys or in places among its levels."""

    truth: Int64_2D
    """Zeros in a decoder."""
    wanted: Uint8_2D
    guide: Int64_2D
    """The base, with its margin."""
    known: Int64_2D
    """Starts as the guide. Each sample that is coded becomes the middle of what it may be."""
    errors: Int64_3D
    """What the predictions missed by: those of this component, then of the three before it, the latest first."""


@inline
def middle(high: Any, shift: int) -> Any:
    """Of the numbers that are `high` once their lowest `shift` bits are dropped."""
    return high << shift | (1 << shift) >> 1


@inline
def _bounded(term: int) -> int:
    return min(max(term, -_LARGEST_TERM), _LARGEST_TERM)


@inline
def _describe(plane: Plane, y: int, x: int, terms: Pointer) -> int:
    """Write the terms of a sample's prediction, and return the anchor that they correct."""
    stride = plane.known.shape[1]
    at = (y + MARGIN) * stride + x + MARGIN
    known, guide = pointer(plane.known, at), pointer(plane.guide, at)
    left, above, corner = known[-1], known[-stride], known[-stride - 1]
    low, high = min(left, above), max(left, above)
    anchor = low if corner >= high else high if corner <= low else plus(left, minus(above, corner))
    for index, step in enumerate((-1, -stride, -stride - 1, -stride + 1, -2, -2 * stride)):
        terms[index] = _bounded(minus(known[step], anchor))
    terms[6] = _bounded(minus(guide[0], anchor))
    for index, step in enumerate(
        (-1, -stride, -stride - 1, -stride + 1, -2, -2 * stride, 1, stride - 1, stride, stride + 1)
    ):
        terms[7 + index] = _bounded(minus(guide[step], guide[0]))
    for earlier in range(_EARLIER):
        terms[TERMS - _EARLIER + earlier] = _bounded(plane.errors[1 + earlier, y, x])
    return anchor


@kernel
def record_terms(plane: Plane, places: Int64_1D, rows: Int64_2D) -> None:
    """For fitting: the terms of the samples at `places`, each followed by what they should add up to."""
    for index, place in enumerate(places):
        y, x = divmod(place, plane.truth.shape[1])
        anchor = _describe(plane, y, x, pointer(rows, index * (TERMS + 1)))
        rows[index, TERMS] = minus(plane.truth[y, x], anchor)


@kernel
def code_predictor(weights: Int64_1D, shift: int, coders: Coders) -> int:
    """Code the weights, and how many low bits are left to the later layers. Returns the latter."""
    coder, counts = coders[0], stack(np.uint16, COUNTS)
    reset_counts(counts)
    if code_bits(coder, int(weights.any()), 1):
        for index in range(TERMS):
            weight = unfolded(code_number(coder, counts, folded(weights[index]), _WEIGHT_SPREAD, False))
            weights[index] = min(max(weight, -LARGEST_WEIGHT), LARGEST_WEIGHT)
    return min(code_bits(coder, shift, SHIFT_BITS), LARGEST_SHIFT)


@kernel
def code_plane(plane: Plane, weights: Int64_1D, shift: int, coders: Coders) -> int:
    """Code all but the lowest `shift` bits. Returns how many places, in raster order, were passed before a cut."""
    coder, errors, (height, width) = coders[0], plane.errors[0], plane.truth.shape
    counts, terms, spreads = stack(np.uint16, COUNTS), stack(np.int64, TERMS), stack(np.int64, _SPREADS)
    reset_counts(counts)
    for y in range(height):
        left = spreads[0] if y else 0
        for x in range(width):
            spread = 3 * left + 2 * spreads[x] + 3 * spreads[min(x + 1, width - 1)] >> 3 if y else left
            if plane.wanted[y, x]:
                anchor, correction = _describe(plane, y, x, terms), 1 << WEIGHT_BITS - 1
                for index in range(TERMS):
                    correction += weights[index] * terms[index]
                guess = plus(anchor, correction >> WEIGHT_BITS)
                calm = x > 0 and y > 0 and not (terms[0] | terms[1] | terms[2] | terms[3] | errors[y, x - 1])
                miss = folded(minus(plane.truth[y, x] >> shift, guess >> shift))
                miss = code_number(coder, counts, miss, spread, calm and not shift)
                if coder.stopped:
                    return y * width + x
                plane.known[y + MARGIN, x + MARGIN] = value = middle(plus(guess >> shift, unfolded(miss)), shift)
                errors[y, x], spread = minus(value, guess), followed(spread, miss)
            spreads[x] = left = spread
    return height * width


@kernel
def code_low_bits(truth: Int64_1D, known: Int64_1D, shift: int, rest: int, coders: Coders) -> None:
    """Take samples that lack their lowest `shift` bits on until they lack only `rest`."""
    coder = coders[0]
    for index in range(len(known)):
        bits = code_bits(coder, truth[index] >> rest, shift - rest)
        if coder.stopped:
            return
        known[index] = middle(known[index] >> shift << shift - rest | bits, rest)
