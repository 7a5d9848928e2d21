"""The part of a capture that a fit holds in memory: some texels whole, and more of them as principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from codec_material.domain import Domain
from codec_material.network import TAPS, positions_of, taps_of
from codec_material.sources import Capture
from codec_material.sources.capture import as_floats

SCORES = 48
_MOST_TRAINING_TEXELS = 1 << 18
_MOST_WHOLE_VALUES = 1 << 28
_MOST_BASIS_TEXELS = 8192  # an error of SCORES / texels: half a percent
_BAND_TEXELS = 1 << 22
_PIECE_VALUES = 1 << 21

Progress = Callable[[float], None]
"""Is told which share of a stage is done."""


@dataclass(frozen=True)
class Subspace:
    """Scores are scaled so that their summed squared error is the mean squared error of the values."""

    domain: Domain
    mean: np.ndarray
    """Directions times RGB."""
    axes: np.ndarray
    """Directions times RGB, and scores. Columns are orthogonal, with a mean square of 1."""

    def project(self, capture: Capture, texels: np.ndarray, progress: Progress) -> np.ndarray:
        scores = np.zeros((len(texels), self.axes.shape[1]), np.float32)
        for rows, columns, values in read_pieces(capture, texels, progress):
            values = self.domain.compress(values)
            values -= self.mean[rows, None]
            scores[columns] += values.T @ self.axes[rows]
        scores /= len(self.mean)
        return scores


@dataclass(frozen=True)
class Samples:
    subspace: Subspace
    texels: np.ndarray
    """Those that are trained on, and their neighbours."""
    positions: np.ndarray
    scores: np.ndarray
    taps: np.ndarray
    """For each training example, the places in `texels` of its texel and of that texel's neighbours."""
    floor: float
    """The error that no score explains."""
    whole: np.ndarray
    """The examples whose values were kept."""
    values: np.ndarray
    """Their values in the domain: texels, directions, RGB."""

    def surroundings(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The texels at the examples' taps, and the examples' positions, both with an example a column."""
        return self.texels[self.taps[examples].T], self.positions[self.taps[examples, 0]].T

    def bands(self, capture: Capture, progress: Progress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every texel of the capture with its scores, a few million at a time."""
        if len(self.texels) == capture.texels:
            yield self.texels, self.scores
            return
        count = -(-capture.texels // _BAND_TEXELS)
        for band in range(count):
            texels = np.arange(capture.texels * band // count, capture.texels * (band + 1) // count)
            yield texels, self.subspace.project(capture, texels, part_of(progress, band, count))


def gather(
    capture: Capture, hdr: bool | None, keep_all: bool, rng: np.random.Generator, progress: Progress, rank: int = SCORES
) -> Samples:
    """Read the capture once if it is small, and otherwise twice. `keep_all` keeps each one's values."""
    room = _MOST_WHOLE_VALUES // (3 * len(capture.lights))
    centres = np.arange(capture.texels)
    if capture.texels > _MOST_TRAINING_TEXELS:
        centres = np.sort(rng.choice(capture.texels, _MOST_TRAINING_TEXELS // len(TAPS), replace=False))
    texels, taps = np.unique(taps_of(centres, capture.height, capture.width).T, return_inverse=True)
    count = len(centres) if keep_all else min(len(centres), room, _MOST_BASIS_TEXELS)
    whole = np.sort(rng.choice(len(centres), count, replace=False))
    passes = 1 if count == len(texels) else 2

    values = np.empty((count, 3 * len(capture.lights)), np.float32)
    for rows, columns, piece in read_pieces(capture, centres[whole], part_of(progress, 0, passes)):
        values[columns, rows] = piece.T
    domain = Domain.of(values, bool(capture.radiance or values.max() > 1) if hdr is None else hdr)
    mean = domain.compress(values).mean(0, dtype=np.float64).astype(np.float32)
    values -= mean
    subspace = Subspace(domain, mean, principal_axes(values, rank, rng))
    scores = values @ subspace.axes / len(mean)
    explained = np.square(scores).sum(dtype=np.float64) / count
    floor = np.einsum("ij,ij->i", values, values).sum(dtype=np.float64) / values.size - explained
    values += mean
    if passes == 2:
        scores = subspace.project(capture, texels, part_of(progress, 1, passes))
    positions = positions_of(texels, capture.height, capture.width).T.copy()
    return Samples(subspace, texels, positions, scores, taps, max(float(floor), 0), whole, values.reshape(count, -1, 3))


def principal_axes(centred: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """By subspace iteration. Where the data has fewer dimensions than `rank`, the last axes are zero."""
    size = centred.shape[1]
    centred = centred[:: -(-len(centred) // (4 * _MOST_BASIS_TEXELS))]
    axes = rng.standard_normal((size, min(rank + 32, size)), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    projected = (centred @ axes).astype(np.float64)
    rotation = np.linalg.eigh(projected.T @ projected).eigenvectors[:, : -rank - 1 : -1]
    return np.pad(axes @ rotation * size**0.5, [(0, 0), (0, rank - rotation.shape[1])]).astype(np.float32)


def read_pieces(capture: Capture, texels: np.ndarray, progress: Progress) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Floats of directions times RGB by texels, small enough for the cache, with the rows and columns they fill."""
    done = 0
    for directions, span, block in capture.blocks(texels):
        rows = slice(3 * directions.start, 3 * directions.stop)
        width = max(256, _PIECE_VALUES // (3 * len(block)))
        for start in range(0, block.shape[2], width):
            piece = as_floats(block[..., start : start + width]).reshape(3 * len(block), -1)
            yield rows, slice(span.start + start, span.start + start + piece.shape[1]), piece
        done += block.size
        progress(done / (3 * len(capture.lights) * len(texels)))


def part_of(progress: Progress, index: int, count: int) -> Progress:
    return lambda share: progress((index + share) / count)
