"""Between a display's colours and the responses of the eye's three kinds of cone, both in samples of 16 bits.

The cones' matrix and their cube root with a bias are the ones that JPEG XL publishes as its opsin space.
"""

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import Int32_1D, Int64_2D, Uint8_2D, Uint16_2D, Uint16_3D
from codec.compiled.vector import float_bits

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
_CUBE_SHIFT = 20
_CUBE_SCALE = round((1 << LIGHT_BITS + _CUBE_SHIFT + 30) / (CUBES[1] - CUBES[0]))


@inline
def _follow(curve: np.ndarray, argument: int) -> int:
    """The bits of a float give a segment and a position in it."""
    bits = float_bits(argument + 1) - (127 << 23)
    segment, position = np.uint64(bits >> _POSITION_BITS), bits & (1 << _POSITION_BITS) - 1
    start, end = curve[segment], curve[segment + np.uint64(1)]
    return start + ((end - start) * position >> _POSITION_BITS) + (1 << CURVE_BITS - 1) >> CURVE_BITS


@inline
def _cubed(response: int) -> int:
    root = min(max(np.int64(response), BLACK), WHITE) + BIAS
    return (root * root * root - CUBES[0] >> _CUBE_SHIFT) * _CUBE_SCALE + (1 << 29) >> 30


@inline
def _mixed(mix: np.ndarray, row: int, a: int, b: int, c: int) -> int:
    light = mix[row, 0] * a + mix[row, 1] * b + mix[row, 2] * c + (1 << MIX_BITS - 1) >> MIX_BITS
    return min(max(light, 0), 1 << LIGHT_BITS)


@kernel
def to_responses(pixels: Uint16_2D, to_light: Int32_1D, mix: Int64_2D, to_response: Int32_1D) -> None:
    """Change the first three samples of each row in place. `to_light` is a table with an entry for each level."""
    for pixel in pixels:
        a, b, c = to_light[pixel[0]], to_light[pixel[1]], to_light[pixel[2]]
        for cone in range(3):
            pixel[cone] = _follow(to_response, _mixed(mix, cone, a, b, c))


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


@kernel
def to_display(pixels: Uint16_2D, mix: Int64_2D, to_level: Int32_1D) -> None:
    """The inverse of `to_responses`."""
    for pixel in pixels:
        a, b, c = _cubed(pixel[0]), _cubed(pixel[1]), _cubed(pixel[2])
        for colour in range(3):
            pixel[colour] = _follow(to_level, _mixed(mix, colour, a, b, c))
