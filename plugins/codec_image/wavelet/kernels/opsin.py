"""Between a display's colours and the responses of the eye's three kinds of cone, both in samples of 16 bits.

The cones' matrix and their cube root with a bias are the ones that JPEG XL publishes as its opsin space.
"""

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import Int32_1D, Int64_2D, Uint8_2D, Uint16_1D, Uint16_3D
from codec.compiled.vector import Pointer, float_bits, pointer, stack

LIGHT_BITS = 23
"""White's light is 1 followed by so many zeros."""
MIX_BITS = 16
SEGMENT_BITS = 5
"""A curve has 32 straight segments for each octave of its argument plus 1."""
CURVE_BITS = 4
"""Fraction bits of a curve's points."""
BLACK, WHITE = 2048, 63487
"""The responses to them. What lies beyond is shown as they are."""
BIAS = 9284
"""Light is the cube of a response plus this, less that of black."""
CUBES = (BLACK + BIAS) ** 3, (WHITE + BIAS) ** 3

_POSITION_BITS = 23 - SEGMENT_BITS
_DEEPEST, _PUSH = 6, 200  # pixels, and responses for each
_BLOCK = 3 * 256  # samples
_CUBE_SHIFT = 20
_CUBE_SCALE = round((1 << LIGHT_BITS + _CUBE_SHIFT + 30) / (CUBES[1] - CUBES[0]))


@inline
def _cubed(response: int) -> int:
    root = np.int32(min(max(response, BLACK), WHITE) + BIAS)
    return np.int64(np.int32(np.int64(root) * root * root - CUBES[0] >> _CUBE_SHIFT)) * _CUBE_SCALE + (1 << 29) >> 30


@inline
def _mixed_bits(factors: tuple[int, int, int], a: int, b: int, c: int) -> int:
    """The bits of a float give a curve's segment and a position in it."""
    total = np.int64(a) * np.int32(factors[0]) + np.int64(b) * np.int32(factors[1]) + np.int64(c) * np.int32(factors[2])
    light = np.int32(total + (1 << MIX_BITS - 1) >> MIX_BITS)
    return float_bits(min(max(light, 0), 1 << LIGHT_BITS) + 1) - (127 << 23)


@helper
def _mix_and_follow(light: Pointer, mix: np.ndarray, curve: np.ndarray, samples: np.ndarray) -> None:
    """The loops are apart so that the first can be vectorised."""
    first, second, third = (
        (mix[0, 0], mix[0, 1], mix[0, 2]),
        (mix[1, 0], mix[1, 1], mix[1, 2]),
        (mix[2, 0], mix[2, 1], mix[2, 2]),
    )
    bits, points = stack(np.int32, _BLOCK), pointer(curve, 0)
    for pixel in range(len(samples) // 3):
        a, b, c = light[3 * pixel], light[3 * pixel + 1], light[3 * pixel + 2]
        bits[3 * pixel] = _mixed_bits(first, a, b, c)
        bits[3 * pixel + 1] = _mixed_bits(second, a, b, c)
        bits[3 * pixel + 2] = _mixed_bits(third, a, b, c)
    for at in range(len(samples)):
        segment, position = bits[at] >> _POSITION_BITS, bits[at] & (1 << _POSITION_BITS) - 1
        start, end = points[segment], points[segment + 1]
        samples[at] = start + ((end - start) * position >> _POSITION_BITS) + (1 << CURVE_BITS - 1) >> CURVE_BITS


@kernel
def to_responses(samples: Uint16_1D, to_light: Int32_1D, mix: Int64_2D, to_response: Int32_1D) -> None:
    """Change pixels of three samples in place. `to_light` is a table with an entry for each level."""
    light = stack(np.int32, _BLOCK)
    for start in range(0, len(samples), _BLOCK):
        block = samples[start : start + _BLOCK]
        for at in range(len(block)):
            light[at] = to_light[block[at]]
        _mix_and_follow(light, mix, to_response, block)


@kernel
def to_display(samples: Uint16_1D, mix: Int64_2D, to_level: Int32_1D) -> None:
    """The inverse of `to_responses`."""
    light = stack(np.int32, _BLOCK)
    for start in range(0, len(samples), _BLOCK):
        block = samples[start : start + _BLOCK]
        for at in range(len(block)):
            light[at] = _cubed(block[at])
        _mix_and_follow(light, mix, to_level, block)


@kernel
def push_ends(pixels: Uint16_3D, depths: Uint8_2D) -> None:
    """Move pure white and pure black outwards, the further the deeper inside such an area a pixel lies.

    A wavelet rings beside every edge. Out there the ringing is clipped, and the area stays clean.
    """
    height, width = depths.shape
    for y, x in np.ndindex(height, width):
        a, b, c = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
        is_pure = min(a, b, c) == WHITE or max(a, b, c) == BLACK
        above, left = depths[y - 1, x] if y else _DEEPEST, depths[y, x - 1] if x else _DEEPEST
        depths[y, x] = min(above + 1, left + 1, _DEEPEST) if is_pure else 0
    for y in range(height - 1, -1, -1):
        for x in range(width - 1, -1, -1):
            if depths[y, x]:
                below, right = depths[min(y + 1, height - 1), x], depths[y, min(x + 1, width - 1)]
                depths[y, x] = depth = min(depths[y, x], below + 1, right + 1)
                push = depth * _PUSH
                pixels[y, x, 0] = pixels[y, x, 1] = pixels[y, x, 2] = (
                    WHITE + push if pixels[y, x, 0] == WHITE else BLACK - push
                )
