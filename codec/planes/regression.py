"""Least squares that learns as it goes, in integers alone, so that every machine predicts the same."""

import numpy as np
from numba import njit

WEIGHT_BITS = 12
_LARGEST_WEIGHT = 4 << WEIGHT_BITS
_MOST_ROWS = 1024  # of a batch: more would cost time and teach nothing
_SWEEPS = 8
_FADE_BITS = 4


@njit(cache=True, nogil=True)
def apply(weights: np.ndarray, features: np.ndarray) -> int:
    total = 0
    for i in range(len(features)):
        total += np.int64(weights[i]) * features[i]
    return (total + (1 << WEIGHT_BITS - 1)) >> WEIGHT_BITS


@njit(cache=True, nogil=True)
def learn(
    weights: np.ndarray,
    moments: np.ndarray,
    prior: np.ndarray,
    ridge: int,
    features: np.ndarray,
    targets: np.ndarray,
    importance: np.ndarray,
) -> None:
    """Add a batch to the normal equations in `moments`, and move `weights` towards their solution.

    Features and targets are under 2^14 and `importance` under 2^9, and the moments remember at most 2^13 rows. So a
    moment is under 2^42, and a row of them times the weights under 2^62.
    """
    rows, width = features.shape
    stride = (rows + _MOST_ROWS - 1) // _MOST_ROWS | 1  # odd, so that it does not keep to a few columns of the map
    batch = np.zeros_like(moments)
    for row in range(0, rows, stride):
        for i in range(width):
            weighted = np.int64(features[row, i]) * importance[row]
            for j in range(width):
                batch[i, j] += weighted * features[row, j]
            batch[i, -1] += weighted * targets[row]
    kept = 255 - rows // stride // 32
    for i in range(width):
        for j in range(moments.shape[1]):
            moments[i, j] = moments[i, j] * kept + batch[i, j] + 128 >> 8
    for _ in range(_SWEEPS):  # Gauss-Seidel, from the last solution
        for i in range(width):
            pull = (moments[i, -1] << WEIGHT_BITS) + ridge * (np.int64(prior[i]) - weights[i])
            for j in range(width):
                pull -= moments[i, j] * weights[j]
            curvature = moments[i, i] + ridge
            weights[i] = min(max(weights[i] + (pull + curvature // 2) // curvature, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)


class Regression:
    """A linear predictor that starts at `prior` and is held near it with the strength `ridge`."""

    def __init__(self, prior: list[float], ridge: int) -> None:
        self._prior = (np.array(prior) * (1 << WEIGHT_BITS)).astype(np.int32)
        self._ridge = ridge
        self._moments = np.zeros((len(prior), len(prior) + 1), np.int64)
        self.weights = self._prior.copy()

    def learn(self, features: np.ndarray, targets: np.ndarray, importance: np.ndarray) -> None:
        learn(self.weights, self._moments, self._prior, self._ridge, features, targets, importance)

    def fade(self) -> None:
        """Give what was learned little weight, because the data is about to change."""
        self._moments >>= _FADE_BITS
