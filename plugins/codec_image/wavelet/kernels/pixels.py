"""Between pixels and the components that the wavelet sees, which count 65,535 to the full range at any depth."""

import numpy as np

from codec_image.wavelet.kernels import kernel

MATRIX_BITS = 14


@kernel
def project(pixels: np.ndarray, axis: np.ndarray, offset: int, component: np.ndarray) -> None:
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


@kernel
def compose(
    components: np.ndarray, top: int, matrix: np.ndarray, offsets: np.ndarray, shift: int, peak: int, pixels: np.ndarray
) -> None:
    """pixels = clip((matrix @ components + offsets) >> shift, 0, peak), for the lines from `top` on."""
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
                row[3 * x] = min(max((red[0] * a + red[1] * b + red[2] * c + red[3]) >> shift, 0), peak)
                row[3 * x + 1] = min(max((green[0] * a + green[1] * b + green[2] * c + green[3]) >> shift, 0), peak)
                row[3 * x + 2] = min(max((blue[0] * a + blue[1] * b + blue[2] * c + blue[3]) >> shift, 0), peak)
            continue
        for x in range(width):
            for sample in range(count):
                total = offsets[sample]
                for component in range(count):
                    total += matrix[sample, component] * components[component, top + y, x]
                row[count * x + sample] = min(max(total >> shift, 0), peak)
