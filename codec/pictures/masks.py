"""A user's mask of where quality matters."""

from typing import Any

import numpy as np
from PIL import Image

from codec.errors import CodecError, LimitError
from codec.limits import Limits
from codec.pictures.metadata import Metadata
from codec.pictures.reading import read_picture
from codec.pictures.rendering import as_rgb
from codec.pictures.samples import Samples


def read_mask(source: Any, shape: tuple[int, ...], limits: Limits) -> np.ndarray | None:
    """For each pixel of a picture, a float from 0 where the mask is lowest to 1 where it is highest.

    None if it is the same everywhere. A mask of another size is resized, if it has the picture's proportions.
    """
    try:
        picture = read_picture(source, limits=limits, exact=True)
    except CodecError as error:
        raise (LimitError if isinstance(error, LimitError) else CodecError)(f"the importance mask: {error}") from error
    values, (height, width) = picture.pixels, shape[:2]
    rows, columns, components = values.shape
    if abs(rows * width - columns * height) >= max(height, width, rows, columns):  # more than rounding explains
        raise CodecError(f"the importance mask is {columns}x{rows}, which does not fit a picture of {width}x{height}")
    if not np.isfinite(values).all():
        raise CodecError("the importance mask holds NaN or infinite values")
    metadata = Metadata.of(picture.metadata, components, values.dtype.str[1:], limits)
    colours = as_rgb(Samples(values, metadata)).max(axis=2) if components > 2 else values[..., 0]
    mask = _from_0_to_1(colours)
    if metadata.has_alpha(components) and (alpha := _from_0_to_1(values[..., -1])) is not None:
        painted = colours[alpha > 0]  # strokes of one colour on a clear layer count whatever that colour is
        mask = alpha if mask is None or painted.min() == painted.max() else mask * alpha
    if mask is None or mask.shape == (height, width):
        return mask
    return _from_0_to_1(np.asarray(Image.fromarray(mask).resize((width, height), Image.Resampling.BILINEAR)))


def _from_0_to_1(values: np.ndarray) -> np.ndarray | None:
    low, high = float(values.min()) / 2, float(values.max()) / 2  # halves, so that their distance is finite
    return ((values / np.float32(2) - low) / (high - low)).astype(np.float32, copy=False) if low < high else None
