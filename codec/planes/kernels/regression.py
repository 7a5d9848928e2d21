"""Least squares that learns as it goes."""

from typing import NamedTuple

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.arguments import Int32_1D, Int32_2D, Int64_3D

WEIGHT_BITS = 12
_LARGEST_WEIGHT = 4 << WEIGHT_BITS
_MOST_ROWS = 1024  # of a batch: more would cost time and teach nothing
_SWEEPS = 8
_FADE_BITS = 4


class Regressions(NamedTuple):
    """Linear predictors that start at `prior`, and are held near it with the strength `ridge`."""

    weights: Int32_2D
    """Predictor, feature."""
    moments: Int64_3D
    """Each predictor's normal equations, with the right side in the last column."""
    prior: Int32_1D
    ridge: int


def regressions(count: int, prior: list[float], ridge: int) -> Regressions:
    fixed = (np.array(prior) * (1 << WEIGHT_BITS)).astype(np.int32)
    return Regressions(
        np.tile(fixed, (count, 1)), np.zeros((count, len(prior), len(prior) + 1), np.int64), fixed, ridge
    )


@inline
def apply(weights: np.ndarray, features: np.ndarray) -> int:
    total = 0
    for i in range(len(features)):
        total += np.int64(weights[i]) * features[i]
    return (total + (1 << WEIGHT_BITS - 1)) >> WEIGHT_BITS


@helper
def fade(models: Regressions, index: int) -> None:
    """Give what was learned little weight, because the data is about to change."""
    for row in models.moments[index]:
        for j in range(len(row)):
            row[j] >>= _FADE_BITS


@helper
def learn(models: Regressions, index: int, features: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> None:
    """Add a batch to one predictor's normal equations, and move its weights towards their solution.

    Features and targets are under 2^14 and `importance` under 2^9, and the moments remember at most 2^13 rows. So a
    moment is under 2^42, and a row of them times the weights under 2^62.
    """
    weights, moments, ridge = models.weights[index], models.moments[index], models.ridge
    rows, width = features.shape
    stride = (rows + _MOST_ROWS - 1) // _MOST_ROWS | 1  # odd, so that it does not keep to a few columns of the map
    kept = 255 - rows // stride // 32
    for i in range(width):
        for j in range(width + 1):
            moments[i, j] *= kept
    for row in range(0, rows, stride):
        for i in range(width):
            weighted = np.int64(np.int32(features[row, i] * importance[row]))
            for j in range(width):
                moments[i, j] += weighted * features[row, j]
            moments[i, width] += weighted * targets[row]
    for i in range(width):
        for j in range(width + 1):
            moments[i, j] = moments[i, j] + 128 >> 8
    for _ in range(_SWEEPS):  # Gauss-Seidel, from the last solution
        for i in range(width):
            pull = (moments[i, width] << WEIGHT_BITS) + ridge * (np.int64(models.prior[i]) - weights[i])
            for j in range(width):
                pull -= moments[i, j] * weights[j]
            curvature = moments[i, i] + ridge
            weights[i] = min(max(weights[i] + (pull + curvature // 2) // curvature, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)
