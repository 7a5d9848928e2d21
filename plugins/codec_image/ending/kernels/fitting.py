"""The encoder's fit of a predictor. Its floats are added in one order, so every machine writes the same stream."""

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import Int64_1D, Int64_2D
from codec.compiled.vector import Pointer, pointer, stack
from codec_image.ending.kernels.causal import LARGEST_WEIGHT, TERMS, WEIGHT_BITS

_ROUNDS = 2
_COLUMNS = TERMS + 1
_MOMENTS = TERMS * _COLUMNS


@kernel
def fit_weights(rows: Int64_2D, floor: int, weights: Int64_1D) -> None:
    """Least squares over rows of terms and a target, reweighted so that large errors count as little as they cost.

    Errors under `floor` all count alike.
    """
    moments, solution, values = stack(np.float64, _MOMENTS), stack(np.float64, TERMS), stack(np.float64, _COLUMNS)
    for turn in range(_ROUNDS):
        for at in range(_MOMENTS):
            moments[at] = 0
        for row in rows:
            for column in range(_COLUMNS):
                values[column] = row[column]
            size = _error(values, solution) if turn else abs(values[TERMS]) + abs(values[0]) + abs(values[1])
            importance = 1 / ((size + floor) * (size + floor))
            for term in range(TERMS):
                factor = importance * values[term]
                for column in range(_COLUMNS):
                    moments[term * _COLUMNS + column] += factor * values[column]
        _solve(moments, solution)
    for term in range(TERMS):
        scaled = solution[term] * (1 << WEIGHT_BITS)
        weights[term] = int(scaled + LARGEST_WEIGHT + 0.5) - LARGEST_WEIGHT if abs(scaled) < LARGEST_WEIGHT else 0


@inline
def _error(values: Pointer, solution: Pointer) -> float:
    error = values[TERMS]
    for term in range(TERMS):
        error -= solution[term] * values[term]
    return abs(error)


@helper
def _solve(moments: Pointer, solution: Pointer) -> None:
    """Gauss-Jordan. A slight ridge keeps the matrix positive definite, so it needs no pivoting."""
    for term in range(TERMS):
        moments[term * _COLUMNS + term] += 1e-8 * moments[term * _COLUMNS + term] + 1e-2
    for term in range(TERMS):
        pivot = pointer(moments, term * _COLUMNS)
        for other in range(TERMS):
            row = pointer(moments, other * _COLUMNS)
            factor = 0.0 if other == term else row[term] / pivot[term]
            for column in range(_COLUMNS):
                row[column] -= factor * pivot[column]
    for term in range(TERMS):
        solution[term] = moments[term * _COLUMNS + TERMS] / moments[term * _COLUMNS + term]
