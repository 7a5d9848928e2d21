"""Whole numbers of up to 64 bits, as an adaptive token and plain bits.

Each function takes the number when encoding, and returns it in both directions. Once `coder.stopped` is set, what it
returns means nothing.
"""

from typing import Any

import numpy as np
from numpy import int64, uint64

from codec.compiled import helper, inline, kernel
from codec.compiled.range_coder import Coders, code_symbols
from codec.compiled.vector import Pointer, pointer, stack

TOKENS = 16
"""Two for each octave. The last is followed by the number's length."""
SPREAD_BITS = 4
"""Fraction bits of a spread, which is the size that a number is expected to have."""
CONTEXTS = 9
CALM = CONTEXTS - 1
"""The context of a number that is probably zero, whatever the spread."""
COUNTS = CONTEXTS * TOKENS

_ESCAPED = 192
_LENGTH_BITS = 6
_WORD = 64
_CHANCES = 2 * _WORD
_STEP, _MOST_COUNTED = 32, 60000
_LARGEST_SPREAD = 1 << 54
_HALF_OCTAVES = 8  # contexts, from a spread of 0; larger spreads share the last two, and drop low bits


@inline
def plus(first: int, second: int) -> int:
    """The sum, wrapped to 64 bits. The optimiser may assume that signed sums never do."""
    return int64(uint64(first) + uint64(second))


@inline
def minus(first: int, second: int) -> int:
    return int64(uint64(first) - uint64(second))


@inline
def shifted_down(number: int, bits: int) -> int:
    """Of a number without a sign."""
    return int64(uint64(number) >> uint64(bits))


@inline
def bit_length(number: int) -> int:
    length = 0
    for bits in (32, 16, 8, 4, 2, 1):
        if shifted_down(number, length + bits):
            length += bits
    return length + (number != 0)


@helper
def reset_counts(counts: Pointer) -> None:
    for context in range(CONTEXTS):
        for token in range(TOKENS):
            counts[context * TOKENS + token] = max(256 >> max(token - context % CALM // 2, 0), 1)


@helper
def code_bits(coder: Any, number: int, count: int) -> int:
    """The lowest `count` bits, each as likely 0 as 1, from the highest down."""
    chances, bits = stack(np.uint16, _CHANCES), stack(np.int32, _WORD)
    for index in range(count):
        chances[2 * index] = chances[2 * index + 1] = 1
        bits[index] = number >> count - 1 - index & 1
    code_symbols(coder, chances, bits, count, 2)
    result = 0
    for index in range(count):
        result = result << 1 | bits[index]
    return result


@kernel
def code_field(number: int, count: int, coders: Coders) -> int:
    """`code_bits` for Python."""
    return code_bits(coders[0], number, count)


@helper
def code_long(coder: Any, number: int) -> int:
    """A number that nothing is known of: its length, and then its bits."""
    return code_bits(coder, number, code_bits(coder, bit_length(number | 1) - 1, _LENGTH_BITS) + 1)


@helper
def code_number(coder: Any, counts: Pointer, number: int, spread: int, calm: bool) -> int:
    """A number without a sign."""
    octave = bit_length(spread + 8) - 4
    shift = 0 if calm else max(octave - (_HALF_OCTAVES // 2 - 1), 0)
    context = CALM if calm else 2 * (octave - shift) + (spread + 8 >> octave + 2 & 1)
    row, token, high = pointer(counts, context * TOKENS), stack(np.int32, 1), shifted_down(number, shift)
    if 0 <= high < _ESCAPED:
        extra = max(bit_length(high) - 2, 0)
        token[0] = 2 * extra + (high >> extra)
    else:
        token[0] = TOKENS - 1
    code_symbols(coder, row, token, 1, TOKENS)
    _count(row, token[0])
    if token[0] == TOKENS - 1:
        return code_long(coder, number)
    extra = max((token[0] >> 1) - 1, 0)
    leading, rest = token[0] - 2 * extra, extra + shift
    return leading << rest | code_bits(coder, number, rest) if rest else leading


@inline
def _count(row: Pointer, token: int) -> None:
    row[token] += _STEP
    counted = 0
    for other in range(TOKENS):
        counted += row[other]
    if counted > _MOST_COUNTED:
        for other in range(TOKENS):
            row[other] = row[other] + 1 >> 1


@inline
def folded(number: int) -> int:
    """0, -1, 1, -2... as 0, 1, 2, 3..."""
    return number << 1 ^ number >> 63


@inline
def unfolded(number: int) -> int:
    return shifted_down(number, 1) ^ -(number & 1)


@inline
def followed(spread: int, number: int) -> int:
    """The spread after a number without a sign. One wild number raises it only so far."""
    most = min(spread + 8, _LARGEST_SPREAD >> SPREAD_BITS)
    return 3 * spread + ((number if 0 <= number < most else most) << SPREAD_BITS) >> 2
