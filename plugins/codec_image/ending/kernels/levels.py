"""The list of the keys that occur in one component of a block, for data that uses only some of its type's values."""

import math

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import Int64_1D
from codec.compiled.range_coder import Coders
from codec.compiled.vector import pointer, stack
from codec_image.ending.kernels.numbers import (
    COUNTS,
    code_bits,
    code_long,
    code_number,
    folded,
    followed,
    minus,
    plus,
    reset_counts,
    unfolded,
)

WIDEST_GAP = 1 << 62
_REMEMBERED = 8  # gaps
_BOTH_COUNTS = 2 * COUNTS


@inline
def _unit(levels: np.ndarray, index: int) -> int:
    """What the gap before a level is probably a multiple of."""
    divisor, smallest = 0, WIDEST_GAP
    for earlier in range(max(index - _REMEMBERED, 1), index):
        gap = levels[earlier] - levels[earlier - 1]
        divisor, smallest = math.gcd(divisor, gap), min(smallest, gap)
    return divisor if divisor > 2 else smallest if divisor else 1


@kernel
def code_levels(levels: Int64_1D, count: int, coders: Coders) -> int:
    """Code the first `count` levels, which rise. Returns that count, 0 for no list, or -1 if no encoder wrote this."""
    coder, counts = coders[0], stack(np.uint16, _BOTH_COUNTS)
    if not code_bits(coder, count > 0, 1):
        return 0
    count = plus(code_long(coder, count - 1), 1)
    if not 0 < count <= len(levels):
        return -1
    reset_counts(counts)
    reset_counts(pointer(counts, COUNTS))
    levels[0] = unfolded(code_long(coder, folded(levels[0])))
    multiples_spread = rest_spread = 0
    for index in range(1, count):
        unit, gap = _unit(levels, index), minus(levels[index], levels[index - 1])
        further = code_number(coder, counts, max(plus(gap, unit >> 1) // unit - 1, 0), multiples_spread, False)
        if not 0 <= further <= WIDEST_GAP // unit:
            return -1
        rest = folded(minus(gap, plus(further * unit, unit)))
        rest = code_number(coder, pointer(counts, COUNTS), rest, rest_spread, False) if unit > 1 else 0
        gap = plus(plus(further * unit, unit), unfolded(rest))
        levels[index] = plus(levels[index - 1], gap)
        if not 0 < gap < WIDEST_GAP or levels[index] < levels[index - 1]:
            return -1
        multiples_spread, rest_spread = followed(multiples_spread, further), followed(rest_spread, rest)
    return count


@kernel
def rank_keys(levels: Int64_1D, keys: Int64_1D) -> None:
    """Replace each key by the place of the nearest level, the lower of two that are as near."""
    for index, key in enumerate(keys):
        place, span = 0, len(levels)
        while span > 1:
            half = span >> 1
            below = levels[place + half - 1]
            place += half * (key > below + (levels[place + half] - below >> 1))
            span -= half
        keys[index] = place
