"""Any source of a picture, prepared for coding."""

import os
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.header import MAX_COMPONENTS
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.alpha import fill_invisible
from codec.pictures.meaning import FULL_RANGE
from codec.pictures.metadata import PLAIN_MODES, Metadata
from codec.pictures.samples import Samples, read_samples

_FLOAT_SLACK = 0.5 / 255  # resampling leaves values a rounding error outside 0..1


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """Height, width and 1 to 4 components: upright, contiguous, uint8 or uint16. It may be the caller's own array."""
    metadata: bytes = b""

    def rgb(self) -> np.ndarray:
        """Three components of 8 bits, as training and benchmarks take them: grey is repeated, a fourth is dropped."""
        colours = self.pixels[..., :3] if self.pixels.shape[2] >= 3 else self.pixels[..., [0, 0, 0]]
        return (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8, order="C")


def read_picture(
    source: Any, *, frame: int | None = None, keep_metadata: bool = False, limits: Limits = DEFAULT_LIMITS
) -> Picture:
    """Read a path, a picture file's bytes, a binary file, a PIL image, an array, a tensor or `Samples`."""
    if isinstance(source, Samples):
        samples = source
    elif isinstance(source, Image.Image | str | os.PathLike | bytes | bytearray | memoryview) or hasattr(
        source, "read"
    ):
        samples = read_samples(source, frame=frame, keep_metadata=keep_metadata, limits=limits)
    elif frame in (None, 0):
        samples = Samples(*_read_array(source, limits))
    else:
        raise CodecError(f"there is no frame {frame!r}: an array holds one picture")
    upright = samples.upright()
    pixels, metadata = _prepare(upright.values, upright.metadata)
    return Picture(np.require(pixels, requirements=["C", "W", "E"]), metadata.pack(limits))


def _read_array(source: Any, limits: Limits) -> tuple[np.ndarray, Metadata]:
    torch = sys.modules.get("torch")  # nobody holds a tensor without having imported it
    if torch and isinstance(source, torch.Tensor):
        if source.ndim != 2 and (source.ndim != 3 or len(source) > MAX_COMPONENTS):
            raise CodecError(f"a tensor must be colour (1 to 4), height, width; this one is {tuple(source.shape)}")
        tensor = source.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        array = np.moveaxis(array, 0, -1) if array.ndim == 3 else array
    elif isinstance(source, np.ndarray):
        array = np.asarray(source)
    else:
        raise CodecError(f"a picture is a path, a file, a PIL image, an array or a tensor, not {type(source).__name__}")
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > MAX_COMPONENTS:
        raise CodecError(f"an array must be height, width, colour (1 to 4), and not empty; this one is {array.shape}")
    limits.check("pixels", array.shape[0] * array.shape[1])
    array = np.atleast_3d(array)
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False), Metadata()
    if array.dtype.kind == "b":
        return array * np.uint8(255), Metadata("1" if array.shape[2] == 1 else "")
    if array.dtype.kind != "f":
        raise CodecError(f"samples must be uint8, uint16, bool, or floats from 0 to 1; these are {array.dtype}")
    low, high = array.min(), array.max()
    if not -_FLOAT_SLACK <= low <= high <= 1 + _FLOAT_SLACK:
        raise CodecError(f"float samples must run from 0 to 1; these run from {low:g} to {high:g}")
    scaled = np.multiply(array, 255, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8), Metadata()


def _prepare(samples: np.ndarray, metadata: Metadata) -> tuple[np.ndarray, Metadata]:
    """Put samples in the form that codes best. `presenting.restore` is the inverse."""
    mode = metadata.mode_of(samples.shape[2])
    if mode in ("I", "F"):
        if samples.shape[2] > 1:
            kind = f"{'float' if mode == 'F' else 'integer'} {PLAIN_MODES[samples.shape[2]]} ({samples.dtype})"
            raise CodecError(
                f"this picture is {kind}, and a stream holds such samples only as grey; save it with 16 bits"
            )
        return _stretch(samples, float(samples.min()), float(samples.max()), metadata)
    if mode in ("LA", "RGBA"):
        if samples[..., -1].min() < np.iinfo(samples.dtype).max:
            return fill_invisible(samples), replace(metadata, bits=b"")
        samples, metadata = samples[..., :-1], replace(metadata, mode=PLAIN_MODES[samples.shape[2]])
    if samples.dtype == np.uint16 and (bits := max(int(samples.max()).bit_length(), 8)) <= 14:
        return _stretch(samples, 0, (1 << bits) - 1, metadata)  # a sensor's 10, 12 or 14 bits, stored in 16
    # A bright picture shows by itself that 65,535 is white.
    return samples, replace(metadata, bits=b"") if metadata.bits == FULL_RANGE else metadata


def _stretch(samples: np.ndarray, low: float, high: float, metadata: Metadata) -> tuple[np.ndarray, Metadata]:
    """Spread values over all 16 bits, or coding errors would be large beside them."""
    if not np.isfinite(high - low):
        raise CodecError("the picture holds NaN or infinite samples")
    metadata = metadata.with_span(low, high, samples.dtype.str[1:])
    if not metadata.holds_span():
        raise CodecError("the picture holds 64-bit integers beyond 2^53, which a stream cannot hold")
    stretched = np.empty(samples.shape, np.uint16)
    for row, values in zip(stretched, samples, strict=True):
        row[:] = np.rint((values.astype(np.float64) - low) * (65535 / (high - low or 1)))
    return stretched, metadata
