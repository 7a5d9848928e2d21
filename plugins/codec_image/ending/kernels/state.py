"""What the kernels of the networks know of one block.

Each layer *peels* the samples that are still at their centre, which is the level nearest to the base: it tells whether
the truth is within the layer's radius of it, below or above, and in the last two cases tells it exactly. Three
components are peeled together, a *front* of pixels at a time. A front runs one row down for every two columns left, so
its pixels do not wait for each other, and each still knows its neighbours as it would in raster order.
"""

from typing import NamedTuple

from codec.compiled import inline
from codec.compiled.arguments import Int16_1D, Int16_3D, Int32_1D, Int64_1D, Uint8_1D, Uint8_2D, Uint8_3D, Uint16_1D
from codec.compiled.dense import Layers
from codec_image.ending.kernels.causal import BLOCK, MARGIN

FRACTION_BITS = 6
"""Of the base of an 8-bit picture."""
FEATURE_BITS = 4
ONE = 1 << FEATURE_BITS
FEATURE_ZERO = 64
"""The byte that stands for a feature of 0."""
LEVELS = 256
LARGEST_BASE = LEVELS - 1 << FRACTION_BITS
LAYERS = 3
MEMBERS = 3
"""Components that are peeled together."""
QUAD = 4
"""Values for each pixel in a plane."""
STRIDE = BLOCK + 2 * MARGIN
FRONT = BLOCK // 2
"""The most pixels in one."""
WITHIN, BELOW, ABOVE = range(3)
"""The outcomes. The last two are also the bits of a sample's *choices*, which say what is possible."""
CHOICE_BITS = 2
PACKED = 1 << CHOICE_BITS * MEMBERS
"""A pixel's choices, or its outcomes, are packed into a number under this, the first member lowest."""

TRAITS, HABITS = 16, 32
"""How many features tell of the pixel itself, and how many are running means."""
MOST_INPUTS, MOST_WIDTH = 256, 128
OUTPUTS = 32
ANY_OUTPUT = 26
"""The logit that any sample of a pixel is beyond the radius. Before it come two for each node of the outcomes' tree."""
LOGIT_BITS, LARGEST_LOGIT = 5, 320


class Network(NamedTuple):
    layers: Layers
    shape_taps: Int64_1D
    error_taps: Int64_1D
    """Where each neighbour lies in a plane, relative to the pixel."""
    has_habits: bool
    chances: Uint16_1D
    """The frequency of an outcome whose logit is so far below the largest."""


class Group(NamedTuple):
    """A block, and those of its components that are being peeled."""

    samples: Uint8_3D
    truth: Uint8_3D
    """Empty in a decoder."""
    wanted: Uint8_3D
    base: Int16_3D
    """With its margin, from 0 to `LARGEST_BASE`."""
    nearest: Uint8_2D
    """For each component and value, the nearest level that the block may hold."""
    members: Int64_1D
    """The components, in the order of their coding. One that is alone is named three times."""


class Planes(NamedTuple):
    """A group as the features are read from it, with the margin. They are filled anew for each layer."""

    samples: Int16_1D
    shapes: Int16_1D
    """The base: the first member, the others less the first, and the first again."""
    errors: Int16_1D
    """What is known of the truth less the base: the same three, and the sum of the members' sizes."""
    choices: Uint8_1D
    outcomes: Uint8_1D
    """One entry a pixel, in both. A decoder's outcomes are zeros."""
    habits: Int16_1D
    """For each row, running means over the pixels before its latest."""


class Front(NamedTuple):
    """An entry, or a row, for each pixel of a front that has choices."""

    places: Int32_1D
    """In the planes, counted in pixels."""
    choices: Int32_1D
    outcomes: Int32_1D
    habits: Int16_1D
    features: Int16_1D
    activations: Int16_1D
    """Two buffers. The first starts as the features in bytes."""
    busy: Int32_1D
    """Those pixels that may have a sample beyond the radius."""
    asked: Int32_1D
    symbols: Int32_1D
    frequencies: Uint16_1D


@inline
def radius_of(layer: int) -> int:
    return LAYERS - 1 - layer


@inline
def place_of(y: int, x: int) -> int:
    return (y + MARGIN) * STRIDE + x + MARGIN


@inline
def of_member(packed: int, member: int) -> int:
    return packed >> CHOICE_BITS * member & (BELOW | ABOVE)
