"""The part of a capture that a fit holds in memory: some texels whole, and more of them as principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from codec_material.domain import Domain
from codec_material.network import positions_of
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
    """The training texels. Each at an even place is followed by its neighbour, which shows what a map will cost."""
    positions: np.ndarray
    scores: np.ndarray
    floor: float
    """The error that no score explains."""
    whole: np.ndarray
    """Places in `texels` of those whose values were kept."""
    values: np.ndarray
    """Their values in the domain: texels, directions, RGB."""

    def bands(self, capture: Capture, progress: Progress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every texel of the capture with its scores, a few million at a time."""
        if len(self.texels) == capture.texels:
            yield self.texels, self.scores
            return
        count = -(-capture.texels // _BAND_TEXELS)
        for band in range(count):
            texels = np.arange(capture.texels * band // count, capture.texels * (band + 1) // count)
            yield texels, self.subspace.project(capture, texels, _part(progress, band, count))


def gather(
    capture: Capture, hdr: bool | None, keep_all: bool, rng: np.random.Generator, progress: Progress, rank: int = SCORES
) -> Samples:
    """Read the capture once, or twice if the training texels do not fit in memory. `keep_all` takes fewer instead."""
    room = _MOST_WHOLE_VALUES // (3 * len(capture.lights))
    texels = _choose_pairs(capture.texels, min(_MOST_TRAINING_TEXELS, room) if keep_all else _MOST_TRAINING_TEXELS, rng)
    count = len(texels) if keep_all else min(len(texels), room, _MOST_BASIS_TEXELS)
    whole = np.sort(rng.choice(len(texels), count, replace=False))
    passes = 1 if count == len(texels) else 2

    values = np.empty((count, 3 * len(capture.lights)), np.float32)
    for rows, columns, piece in read_pieces(capture, texels[whole], _part(progress, 0, passes)):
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
        scores = subspace.project(capture, texels, _part(progress, 1, passes))
    positions = positions_of(texels, capture.height, capture.width).T.copy()
    return Samples(subspace, texels, positions, scores, max(float(floor), 0), whole, values.reshape(count, -1, 3))


def principal_axes(centred: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """By subspace iteration. Where the data has fewer dimensions than `rank`, the last axes are zero."""
    size = centred.shape[1]
    axes = rng.standard_normal((size, min(rank + 32, size)), np.float32)
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ np.linalg.qr(centred @ axes).Q).Q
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


def _choose_pairs(texels: int, most: int, rng: np.random.Generator) -> np.ndarray:
    if texels <= most:
        return np.arange(texels)
    firsts = 2 * np.sort(rng.choice(texels // 2, most // 2, replace=False))
    return np.stack([firsts, firsts + 1], 1).ravel()


def _part(progress: Progress, index: int, count: int) -> Progress:
    return lambda share: progress((index + share) / count)
