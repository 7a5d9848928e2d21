"""Rate-distortion curves of single pictures, and the BD-rate between two of them."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

import codec
from benchmarks.image.cache import cached
from benchmarks.image.measures import MEASURES
from benchmarks.image.peers import PEERS

RATES = (0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8)
PSNR_RANGE = (28, 42)

Point = dict[str, float]
"""A file's "bytes" and "bpp", and its picture's score by each measure that was asked for."""

Curve = Sequence[tuple[float, float]]
"""Pairs of bits a pixel and quality."""

_DECODE_CUTS = """
import sys, numpy, codec
stream, decoder, fed = sys.stdin.buffer.read(), codec.Decoder(weights=sys.argv[1] or None), 0
for size in map(int, sys.argv[2:]):
    decoder.feed(stream[fed:size])
    numpy.save(sys.stdout.buffer, decoder.picture("numpy"))
    fed = size
"""


def cuts(stream: bytes, sizes: Iterable[int], weights: Path | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """The size and the picture of one stream, sliced as plain bytes and decoded by a new process."""
    header_size = codec.inspect(stream).header_size
    sizes = sorted({min(size, len(stream)) for size in sizes if size >= header_size})
    command = [sys.executable, "-c", _DECODE_CUTS, str(weights or ""), *map(str, sizes)]
    with tempfile.TemporaryFile() as pictures:
        subprocess.run(command, input=stream, stdout=pictures, check=True)
        pictures.seek(0)
        for size in sizes:
            yield size, np.load(pictures)


def slices(
    stream: bytes, rates: Sequence[float] = RATES, weights: Path | None = None
) -> Iterator[tuple[int, np.ndarray]]:
    return cuts(stream, sizes_at(rates, codec.inspect(stream).shape), weights)


def sizes_at(rates: Sequence[float], shape: Sequence[int]) -> list[int]:
    return [int(rate * shape[0] * shape[1] / 8) for rate in rates]


def points(pixels: np.ndarray, pictures: Iterable[tuple[int, np.ndarray]], measures: Sequence[str]) -> list[Point]:
    return [
        _size(pixels, size) | {name: MEASURES[name](pixels, decoded) for name in measures} for size, decoded in pictures
    ]


def peer_points(pixels: np.ndarray, name: str, measures: Sequence[str]) -> list[Point]:
    """A separate encode for each of the peer's settings."""
    peer, original = PEERS[name], pixels.tobytes()

    def score(file: bytes, measure: str) -> bytes:
        return repr(MEASURES[measure](pixels, peer.decode(file))).encode()

    return [
        _size(pixels, len(file))
        | {measure: float(cached(partial(score, file, measure), measure, original, file)) for measure in measures}
        for file in (peer.file(pixels, setting) for setting in peer.settings)
    ]


def _size(pixels: np.ndarray, size: int) -> Point:
    return {"bytes": size, "bpp": 8 * size / (pixels.shape[0] * pixels.shape[1])}


def curve(points: Iterable[Point], measure: str = "psnr") -> Curve:
    return [(point["bpp"], point[measure]) for point in points]


def frontier(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """The rates and qualities of the points that no cheaper point beats."""
    kept: list[tuple[float, float]] = []
    for rate, quality in sorted(curve, key=lambda point: (point[0], -point[1])):
        if np.isfinite(quality) and (not kept or quality > kept[-1][1]):
            kept.append((rate, quality))
    rates, qualities = np.reshape(kept, (-1, 2)).T
    return rates, qualities


def log_rate(curve: Curve) -> PchipInterpolator | None:
    """The logarithm of the rate as a function of quality; None for a curve of one point."""
    rates, qualities = frontier(curve)
    return PchipInterpolator(qualities, np.log(rates), extrapolate=False) if len(rates) > 1 else None


def bd_rate(curve: Curve, anchor: Curve, span: tuple[float, float] = PSNR_RANGE) -> float:
    """Percent more bytes than `anchor` for equal quality, over as much of `span` as both reach; NaN if that is none."""
    first, second = log_rate(curve), log_rate(anchor)
    if first is None or second is None:
        return np.nan
    low, high = max(span[0], first.x[0], second.x[0]), min(span[1], first.x[-1], second.x[-1])
    if high <= low:
        return np.nan
    return float(100 * np.expm1((first.integrate(low, high) - second.integrate(low, high)) / (high - low)))


def mean_curve(pictures: Sequence[Sequence[Point]], measure: str = "psnr") -> Curve:
    """The mean of several pictures' curves, each taken where a bit buys the same fall in squared error.

    Published curves line up in this way: each of their points is one trade-off or one quantiser step for all pictures.
    """
    prices = np.geomspace(3e-2, 1e-5, 60)  # squared error, on a scale of 0 to 1, for one bit a pixel
    lines = []
    for picture in pictures:
        psnr, quality = (_smoothed(curve(picture, name)) for name in ("psnr", measure))
        if psnr and quality:
            rates = np.geomspace(*np.exp(psnr.x[[0, -1]]), 300)
            errors = 10 ** (-psnr(np.log(rates)) / 10)
            chosen = rates[np.argmin(errors + np.outer(prices, rates), axis=1)]
            lines.append(np.transpose([chosen, quality(np.log(chosen).clip(*quality.x[[0, -1]]))]))
    return [(rate, quality) for rate, quality in np.mean(lines, axis=0)] if lines else []


def _smoothed(curve: Curve) -> PchipInterpolator | None:
    rates, qualities = frontier(curve)
    return PchipInterpolator(np.log(rates), qualities) if len(rates) > 1 else None
