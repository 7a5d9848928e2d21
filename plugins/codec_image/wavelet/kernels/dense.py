"""Integer layers: the arithmetic that the prior and the synthesis share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codec_image.wavelet.kernels import helper
from codec_image.wavelet.kernels.simd import TILE_ROWS, dense_tile_16, dense_tile_32

ACTIVATION_BITS = 8
"""Fraction bits of hidden values."""
RING = 4
"""Lines in the ring buffer that a convolution reads."""

_LAYER = np.dtype([(name, np.int64) for name in ("weights", "biases", "inputs", "outputs", "shift", "floor")])


class Layer(NamedTuple):
    """clip((bias + inputs @ weight) >> shift), to 0..32767 if rectified and to -32767..32767 if not."""

    weight: np.ndarray
    """int16, inputs by outputs. Inputs come in twos and outputs in sixteens."""
    bias: np.ndarray
    shift: int
    rectified: bool


class Layers(NamedTuple):
    """Any number of layers, packed for `apply_layer`."""

    table: np.ndarray
    weights: np.ndarray
    biases: np.ndarray


def aligned_zeros(size: int, dtype: type = np.int16) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    spare: np.ndarray = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


def pack_layers(layers: Sequence[Layer]) -> Layers:
    table = np.zeros(len(layers), _LAYER)
    weights = aligned_zeros(sum(layer.weight.size for layer in layers))
    weights_at = biases_at = 0
    for index, (weight, _, shift, rectified) in enumerate(layers):
        inputs, outputs = weight.shape
        table[index] = weights_at, biases_at, inputs, outputs, shift, 0 if rectified else -32767
        weights[weights_at : weights_at + weight.size] = weight.reshape(-1, 2, outputs).transpose(0, 2, 1).ravel()
        weights_at, biases_at = weights_at + weight.size, biases_at + outputs
    return Layers(table, weights, np.concatenate([layer.bias for layer in layers], dtype=np.int32))


@helper
def apply_layer(
    layers: Layers,
    index: int,
    rows: int,
    inputs: np.ndarray,
    start: int,
    lines: int,
    first_line: int,
    line_stride: int,
    outputs: np.ndarray,
    outputs_at: int,
) -> None:
    """Compute `rows` rows, rounded up to whole tiles.

    With one line, this is a dense layer on consecutive rows. With three, it is a 3x3 convolution along one line of
    pixels, reading lines `first_line` onwards of a ring buffer whose lines begin with one pixel of padding.
    """
    layer = layers.table[index]
    length, width = layer.inputs // lines, layer.outputs
    row_stride = length // lines
    for column in range(0, width, 32):
        for row in range(0, rows, TILE_ROWS):
            source = (inputs, start + row * row_stride, row_stride, length, lines, first_line, line_stride)
            parameters = (layers.weights, layer.weights + 2 * column, layers.biases, layer.biases + column, width)
            target = (layer.shift, layer.floor, outputs, outputs_at + row * width + column)
            if width - column >= 32:
                dense_tile_32(*(source + parameters + target))
            else:
                dense_tile_16(*(source + parameters + target))
