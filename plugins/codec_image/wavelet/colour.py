"""The colour transform: a rotation fitted to each picture, and the mean of each sample."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from codec.errors import DamagedStreamError
from codec_image.wavelet.kernels.pixels import (
    BYTE_MATRIX_BITS,
    MATRIX_BITS,
    compose_8,
    compose_16,
    project_8,
    project_16,
)

BYTE_TO_FULL = 257  # 255 * 257 = 65,535

_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_FIT_SAMPLES = 1 << 12


def means_and_scatter(pixels: np.ndarray) -> tuple[bytes, np.ndarray | None]:
    """A byte for each component's mean and, for colours, the scatter of the differences between nearby pixels.

    Those differences are where the bits go.
    """
    height, width, components = pixels.shape
    spacing = max(1, math.isqrt(height * width // _FIT_SAMPLES)) | 1
    samples = pixels[::spacing, ::spacing]
    means = np.rint(samples.mean((0, 1)) * 255 / np.iinfo(pixels.dtype).max).astype(np.uint8).tobytes()
    if components < 3:
        return means, None
    others = pixels[min(1, height - 1) :: spacing, min(2, width - 1) :: spacing, :3]
    changes = (others.astype(np.float64) - samples[: len(others), : others.shape[1], :3]).reshape(-1, 3)
    # Bits grow more slowly than energy, so large differences are weighted down.
    changes /= (1 + np.einsum("ij,ij->i", changes, changes))[:, None] ** 0.25
    return means, np.einsum("ij,ik->jk", changes, changes)


@dataclass(frozen=True)
class ColourTransform:
    means: bytes
    """One byte a component."""
    axes: bytes
    """For a colour picture, the first two axes as three signed bytes each."""

    AXIS_BYTES: ClassVar[int] = 6

    @classmethod
    def fit(cls, pixels: np.ndarray) -> tuple[Self, np.ndarray]:
        """The transform for a picture, and the samples that `component` takes. The axes are the principal ones."""
        means, scatter = means_and_scatter(pixels)
        if scatter is None:
            return cls(means, b""), pixels
        scatter += (1e-9 + 1e-5 * scatter.trace()) * _OPPONENT.T @ np.diag([3, 2, 1]) @ _OPPONENT  # settles ties
        axes = np.linalg.eigh(scatter)[1].T[:0:-1]
        axes *= np.where((axes * _OPPONENT[:2]).sum(1, keepdims=True) < 0, -1, 1) / abs(axes).max(1, keepdims=True)
        return cls(means, np.rint(127 * axes).astype(np.int8).tobytes()), pixels

    def matrix(self) -> np.ndarray:
        """Orthonormal rows in fixed point, worked out in integers."""
        matrix = np.eye(len(self.means), dtype=np.int64) << MATRIX_BITS
        if self.axes:
            first, towards = np.frombuffer(self.axes, np.int8).reshape(2, 3).tolist()
            third = _cross(first, towards)
            if not any(third):
                raise DamagedStreamError("the stream is damaged: its colour axes are parallel")
            for row, axis in enumerate((first, _cross(third, first), third)):
                length = math.isqrt(sum(part * part for part in axis) << 32)
                matrix[row, :3] = [((part << MATRIX_BITS + 17) + length) // (2 * length) for part in axis]
        return matrix

    def inverse(self) -> np.ndarray:
        return self.matrix().T

    def component(self, pixels: np.ndarray, index: int) -> np.ndarray:
        axis = self.matrix()[index]
        offset = (1 << MATRIX_BITS - 1) - int(axis @ self._full_means())
        component = np.empty(pixels.shape[:2], np.int32)
        project, gain = (project_8, BYTE_TO_FULL) if pixels.itemsize == 1 else (project_16, 1)
        project(np.ascontiguousarray(pixels).reshape(len(pixels), -1), axis * gain, offset, component)
        return component

    def compose(self, components: np.ndarray, top: int, left: int, pixels: np.ndarray) -> None:
        """Fill `pixels`, which have 8 or 16 bits, from the part of `components` that begins at `top` and `left`."""
        compose = compose_8 if pixels.itemsize == 1 else compose_16
        compose(components, top, left, *self._inverses[pixels.itemsize], pixels.reshape(len(pixels), -1))

    @cached_property
    def _inverses(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The matrix and the offsets that give samples of one byte, and of two."""
        inverse, means = self.inverse(), self._full_means()
        to_bytes = inverse * round((1 << 24) / BYTE_TO_FULL) >> 8
        return {
            1: (np.ascontiguousarray(to_bytes), 2 * (means // BYTE_TO_FULL) + 1 << BYTE_MATRIX_BITS - 1),
            2: (np.ascontiguousarray(inverse), 2 * means + 1 << MATRIX_BITS - 1),
        }

    def _full_means(self) -> np.ndarray:
        return np.frombuffer(self.means, np.uint8).astype(np.int64) * BYTE_TO_FULL


def _cross(a: list[int], b: list[int]) -> list[int]:
    """numpy's takes as long as a thumbnail's pixels do."""
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
