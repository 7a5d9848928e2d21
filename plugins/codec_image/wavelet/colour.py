"""The colour transform: a rotation fitted to each picture, and the mean of each sample."""

import math
from dataclasses import dataclass

import numpy as np

from codec.errors import DamagedStreamError
from codec.support.threads import parallel_map
from codec_image.wavelet.kernels.pixels import COMPOSE_BITS, MATRIX_BITS, compose_8, compose_16, project_8, project_16

_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_FIT_SAMPLES = 1 << 12
_ROWS_AT_A_TIME = 128
_BYTE_TO_FULL = 257  # 255 * 257 = 65,535


@dataclass(frozen=True)
class ColourTransform:
    means: bytes
    """One byte a component."""
    axes: bytes
    """For a colour picture, the first two axes as three signed bytes each."""

    @classmethod
    def fit(cls, pixels: np.ndarray) -> "ColourTransform":
        """Principal axes of the differences between nearby pixels, which is where the bits go."""
        height, width, components = pixels.shape
        spacing = max(1, math.isqrt(height * width // _FIT_SAMPLES)) | 1
        samples = pixels[::spacing, ::spacing]
        means = np.rint(samples.mean((0, 1)) * 255 / np.iinfo(pixels.dtype).max).astype(np.uint8).tobytes()
        if components < 3:
            return cls(means, b"")
        others = pixels[min(1, height - 1) :: spacing, min(2, width - 1) :: spacing, :3]
        changes = (others.astype(np.float64) - samples[: len(others), : others.shape[1], :3]).reshape(-1, 3)
        # Bits grow more slowly than energy, so large differences are weighted down.
        changes /= (1 + np.einsum("ij,ij->i", changes, changes))[:, None] ** 0.25
        scatter = np.einsum("ij,ik->jk", changes, changes)
        scatter += (1e-9 + 1e-5 * scatter.trace()) * _OPPONENT.T @ np.diag([3, 2, 1]) @ _OPPONENT  # settles ties
        axes = np.linalg.eigh(scatter)[1].T[:0:-1]
        axes *= np.where((axes * _OPPONENT[:2]).sum(1, keepdims=True) < 0, -1, 1) / abs(axes).max(1, keepdims=True)
        return cls(means, np.rint(127 * axes).astype(np.int8).tobytes())

    def matrix(self) -> np.ndarray:
        """Orthonormal rows in fixed point, worked out in integers."""
        matrix = np.eye(len(self.means), dtype=np.int64) << MATRIX_BITS
        if self.axes:
            first, towards = np.frombuffer(self.axes, np.int8).astype(np.int64).reshape(2, 3)
            third = np.cross(first, towards)
            if not third.any():
                raise DamagedStreamError("the stream is damaged: its colour axes are parallel")
            for row, axis in enumerate((first, np.cross(third, first), third)):
                length = math.isqrt(int(axis @ axis) << 32)
                matrix[row, :3] = ((axis << MATRIX_BITS + 17) + length) // (2 * length)
        return matrix

    def component(self, pixels: np.ndarray, index: int) -> np.ndarray:
        axis = self.matrix()[index]
        offset = (1 << MATRIX_BITS - 1) - int(axis @ self._full_means())
        component = np.empty(pixels.shape[:2], np.int32)
        project, gain = (project_8, _BYTE_TO_FULL) if pixels.itemsize == 1 else (project_16, 1)
        project(np.ascontiguousarray(pixels).reshape(len(pixels), -1), axis * gain, offset, component)
        return component

    def pixels(self, components: np.ndarray, depth: int) -> np.ndarray:
        count, height, width = components.shape
        compose, peak = compose_8 if depth == 8 else compose_16, (1 << depth) - 1
        gain = round((1 << 16) * peak / 65535 * 256)
        matrix = np.ascontiguousarray(self.matrix().T * gain >> 8)
        offsets = (self._full_means() * peak // 65535 << COMPOSE_BITS) + (1 << COMPOSE_BITS - 1)
        pixels = np.empty((height, width * count), f"u{depth // 8}")

        def compose_rows(top: int) -> None:
            compose(components, top, matrix, offsets, pixels[top : top + _ROWS_AT_A_TIME])

        parallel_map(compose_rows, range(0, height, _ROWS_AT_A_TIME))
        return pixels.reshape(height, width, count)

    def _full_means(self) -> np.ndarray:
        return np.frombuffer(self.means, np.uint8).astype(np.int64) * _BYTE_TO_FULL
