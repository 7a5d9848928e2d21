"""Interpolation between the few lights of an RTI capture, by a Gaussian process.

Its kernel knows what radial basis functions do not: a surface looks alike under lights of equal elevation, and varies
most under those near the normal. What the process takes for noise in a photograph is added back close to that
photograph's own light, so every measured direction is reproduced.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MOST_KNOTS = 256
CONSTANT, GLARE_ANGLE, OWN_REACH = 10.0, 0.3, 0.05
_RIDGE = 0.01  # for photographs that share a light


class Kernel(NamedTuple):
    reach: float
    """Distance between unit vectors over which photographs stay alike."""
    ring_reach: float
    """The same for elevations, in radians."""
    rings: float
    """Weight of what depends on elevation alone."""
    slopes: float
    """Weight of what goes once round each ring, as the shading of a slope does."""
    fading: float
    """How fast variation falls towards the horizon."""
    glare: float
    """How much it rises at the normal."""

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        polar_a, polar_b = np.arccos(a[:, 2:].clip(0, 1)), np.arccos(b[:, 2].clip(0, 1))
        rings = _matern(abs(polar_a - polar_b) / self.ring_reach) * (self.rings + self.slopes * a[:, :2] @ b[:, :2].T)
        nearness = _matern(_distances(a, b) / self.reach)
        return CONSTANT + (nearness + rings) * self.amplitude(a)[:, None] * self.amplitude(b)

    def amplitude(self, lights: np.ndarray) -> np.ndarray:
        heights = lights[:, 2].clip(0, 1)
        glare = self.glare * np.exp(-np.square(np.arccos(heights) / GLARE_ANGLE))
        return np.exp(self.fading * (heights - 1)) * (1 + glare)


@dataclass(frozen=True)
class Knots:
    kernel: Kernel
    lights: np.ndarray
    noises: np.ndarray
    """The variance of each photograph that its neighbours do not share."""

    def covariances(self, lights: np.ndarray) -> np.ndarray:
        """Knots by `lights`."""
        knots, lights = self.lights.astype(np.float64), lights.astype(np.float64)
        own = np.square(np.maximum(1 - _distances(knots, lights) / OWN_REACH, 0))
        return self.kernel.between(knots, lights) + own * self.noises[:, None]

    @cached_property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariances(self.lights) + np.diag(_RIDGE * self.noises))

    def weights(self, lights: np.ndarray) -> np.ndarray:
        """How much each knot counts under each of `lights`."""
        return (self.precision @ self.covariances(lights)).astype(np.float32)


def _matern(distances: np.ndarray) -> np.ndarray:
    return (1 + distances) * np.exp(-distances)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.square(a).sum(1)[:, None] + np.square(b).sum(1) - 2 * a @ b.T, 0))
