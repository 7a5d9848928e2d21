"""Kernels that use every operation of the vector layer. They also run as plain Python, on numpy's definitions."""

import numpy as np

from codec.compiled import kernel
from codec.compiled.arguments import Int16_1D, Int32_1D, Int64_1D, Int64_2D, Uint8_1D
from codec.compiled.vector import (
    add_byte_products,
    add_pair_products,
    bit_count,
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
    reinterpret,
    repeat,
    smaller,
    stack,
    store,
    to_mask,
    total,
    view,
    where,
    with_sign_of,
)


@kernel
def lanewise(shorts: Int16_1D, words: Int32_1D, octets: Uint8_1D, mask: int, rows: Int64_2D) -> None:
    a, b, wide, small = load(shorts, 0, 32), load(shorts, at=33, lanes=32), load(words, 1, 16), load(octets, 0, 64)
    store(rows[0], 0, join(a + b, 7 - a))
    store(rows[1], 0, join(a * b, (a ^ b) & 1023 | 6))
    store(rows[2], 0, join(a << 3, a >> (b & 15)))
    store(rows[3], 0, small >> 2)
    store(rows[4], 0, join(smaller(a, b), larger(a, 5)))
    store(rows[5], 0, smaller(small, 200))
    store(rows[6], 0, join(abs(a), with_sign_of(a, b)))
    store(rows[7], 0, where(from_mask(mask, 64), small, 9))
    store(rows[8], 0, join(cast(wide, np.int16), cast(cast(load(shorts, 2, 16), np.int8), np.int16)))
    store(rows[9], 0, add_pair_products(wide, repeat(load(shorts, 5, 2), 16), b))
    store(rows[11], 0, add_byte_products(wide, reinterpret(small >> 1, np.int8), reinterpret(a, np.int8)))
    store(rows[10], 0, log2_fixed(clip(wide, 1, (1 << 24) - 1), 3))


@kernel
def reductions(shorts: Int16_1D, words: Int32_1D, octets: Uint8_1D, mask: int, results: Int64_1D) -> int:
    a, small, room = load(shorts, 0, 32), load(octets, 1, 64), stack(np.int32, 16)
    results[0], results[1] = to_mask(a < load(shorts, 32, 32)), to_mask((small >= 128) & (small != 255) | (small <= 3))
    results[2], results[3], results[4] = lowest_bit(mask), bit_count(mask), first_bits(int(octets[0]) % 80)
    store(room, 0, load(pointer(words, 1), 0, 16))
    results[5] = view(room, (4, 4))[2, 1]
    return total(load(words, 0, 16))
