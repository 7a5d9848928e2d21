"""Measures of how far a decoded picture is from its original."""

import math

import numpy as np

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
    error = mse(original, decoded)
    return -10 * math.log10(error) if error else math.inf
