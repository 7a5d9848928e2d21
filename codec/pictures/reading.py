"""Any source of a picture, prepared for coding. `presenting.restore` is the inverse."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.alpha import fill_invisible
from codec.pictures.arrays import for_a_lossy_model, for_an_exact_model, read_array
from codec.pictures.meaning import FULL_RANGE
from codec.pictures.metadata import NUMERIC_MODES, PLAIN_MODES, Metadata, pack_span
from codec.pictures.ranges import ordinary_range, sensor_span, stretch
from codec.pictures.samples import Samples, read_samples

_FILES = Image.Image | str | os.PathLike | bytes | bytearray | memoryview


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """Height, width and 1 to 4 components: upright and contiguous. It may be the caller's own array.

    Its type is uint8 or uint16, unless it was read for an exact model.
    """
    metadata: bytes
    original: np.ndarray
    """The source's own samples, upright, which errors are measured against."""

    def rgb(self) -> np.ndarray:
        """Three components of 8 bits, as training and benchmarks take them: grey is repeated, a fourth is dropped."""
        colours = self.pixels[..., :3] if self.pixels.shape[2] >= 3 else self.pixels[..., [0, 0, 0]]
        return (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8, order="C")


def read_picture(
    source: Any,
    *,
    frame: int | None = None,
    keep_metadata: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    exact: bool = False,
) -> Picture:
    """Read a path, a picture file's bytes, a binary file, a PIL image, an array, a tensor or `Samples`.

    With `exact`, the pixels are the true samples. Without, they are in the form that a lossy model codes best.
    """
    if isinstance(source, Samples):
        samples = original = source.upright()
    elif isinstance(source, _FILES) or hasattr(source, "read"):
        samples = original = read_samples(source, frame=frame, keep_metadata=keep_metadata, limits=limits).upright()
    elif frame in (None, 0):
        original = read_array(source, limits)
        samples = for_an_exact_model(original) if exact else for_a_lossy_model(original)
    else:
        raise CodecError(f"there is no frame {frame!r}: an array holds one picture")
    pixels, metadata = (_as_they_are if exact else _in_levels)(*_without_opaque_alpha(samples))
    if metadata.bits == FULL_RANGE and not (metadata.span or metadata.extent):
        metadata = replace(metadata, bits=b"")  # a bright picture shows by itself that 65,535 is white
    return Picture(np.require(pixels, requirements=["C", "W", "E", "A"]), metadata.pack(limits), original.values)


def _without_opaque_alpha(samples: Samples) -> tuple[np.ndarray, Metadata]:
    values, metadata = samples.values, samples.metadata
    if metadata.mode_of(values.shape[2]) not in ("LA", "RGBA"):
        return values, metadata
    if values[..., -1].min() < np.iinfo(values.dtype).max:
        return values, replace(metadata, bits=b"")
    return values[..., :-1], replace(metadata, mode=PLAIN_MODES[values.shape[2]])


def _as_they_are(values: np.ndarray, metadata: Metadata) -> tuple[np.ndarray, Metadata]:
    """The metadata gains the range of the values, which a cut or a part of the picture could not tell."""
    has_alpha = metadata.has_alpha(values.shape[2])
    if metadata.mode in NUMERIC_MODES:
        extent = ordinary_range(values[..., :-1] if has_alpha else values) or (0, 0)
        metadata = metadata.with_type(values.dtype.str[1:])
        return values, replace(metadata, extent=pack_span(*extent))
    if values.dtype == np.uint16 and not has_alpha:
        _, greatest = ordinary_range(values) or (0, 0)
        if sensors := sensor_span(greatest):
            return values, replace(metadata, extent=pack_span(*sensors))
    return values, metadata


def _in_levels(values: np.ndarray, metadata: Metadata) -> tuple[np.ndarray, Metadata]:
    components = values.shape[2]
    if metadata.mode in NUMERIC_MODES:
        if components > 1:
            kind = f"{'float' if metadata.mode == 'F' else 'integer'} {PLAIN_MODES[components]} ({values.dtype})"
            raise CodecError(f"this picture is {kind}, and only an exact model takes such samples in more than grey")
        return _stretched(values, values.min(), values.max(), metadata)
    if metadata.has_alpha(components):
        return fill_invisible(values), metadata
    if values.dtype == np.uint16 and (span := sensor_span(values.max())):
        return _stretched(values, *span, metadata)
    return values, metadata


def _stretched(values: np.ndarray, low: Any, high: Any, metadata: Metadata) -> tuple[np.ndarray, Metadata]:
    if not math.isfinite(float(high) - float(low)):
        raise CodecError("the picture holds NaN or infinite samples, which only an exact model takes")
    metadata = replace(metadata.with_type(values.dtype.str[1:]), span=pack_span(low, high))
    if not metadata.holds_span():
        raise CodecError("the picture holds 64-bit integers beyond 2^53, which only an exact model takes")
    return stretch(values, low, high), metadata
