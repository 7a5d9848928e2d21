"""The colour models of factorised .btf files. Each may overwrite its array of directions, channels and texels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

RGB, LOG_RGB = 0, 12
_EPSILON = np.float32(1e-5)
_XYZ_D65_TO_RGB = [[3.0799, -0.9209, 0.0529], [-1.5372, 1.8758, -0.2040], [-0.5429, 0.0452, 1.1510]]


def affine(matrix: ArrayLike, offset: ArrayLike, stored: np.ndarray) -> np.ndarray:
    """Each stored triple as a row vector, times `matrix`, plus `offset`."""
    return np.asarray(matrix, np.float32).reshape(3, 3).T @ stored + np.asarray(offset, np.float32).reshape(-1, 1)


_yuv = partial(affine, [[1.0, 1, 1], [0, -0.39465, 2.03211], [1.13983, -0.5806, 0]], 0)


def _exp(stored: np.ndarray) -> np.ndarray:
    np.exp(stored, out=stored)
    stored -= _EPSILON
    return stored


def _log_y(stored: np.ndarray) -> np.ndarray:
    _exp(stored[:, 0])
    return _yuv(stored)


def _log_yuv(stored: np.ndarray) -> np.ndarray:
    chroma = stored[:, 1:]
    chroma[:] = np.sign(chroma) * _EPSILON * np.exp(np.abs(chroma))
    return _log_y(stored)


def _log_y_relative_uv(stored: np.ndarray) -> np.ndarray:
    stored[:, 1:] *= np.exp(stored[:, :1])
    return _log_y(stored)


def _lab(stored: np.ndarray) -> np.ndarray:
    """CIELAB under D65, to linear sRGB."""
    roots = affine([[1 / 116] * 3, [1 / 500, 0, 0], [0, 0, -1 / 200]], 16 / 116, stored)
    return affine(_XYZ_D65_TO_RGB, 0, np.where(roots > 6 / 29, roots**3, 108 / 841 * (roots - 4 / 29)))


MODELS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    RGB: lambda stored: stored,
    1: _yuv,
    2: _lab,
    4: partial(affine, [[1, 1, 1], [1, 0, -1], [-1, 1, -1]], 0),
    9: _log_y,
    10: _log_yuv,
    11: _log_y_relative_uv,
    LOG_RGB: _exp,
}
