"""Layers of integer networks: the arithmetic that priors and syntheses share.

A layer of int8 weights takes *bytes* from 0 to 127 as its inputs, and is up to twice as fast as one of int16. With
seven bits, every processor gets the same sums. Buffers are int16 throughout, with two bytes in each element.
"""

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
    Vector,
    add_byte_products,
    add_pair_products,
    cast,
    clip,
    load,
    pointer,
    register_bytes,
    reinterpret,
    repeat,
    stack,
    store,
)

ACTIVATION_BITS = 8
"""Fraction bits of hidden values."""
BYTE_BITS, BYTE_LIMIT = 4, 127
"""Fraction bits, and the greatest, of hidden values that are bytes."""
TILE_ROWS = 8
"""Rows that are computed together. Buffers hold a multiple of this."""
RING = 4
"""Lines in the ring buffer that a convolution reads."""

_WIDEST_TILE = 3  # vectors of outputs
_TILE_ROOM = TILE_ROWS * _WIDEST_TILE * LANES
_LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("weights", "biases", "outputs", "shift", "floor", "takes_bytes", "gives_bytes"),
            *("inputs", "row_size"),  # the int16 elements that a row reads, and that it writes
        )
    ]
)


class Layer(NamedTuple):
    """clip((bias + inputs @ weight) >> shift), to 0..32767 if rectified and to -32767..32767 if not."""

    weight: np.ndarray
    """int16 or int8, inputs by outputs. Inputs fill whole words of 32 bits, and outputs come in sixteens."""
    bias: np.ndarray
    shift: int
    rectified: bool
    gives_bytes: bool = False
    """Whether the outputs are clipped to 0..127 instead, for a layer of int8 weights."""


class Layers(NamedTuple):
    """Any number of layers, packed for `apply_layer`."""

    table: Annotated[np.ndarray, _LAYER, 1]
    weights: Int16_1D
    """For each layer, (word of inputs, output, 2): the order that instructions which add up products want."""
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
    weights = aligned_zeros(sum(layer.weight.nbytes for layer in layers) // 2)
    weights_at = biases_at = 0
    for index, (weight, _, shift, rectified, gives_bytes) in enumerate(layers):
        outputs, floor = weight.shape[1], 0 if rectified else -32767
        packed = weight.reshape(-1, 4 // weight.itemsize, outputs).transpose(0, 2, 1).ravel().view(np.int16)
        sizes = len(packed) // outputs, outputs >> gives_bytes
        table[index] = weights_at, biases_at, outputs, shift, floor, weight.itemsize == 1, gives_bytes, *sizes
        weights[weights_at : weights_at + len(packed)] = packed
        weights_at, biases_at = weights_at + len(packed), biases_at + outputs
    return Layers(table, weights, np.concatenate([np.zeros(0), *(layer.bias for layer in layers)]).astype(np.int32))


@inline
def apply_rows(layers: Layers, index: int, rows: int, inputs: Pointer, outputs: Pointer) -> None:
    """`apply_layer` to rows that follow each other."""
    apply_layer(layers, index, rows, Inputs(inputs, lines=1, first_line=0, line_stride=0), outputs)


@helper
def apply_layer(layers: Layers, index: int, rows: int, inputs: Inputs, outputs: Pointer) -> None:
    """Write (rows, the layer's row size) int16, with the rows rounded up to whole tiles."""
    if layers.table[index].takes_bytes:
        _apply(layers, index, rows, inputs, outputs, of_bytes=True)
    else:
        _apply(layers, index, rows, inputs, outputs, of_bytes=False)


@inline
def _apply(layers: Layers, index: int, rows: int, inputs: Inputs, outputs: Pointer, of_bytes: bool) -> None:
    width, column = layers.table[index].outputs, 0
    while column < width:
        # Wider tiles load less for each product, as far as the registers can hold their sums.
        if width - column == 3 * LANES and register_bytes() >= 2048:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, of_bytes, vectors=3)
        elif width - column >= 2 * LANES:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, of_bytes, vectors=2)
        else:
            column += _apply_columns(layers, index, rows, inputs, outputs, column, of_bytes, vectors=1)


@inline
def _apply_columns(
    layers: Layers, index: int, rows: int, inputs: Inputs, outputs: Pointer, column: int, of_bytes: bool, vectors: int
) -> int:
    """Compute `vectors` vectors of outputs from `column` on, and say how many outputs those are."""
    layer, sums = layers.table[index], stack(np.int32, _TILE_ROOM)
    width, shift, floor, length = layer.outputs, layer.shift, layer.floor, layer.inputs // inputs.lines
    row_stride, biases = length // inputs.lines, pointer(layers.biases, layer.biases + column)
    row_size, gives_bytes = layer.row_size, layer.gives_bytes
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
                    word = repeat(load(values, row * row_stride, 2), LANES)
                    for part in range(vectors):
                        at, factors = (row * vectors + part) * LANES, load(weights, part * SHORT_LANES, SHORT_LANES)
                        store(sums, at, _add_products(load(sums, at, LANES), word, factors, of_bytes))
                values, weights = pointer(values, 2), pointer(weights, 2 * width)
        for row in range(in_flight):
            target = pointer(outputs, (first + row) * row_size)
            for part in range(vectors):
                result, at = load(sums, (row * vectors + part) * LANES, LANES) >> shift, column + part * LANES
                if gives_bytes:
                    store(target, at >> 1, reinterpret(cast(clip(result, 0, BYTE_LIMIT), np.int8), np.int16))
                else:
                    store(target, at, clip(result, floor, 32767))
    return vectors * LANES


@inline
def _add_products(sums: Vector, values: Vector, factors: Vector, of_bytes: bool) -> Vector:
    if of_bytes:
        return add_byte_products(sums, reinterpret(values, np.int8), reinterpret(factors, np.int8))
    return add_pair_products(sums, values, factors)
