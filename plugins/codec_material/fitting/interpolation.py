"""Weights that carry an RTI capture's photographs to lights in between: a robust Gaussian process.

Kernels are judged by how well they predict each photograph from the others, which has a closed form. A photograph that
is predicted far worse than its neighbours, such as a misfire, is trusted less.
"""

from itertools import product

import numpy as np

_SHAPES, _REACHES, _TRENDS = (1, 2), (0.2, 0.45, 0.8, 1.5), (0.01, 0.3, 3)
_NOISES = (0.001, 0.01, 0.1, 0.3, 1)
_ROUNDS, _AVERAGED = 3, 8
_NEIGHBOURHOOD, _OUTLIER = 0.5, 3


def interpolation_weights(lights: np.ndarray, gram: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Photographs by queries. `gram` holds the mean product of each two photographs."""
    lights = lights.astype(np.float64)
    cosines = lights @ lights.T
    candidates = list(product(product(_SHAPES, _REACHES, _TRENDS), _NOISES))
    nearness = _kernel(cosines, 2, _NEIGHBOURHOOD, 0)
    doubt = np.zeros(len(lights))

    def covariance(kernel: tuple[int, float, float], noise: float) -> np.ndarray:
        return _kernel(cosines, *kernel) + np.diag(noise + doubt * (noise + 0.1))

    def log_errors(kernel: tuple[int, float, float], noise: float) -> np.ndarray:
        precision = np.linalg.inv(covariance(kernel, noise))
        misses = precision / np.diag(precision)
        return np.log(np.maximum((gram @ misses * misses).sum(0), 1e-12))

    for _ in range(_ROUNDS):
        candidates.sort(key=lambda candidate: log_errors(*candidate).mean())
        errors = log_errors(*candidates[0])
        doubt = np.maximum(np.exp(errors - nearness @ errors / nearness.sum(1)) / _OUTLIER - 1, 0)
    best = candidates[:_AVERAGED]
    return np.mean([np.linalg.solve(covariance(*each), _kernel(lights @ queries.T, *each[0])) for each in best], 0)


def _kernel(cosines: np.ndarray, shape: int, reach: float, trend: float) -> np.ndarray:
    distances = np.sqrt(np.maximum(2 - 2 * cosines, 0))
    return np.exp(-((distances / reach) ** shape)) + trend * (1 + cosines) ** 2
