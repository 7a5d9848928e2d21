"""Rate-distortion curves of single pictures, and the BD-rate between two of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

import codec
from codec.pictures import read_picture

RATES = (0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8)
PSNR_RANGE = (28, 42)

Curve = Sequence[tuple[float, float]]
"""Points of (bits a pixel, quality)."""


def rgb(path: Path) -> np.ndarray:
    pixels = read_picture(path).pixels
    pixels = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
    return np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]])


def slices(
    stream: bytes, rates: Sequence[float] = RATES, weights: Path | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    """The size and the picture of one stream, sliced as plain bytes at each rate. Nothing is shared with the encoder."""
    info = codec.inspect(stream)
    sizes = {min(len(stream), int(rate * info.shape[0] * info.shape[1] / 8)) for rate in rates}
    decoder, fed = codec.Decoder(weights=weights), 0
    for size in sorted(size for size in sizes if size >= info.header_size):
        decoder.feed(stream[fed:size])
        fed = size
        yield size, decoder.picture("numpy")


def _log_rate(curve: Curve) -> PchipInterpolator | None:
    """Log rate as a function of quality, through the points that no cheaper point beats."""
    qualities: list[float] = []
    rates = []
    for rate, quality in sorted(curve):
        if np.isfinite(quality) and (not qualities or quality > qualities[-1]):
            qualities.append(quality)
            rates.append(rate)
    return PchipInterpolator(qualities, np.log(rates)) if len(rates) > 1 else None


def bd_rate(curve: Curve, anchor: Curve, span: tuple[float, float] = PSNR_RANGE) -> float:
    """Percent more bytes than `anchor` for equal quality, over as much of `span` as both reach; NaN if that is none."""
    first, second = _log_rate(curve), _log_rate(anchor)
    if first is None or second is None:
        return np.nan
    low, high = max(span[0], first.x[0], second.x[0]), min(span[1], first.x[-1], second.x[-1])
    if high <= low:
        return np.nan
    return float(100 * np.expm1((first.integrate(low, high) - second.integrate(low, high)) / (high - low)))
