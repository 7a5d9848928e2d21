"""Pins in a reduced picture, where each sample stands for a cell of the full one."""

from typing import NamedTuple

import numpy as np

from codec_image.exact.scale import Scale


class CellPins(NamedTuple):
    """The pinned samples of one component, cell by cell."""

    values: np.ndarray
    """The common ones."""
    counts: np.ndarray
    """For each of those, how many samples of each cell have it."""
    literals: np.ndarray
    homes: np.ndarray
    """The cell of each literal, counted row after row."""
    areas: np.ndarray

    def write(self, plane: np.ndarray, scale: Scale) -> None:
        """Values on the scale, such as ink and alpha, are averaged in. No-data takes a cell or leaves it."""
        common, rare = scale.holds(self.values), scale.holds(self.literals)
        if common.any() or rare.any():
            self._only(common, rare)._average(plane)
        if not (common.all() and rare.all()):
            self._only(~common, ~rare)._vote(plane)

    def _only(self, common: np.ndarray, rare: np.ndarray) -> "CellPins":
        return CellPins(self.values[common], self.counts[common], self.literals[rare], self.homes[rare], self.areas)

    def _average(self, plane: np.ndarray) -> None:
        smooth = plane.astype(np.float64)
        excess = np.bincount(self.homes, self.literals - smooth.flat[self.homes], plane.size).reshape(plane.shape)
        for value, count in zip(self.values, self.counts, strict=True):
            excess = excess + (float(value) - smooth) * count
        mean = smooth + excess / self.areas
        with np.errstate(invalid="ignore"):  # the greatest 64-bit integers round up, out of their type
            plane[...] = mean if plane.dtype.kind == "f" else np.rint(mean)
        for value, count in zip(self.values, self.counts, strict=True):
            np.copyto(plane, value, where=count == self.areas)

    def _vote(self, plane: np.ndarray) -> None:
        literals = plane.copy()
        literals.flat[self.homes] = self.literals
        votes = np.array([*self.counts, np.bincount(self.homes, minlength=plane.size).reshape(plane.shape)])
        winners = np.where(2 * votes.sum(axis=0) > self.areas, votes.argmax(axis=0), -1)
        for index, value in enumerate([*self.values, literals]):
            np.copyto(plane, value, where=winners == index)


def cell_sums(marks: np.ndarray, size: int) -> np.ndarray:
    height, width = marks.shape
    padded = np.pad(marks, ((0, -height % size), (0, 0))) if height % size else marks
    rows = padded.reshape(-1, size, width).sum(axis=1, dtype=np.int16)
    return np.add.reduceat(rows, np.arange(0, width, size), axis=1, dtype=np.int32)
