"""Arrays and tensors as pictures."""

import sys
from typing import Any

import numpy as np

from codec.errors import CodecError
from codec.header import MAX_COMPONENTS
from codec.limits import Limits
from codec.pictures.levels import as_levels, nearest_levels
from codec.pictures.meaning import Samples
from codec.pictures.ranges import bits_of, row_bands

_FLOAT_SLACK = 0.5 / 255  # resampling leaves values a rounding error outside 0..1


def read_array(source: Any, limits: Limits) -> Samples:
    """The samples of an array or a tensor, with the components last."""
    torch = sys.modules.get("torch")  # nobody holds a tensor without having imported it
    if torch and isinstance(source, torch.Tensor):
        if source.ndim != 2 and (source.ndim != 3 or len(source) > MAX_COMPONENTS):
            raise CodecError(f"a tensor must be colour (1 to 4), height, width; this one is {tuple(source.shape)}")
        tensor = source.detach().cpu()
        numpy_lacks_it = tensor.is_floating_point() and tensor.dtype not in (torch.half, torch.float, torch.double)
        array = (tensor.float() if numpy_lacks_it else tensor).numpy()
        array = np.moveaxis(array, 0, -1) if array.ndim == 3 else array
    elif isinstance(source, np.ndarray):
        array = np.asarray(source)
    else:
        raise CodecError(f"a picture is a path, a file, a PIL image, an array or a tensor, not {type(source).__name__}")
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > MAX_COMPONENTS:
        raise CodecError(f"an array must be height, width, colour (1 to 4), and not empty; this one is {array.shape}")
    limits.check("pixels", array.shape[0] * array.shape[1])
    if array.dtype.kind == "b":
        return Samples.of(array * np.uint8(255), "1" if np.atleast_3d(array).shape[2] == 1 else "")
    if array.dtype.kind not in "uif" or array.itemsize > 8:
        raise CodecError(f"samples must be bool, or integers or floats of up to 64 bits; these are {array.dtype}")
    return Samples.of(array)


def for_an_exact_model(samples: Samples) -> Samples:
    """Doubles become single precision, and floats become 8-bit levels, each where that loses nothing."""
    if samples.values.dtype.kind != "f":
        return samples
    values = samples.values
    if values.itemsize == 8 and all(_fits_single(values[rows]) for rows in row_bands(values)):
        values = values.astype(np.float32)
    values, table = as_levels(values)
    return Samples.of(values, floats=bytes([table]))


def for_a_lossy_model(samples: Samples) -> Samples:
    """Floats from 0 to 1 are rounded to 8 bits. Nothing says which of any other values is white."""
    values = samples.values
    if samples.metadata.mode == "I":
        raise CodecError(f"this model takes uint8, uint16, bool, or floats from 0 to 1; these are {values.dtype}")
    if samples.metadata.mode != "F":
        return samples
    low, high = values.min(), values.max()
    if not -_FLOAT_SLACK <= low <= high <= 1 + _FLOAT_SLACK:
        raise CodecError(f"for this model, float samples must run from 0 to 1; these run from {low:g} to {high:g}")
    return Samples(nearest_levels(values))


def _fits_single(doubles: np.ndarray) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(bits_of(doubles.astype(np.float32).astype(np.float64)), bits_of(doubles))
