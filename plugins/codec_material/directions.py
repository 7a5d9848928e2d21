"""Directions are unit vectors: x points right, y up the picture and z out of the surface."""

import numpy as np
from numpy.typing import ArrayLike

from codec import CodecError

NORMAL = (0.0, 0.0, 1.0)
_SHORTEST = 1e-4


def from_angles(theta: ArrayLike, phi: ArrayLike) -> np.ndarray:
    """Radians from the normal, and radians from x towards y."""
    theta, phi = np.broadcast_arrays(np.asarray(theta, np.float64), np.asarray(phi, np.float64))
    if not (np.isfinite(theta).all() and np.isfinite(phi).all()):
        raise CodecError("an angle is NaN or infinite")
    return np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)


def unit(vectors: ArrayLike, name: str) -> np.ndarray:
    """Rows of length one. A direction below the horizon is lifted onto it."""
    try:
        rows = np.array(vectors, np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise CodecError(f"a {name} is three numbers (x, y, z): {error}") from error
    if rows.ndim != 2 or rows.shape[1] != 3:
        raise CodecError(f"a {name} is three numbers (x, y, z), not an array of shape {np.shape(vectors)}")
    rows[:, 2] = np.maximum(rows[:, 2], 0)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths >= _SHORTEST)).all():
        raise CodecError(f"a {name} is zero, not finite, or straight below the surface")
    return (rows / lengths).astype(np.float32)


def measured(vectors: ArrayLike, name: str) -> np.ndarray:
    """As `unit`, for a capture. Its directions may dip under the horizon, but far below it the axes must be wrong."""
    rows, given = unit(vectors, name), np.array(vectors, np.float64, ndmin=2)
    if (given[:, 2] < -0.5 * np.hypot(given[:, 0], given[:, 1])).any():
        raise CodecError(f"a {name} is behind the surface, but z must point at the camera")
    return rows


def spiral(count: int, lowest: float = 0.0) -> np.ndarray:
    """Directions spread evenly over the cap of the hemisphere above z = `lowest`."""
    turn = np.arange(count) + 0.5
    golden_angle = np.pi * (3 - np.sqrt(5))
    return from_angles(np.arccos(1 - turn / count * (1 - lowest)), turn * golden_angle).astype(np.float32)
