"""Between pixels and the components that the wavelet sees, which count 65,535 to the full range at any depth."""

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import (
    Int32_2D,
    Int32_3D,
    Int64_1D,
    Int64_2D,
    Uint8_2D,
    Uint16_2D,
)

MATRIX_BITS = 14
COMPOSE_BITS = MATRIX_BITS + 16


@inline
def _project(pixels: np.ndarray, axis: np.ndarray, offset: int, component: np.ndarray) -> None:
    """component = (pixels . axis + offset) >> MATRIX_BITS. `pixels` has one row of interleaved samples a line."""
    count = len(axis)
    for y in range(len(component)):
        row, target = pixels[y], component[y]
        if count == 3:  # the usual case, spelt out so that it vectorises
            red, green, blue = axis[0], axis[1], axis[2]
            for x in range(len(target)):
                target[x] = (row[3 * x] * red + row[3 * x + 1] * green + row[3 * x + 2] * blue + offset) >> MATRIX_BITS
            continue
        for x in range(len(target)):
            total = offset
            for sample in range(count):
                total += row[count * x + sample] * axis[sample]
            target[x] = total >> MATRIX_BITS


@inline
def _compose(
    components: np.ndarray, top: int, matrix: np.ndarray, offsets: np.ndarray, peak: int, pixels: np.ndarray
) -> None:
    """pixels = clip((matrix @ components + offsets) >> COMPOSE_BITS, 0, peak), for the lines from `top` on."""
    count, _, width = components.shape
    for y in range(len(pixels)):
        row = pixels[y]
        if count == 3:
            first, second, third = components[0, top + y], components[1, top + y], components[2, top + y]
            red = matrix[0, 0], matrix[0, 1], matrix[0, 2], offsets[0]
            green = matrix[1, 0], matrix[1, 1], matrix[1, 2], offsets[1]
            blue = matrix[2, 0], matrix[2, 1], matrix[2, 2], offsets[2]
            for x in range(width):
                a, b, c = first[x], second[x], third[x]
                row[3 * x] = min(max((red[0] * a + red[1] * b + red[2] * c + red[3]) >> COMPOSE_BITS, 0), peak)
                row[3 * x + 1] = min(
                    max((green[0] * a + green[1] * b + green[2] * c + green[3]) >> COMPOSE_BITS, 0), peak
                )
                row[3 * x + 2] = min(max((blue[0] * a + blue[1] * b + blue[2] * c + blue[3]) >> COMPOSE_BITS, 0), peak)
            continue
        for x in range(width):
            for sample in range(count):
                total = offsets[sample]
                for component in range(count):
                    total += matrix[sample, component] * components[component, top + y, x]
                row[count * x + sample] = min(max(total >> COMPOSE_BITS, 0), peak)


@kernel
def project_8(pixels: Uint8_2D, axis: Int64_1D, offset: int, component: Int32_2D) -> None:
    _project(pixels, axis, offset, component)


@kernel
def project_16(pixels: Uint16_2D, axis: Int64_1D, offset: int, component: Int32_2D) -> None:
    _project(pixels, axis, offset, component)


@kernel
def compose_8(components: Int32_3D, top: int, matrix: Int64_2D, offsets: Int64_1D, pixels: Uint8_2D) -> None:
    _compose(components, top, matrix, offsets, 255, pixels)


@kernel
def compose_16(components: Int32_3D, top: int, matrix: Int64_2D, offsets: Int64_1D, pixels: Uint16_2D) -> None:
    _compose(components, top, matrix, offsets, 65535, pixels)
