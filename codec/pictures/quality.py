"""Measures of how far a decoded picture is from its original."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from codec.pictures.levels import table
from codec.pictures.metadata import Metadata
from codec.pictures.presenting import restore
from codec.pictures.ranges import bits_of, distance, row_bands
from codec.pictures.rendering import opaque_value

_CHUNK = 1 << 20  # samples at a time, so that a large picture needs no float copy


def mse(original: np.ndarray, decoded: np.ndarray) -> float:
    """Mean squared error of two integer pictures, as a fraction of the full range squared."""
    first, second = original.reshape(-1), decoded.reshape(-1)
    total = 0.0
    for start in range(0, first.size, _CHUNK):
        error = first[start : start + _CHUNK].astype(np.float64) - second[start : start + _CHUNK]
        total += float(np.einsum("i,i->", error, error))
    return total / first.size / np.iinfo(original.dtype).max ** 2


def psnr(original: np.ndarray, decoded: np.ndarray) -> float:
    return _decibels(mse(original, decoded))


@dataclass(frozen=True)
class Fidelity:
    """Compares the samples that `decode` would return for a model's synthesis with the source's own."""

    original: np.ndarray
    metadata: Metadata

    def psnr(self, decoded: np.ndarray) -> float:
        """Over what is visible. With alpha, it is the lower of two: for colour alone, and for all components."""
        return _decibels(self.mse(decoded))

    def mse(self, decoded: np.ndarray, most: float = 1e100) -> float:
        """In units of the peak. No error counts as more than `most` of them, not even a NaN that is missing."""
        height, width, components = decoded.shape
        has_alpha = self.metadata.has_alpha(components)
        peaks = np.full(components, self._peak(decoded.dtype))
        if has_alpha and self.metadata.extent:
            peaks[-1] = opaque_value(self.original[..., -1])
        squares, visible_count = np.zeros(components), 0
        for original, errors in self._errors(decoded):
            with np.errstate(over="ignore"):
                errors = np.minimum(errors / peaks, most)
            if has_alpha:
                clear = original[..., -1] == 0
                errors[clear, :-1] = 0  # a clear pixel's colour cannot be seen, but an error in its alpha can
                visible_count += clear.size - int(clear.sum())
            squares += np.einsum("ijk,ijk->k", errors, errors)
        return max(squares.mean(), squares[: components - has_alpha].mean()) / (visible_count or height * width)

    def max_error(self, decoded: np.ndarray) -> float:
        """Over all samples, hidden ones included. It is 0 only if every bit is the same."""
        return max(float(errors.max()) for _, errors in self._errors(decoded))

    def _peak(self, coded: np.dtype) -> float:
        if self.metadata.span or self.metadata.extent:
            low, high = self.metadata.bounds
            return high - low or 1.0
        if self.metadata.level_table:
            return float(table(self.metadata.level_table)[-1])
        return 1.0 if self.original.dtype.kind == "f" else float(np.iinfo(coded).max)

    def _errors(self, decoded: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows of the original at a time, and how far off each of their coded samples is."""
        components = decoded.shape[2]
        for rows in row_bands(decoded):
            original = self.original[rows, :, :components]
            restored = restore(decoded[rows], self.metadata)[..., :components]
            if original.dtype.kind != "f":
                yield original, distance(original, restored)
                continue
            if restored.dtype.kind != "f":  # a lossy model returns a float array as 8-bit levels
                restored = restored / 255
            with np.errstate(invalid="ignore"):
                original = original.astype(restored.dtype, copy=False)
            errors = np.nan_to_num(distance(original, restored), copy=False, nan=math.inf, posinf=math.inf)
            yield original, np.where(bits_of(original) == bits_of(restored), 0, np.maximum(errors, math.ulp(0)))


def _decibels(error: float) -> float:
    return -10 * math.log10(error) if error else math.inf
