"""The learned synthesis of one level: a stack of 3x3 convolutions that corrects the level's coefficients.

Lines flow through the layers in ring buffers, so a strip of any height needs a few lines of memory for each layer.
"""

from typing import NamedTuple

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import Int16_2D, Int16_4D, Int32_2D, Int32_3D, Int32_4D, Int64_1D, Int64_2D, Uint8_4D
from codec.compiled.dense import BYTE_BITS, BYTE_LIMIT, RING, TILE_ROWS, Inputs, Layers, apply_layer
from codec.compiled.vector import address_of, at_address, log2_fixed, pointer
from codec_image.wavelet.kernels.gains import Factors, scale_line, scaled
from codec_image.wavelet.kernels.latents import coefficient
from codec_image.wavelet.kernels.state import sixteenths

# The network's inputs at each place, in units of the level's typical step.
VALUES = 0  # 3 colours by 3 high-pass bands
SLOPES = 9  # 3 colours by 2 directions of the low-pass picture
DEAD_ZONES = 15  # as VALUES: how large a latent that reads zero may really be
BINS = 24  # the first colour's bands: how far a significant latent may be off
BRIGHTNESS, LOG_UNIT, COARSER_UNIT, INSIDE = 27, 28, 29, 30
FEATURES = 32
OUTPUTS = 16  # corrections for 3 colours by 4 planes of the quad, and padding

ONE_BITS = 8
ONE = 1 << ONE_BITS
CORRECTION_BITS = 10
BYTE_ZERO = 64  # what a first layer of bytes reads for a feature of 0
_LIMIT = 128 * ONE


class Level(NamedTuple):
    """One level of one set of colours: a grey picture, or three components."""

    lowpass: Int32_3D
    """Colour, height, width."""
    known: Int16_4D
    """Colour, plane of the quad, height, width."""
    unknown: Uint8_4D
    """How many bit planes of each are unknown."""
    steps: Int64_2D
    """Colour, plane of the quad."""
    gains: Factors
    """What the gain map multiplied the coefficients by."""
    losses: Factors
    """The inverse of that."""
    unit: int
    """The typical size of the level's bins, in sixteenths of a step."""
    constants: Int64_1D
    """The features from `LOG_UNIT` on."""
    brightness_scale: int


def line_size(width: int, channels: int) -> int:
    """Room for a line with a pixel of padding on each side, and for the last tile's overhang."""
    return (width + TILE_ROWS + 2) * channels


@inline
def _scaled(value: int, scale: int) -> int:
    """Rounds towards zero, so that a picture and its negative get opposite features."""
    size = min(np.int64(np.int32(abs(value))) * np.int32(scale) >> 16, _LIMIT)
    return -size if value < 0 else size


@inline
def _companded(value: int, scale: int) -> int:
    """Half of log2(1 + 4 |x|), signed. Strong edges then differ from weak ones without drowning them."""
    size = np.int32(log2_fixed(_scaled(abs(value), scale) + ONE // 4, ONE_BITS - 1) - (ONE_BITS - 2) * ONE // 2)
    return -size if value < 0 else size


@helper
def describe_line(level: Level, y: int, planar: np.ndarray) -> None:
    """Write the features of one line, a row for each feature. Rows of absent colours must start as zeros."""
    colours, height, width = level.lowpass.shape
    per_sixteenth = (ONE << 16) // level.unit
    is_mapped = len(level.gains.lines) > 0
    for colour in range(colours):
        for band in range(3):
            known, unknown = level.known[colour, band + 1, y], level.unknown[colour, band + 1, y]
            values, dead_zones = planar[VALUES + 3 * colour + band], planar[DEAD_ZONES + 3 * colour + band]
            for x in range(width):
                values[x] = _companded(sixteenths(known[x], unknown[x]), per_sixteenth)
                dead_zones[x] = 0 if known[x] else min(_scaled(16 << unknown[x], per_sixteenth), 3 * ONE)
            bins = planar[BINS + band]
            for x in range(width if colour == 0 else 0):
                bins[x] = min(_scaled(16 << unknown[x], per_sixteenth), 3 * ONE) if known[x] else 0
        row, below = level.lowpass[colour, y], level.lowpass[colour, min(y + 1, height - 1)]
        across, down = planar[SLOPES + 2 * colour], planar[SLOPES + 2 * colour + 1]
        slope_scale = 8 * per_sixteenth // level.steps[colour, 0]
        gains = level.gains.table[min(colour, 1), level.gains.lines[y]] if is_mapped else row
        for x in range(width - 1):
            slope = row[x + 1] - row[x]
            across[x] = _companded(scaled(slope, gains[x]) if is_mapped else slope, slope_scale)
        across[width - 1] = 0
        for x in range(width):
            slope = below[x] - row[x]
            down[x] = _companded(scaled(slope, gains[x]) if is_mapped else slope, slope_scale)
    row, brightness = level.lowpass[0, y], planar[BRIGHTNESS]
    for x in range(width):
        brightness[x] = _scaled(row[x], level.brightness_scale)
    for index in range(len(level.constants)):
        constant, target = level.constants[index], planar[LOG_UNIT + index]
        for x in range(width):
            target[x] = constant


@inline
def _as_byte(feature: int) -> int:
    shift = ONE_BITS - BYTE_BITS
    return min(max(np.int32(feature + (1 << shift - 1) >> shift) + BYTE_ZERO, 0), BYTE_LIMIT)


@helper
def _interleave(planar: np.ndarray, of_bytes: bool, words: np.ndarray, line: np.ndarray) -> None:
    """From a row for each feature to the features of each place. They move a word of 32 bits at a time."""
    places, per_word = at_address(address_of(line), np.int32), 4 if of_bytes else 2
    for word in range(FEATURES // per_word):
        a, b = planar[per_word * word], planar[per_word * word + 1]
        if of_bytes:
            c, d = planar[4 * word + 2], planar[4 * word + 3]
            for x in range(len(words)):
                words[x] = _as_byte(a[x]) | _as_byte(b[x]) << 8 | _as_byte(c[x]) << 16 | _as_byte(d[x]) << 24
        else:
            for x in range(len(words)):
                words[x] = a[x] & 0xFFFF | b[x] << 16
        for x in range(len(words)):
            places[x * (FEATURES // per_word) + word] = words[x]


@helper
def _correct_line(level: Level, y: int, corrections: np.ndarray, spare: np.ndarray, quads: np.ndarray) -> None:
    """Where the picture is perfectly flat, it stays so: the network could only add a pattern."""
    colours, height, width = level.lowpass.shape
    busy, pairs, outputs = spare[0], spare[1], at_address(address_of(corrections), np.int32)
    for x in range(width):
        busy[x] = 0
    for colour in range(colours):
        above, below = level.lowpass[colour, max(y - 1, 0)], level.lowpass[colour, min(y + 1, height - 1)]
        row, known = level.lowpass[colour, y], level.known[colour]
        across, down, both = known[1, y], known[2, y], known[3, y]
        for x in range(width):
            busy[x] |= (above[x] != below[x]) | (across[x] | down[x] | both[x] != 0)
        for x in range(width - 1):
            busy[x] |= row[x] != row[x + 1]
    for colour, plane in np.ndindex(colours, 4):
        for x in range(0 if plane % 2 else width):
            pairs[x] = outputs[x * (OUTPUTS // 2) + 2 * colour + plane // 2] & -busy[x]
        step, target, shift = level.steps[colour, plane], quads[colour, plane, y], 16 * (plane % 2)
        scale, known, unknown = (
            np.int32(level.unit * step >> 4),
            level.known[colour, plane, y],
            level.unknown[colour, plane, y],
        )
        for x in range(width):  # the low-pass plane has no latents here, so they read zero
            correction = np.int64(np.int16(pairs[x] >> shift)) * scale >> CORRECTION_BITS
            target[x] = coefficient(known[x], unknown[x], step) + correction
        scale_line(target, level.losses, colour, y)
        lowpass = level.lowpass[colour, y]
        for x in range(0 if plane else width):
            target[x] += lowpass[x]


@kernel
def enhance_strip(
    level: Level,
    network: Layers,
    top: int,
    bottom: int,
    rings: Int16_2D,
    planar: Int16_2D,
    spare: Int32_2D,
    quads: Int32_4D,
) -> None:
    """Write lines `top` to `bottom` of `quads`.

    `rings` has a zeroed ring for the input and for each layer's output, `planar` a zeroed row for each feature, and
    `spare` two rows.
    """
    _, height, width = level.lowpass.shape
    depth, of_bytes = len(network.table), network.table[0].takes_bytes
    line_stride = rings.shape[1] // RING
    for front in range(top - depth, bottom + depth):
        for stage in range(depth + 1):
            y, reach = front - stage, depth - stage
            if not top - reach <= y < bottom + reach:
                continue
            channels = network.table[stage - 1].row_size if stage else FEATURES >> of_bytes
            padded = rings[stage, (y & RING - 1) * line_stride :]
            line, written = padded[channels:], width * channels if 0 <= y < height else 0
            if written and stage == 0:
                describe_line(level, y, planar)
                _interleave(planar, of_bytes != 0, spare[0], line)
            elif written:
                inputs = Inputs(pointer(rings[stage - 1], 0), lines=3, first_line=y - 1, line_stride=line_stride)
                apply_layer(network, stage - 1, width, inputs, pointer(line, 0))
            zero = BYTE_ZERO * 0x101 if of_bytes and stage == 0 else 0  # it pads the picture at every layer
            for index in range(channels):
                padded[np.uint64(index)] = zero
            for index in range(written, (width + 1) * channels):
                line[np.uint64(index)] = zero
            if stage == depth:
                _correct_line(level, y, line, spare, quads)
