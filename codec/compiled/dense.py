"""Layers of integer networks: the arithmetic that priors and syntheses share."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from codec.compiled.arguments import (
    Int16_1D,
    Int32_1D,
)
from codec.compiled.functions import helper, inline
from codec.compiled.vector import (
    LANES,
    SHORT_LANES,
    Pointer,
    add_pair_products,
    clip,
    load,
    pointer,
    register_bytes,
    repeat,
    stack,
    store,
)

ACTIVATION_BITS = 8
"""Fraction bits of hidden values."""
TILE_ROWS = 8
"""Rows that are computed together. Buffers hold a multiple of this."""
RING = 4
"""Lines in the ring buffer that a convolution reads."""

_WIDEST_TILE = 3  # vectors of outputs
_TILE_ROOM = TILE_ROWS * _WIDEST_TILE * LANES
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

    table: Annotated[np.ndarray, _LAYER, 1]
    weights: Int16_1D
    """For each layer, (input pair, output, 2): the order that instructions which add pairs of products want."""
    biases: Int32_1D


def aligned_zeros(size: int, dtype: type = np.int16) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    spare: np.ndarray = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


class Inputs(NamedTuple):
    """Where a layer finds each row's inputs: in one line, or for a 3x3 convolution in three lines of a ring buffer.

    A convolution's rows are the pixels of a line, and each reads three pixels of each line, from the one on its left.
    """

    start: Pointer
    lines: int
    first_line: int
    line_stride: int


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
def apply_layer(layers: Layers, index: int, rows: int, inputs: Inputs, outputs: Pointer) -> None:
    """Write (rows, the layer's outputs) int16, with the rows rounded up to whole tiles."""
    width, column = layers.table[index].outputs, 0
    while column < width:
        # Wider tiles load less for each product, as far as the registers can hold their sums.
        if width - column == 3 * LANES and register_bytes() >= 2048:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, vectors=3)
        elif width - column >= 2 * LANES:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, vectors=2)
        else:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, vectors=1)


@inline
def _apply_columns(
    layers: Layers, index: int, rows: int, inputs: Inputs, outputs: Pointer, column: int, vectors: int
) -> int:
    """Compute `vectors` vectors of outputs from `column` on, and say how many outputs those are."""
    layer, sums = layers.table[index], stack(np.int32, _TILE_ROOM)
    width, shift, floor, length = layer.outputs, layer.shift, layer.floor, layer.inputs // inputs.lines
    row_stride, biases = length // inputs.lines, pointer(layers.biases, layer.biases + column)
    first_weights = pointer(layers.weights, layer.weights + 2 * column)
    in_flight = min(register_bytes() // 256, TILE_ROWS)  # rows whose sums stay in registers
    for first in range(0, rows, in_flight):
        for row in range(in_flight):
            for part in range(vectors):
                store(sums, (row * vectors + part) * LANES, load(biases, part * LANES, LANES))
        weights = first_weights
        for line in range(inputs.lines):
            values = pointer(
                inputs.start, (inputs.first_line + line & RING - 1) * inputs.line_stride + first * row_stride
            )
            for _ in range(length >> 1):
                for row in range(in_flight):
                    pair = repeat(load(values, row * row_stride, 2), LANES)
                    for part in range(vectors):
                        at, factors = (row * vectors + part) * LANES, load(weights, part * SHORT_LANES, SHORT_LANES)
                        store(sums, at, add_pair_products(load(sums, at, LANES), pair, factors))
                values, weights = pointer(values, 2), pointer(weights, 2 * width)
        for row in range(in_flight):
            for part in range(vectors):
                result = clip(load(sums, (row * vectors + part) * LANES, LANES) >> shift, floor, 32767)
                store(outputs, (first + row) * width + column + part * LANES, result)
    return vectors * LANES
