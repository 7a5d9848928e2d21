"""The colour transform of streams for the eye: brightness, blue and red, from the responses of the cones."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np

from codec.support.threads import parallel_map
from codec_image.wavelet.colour import BYTE_TO_FULL, ColourTransform, means_and_scatter
from codec_image.wavelet.kernels.opsin import (
    BIAS,
    BLACK,
    CUBES,
    CURVE_BITS,
    LIGHT_BITS,
    SEGMENT_BITS,
    WHITE,
    push_ends,
    to_display,
    to_responses,
)
from codec_image.wavelet.kernels.pixels import MATRIX_BITS

OPPONENT = np.array([[0.5, 0.5, 0], [-0.5, -0.5, 1], [8, -8, 0]])
"""From the responses to brightness, blue and red."""

_FROM_OPPONENT = np.array([[1, 0, 1 / 16], [1, 0, -1 / 16], [1, 1, 0]])
# Each row of both sums to 1, so that grey stays grey.
_TO_CONES = np.array([[19661, 40763, 5112], [15073, 45351, 5112], [15953, 13420, 36163]])
_FROM_CONES = np.array([[722914, -646587, -10791], [-213221, 289548, -10791], [-239783, 177786, 127533]])
_SLOPE_BITS = 5
_GLIMPSE, _FEWEST_PURE = 8, 0.01  # pixels between those that are looked at, and a share of them
_STRIP = 128  # rows


@dataclass(frozen=True)
class Opsin(ColourTransform):
    """`axes` is three signed slopes: of blue on brightness, and of red on both. What they predict is left out."""

    AXIS_BYTES: ClassVar[int] = 3

    @classmethod
    def fit(cls, pixels: np.ndarray) -> tuple[Self, np.ndarray]:
        responses, table = pixels[..., :3].astype(np.uint16, order="C"), _light_of_levels(np.iinfo(pixels.dtype).max)
        strips = (responses[top : top + _STRIP].reshape(-1) for top in range(0, len(responses), _STRIP))
        parallel_map(lambda strip: to_responses(strip, table, _TO_CONES, _response_curve()), strips)
        if np.isin(responses[::_GLIMPSE, ::_GLIMPSE, 0], (BLACK, WHITE)).mean() > _FEWEST_PURE:
            push_ends(responses, np.empty(pixels.shape[:2], np.uint8))
        if pixels.shape[2] > 3:
            responses = np.dstack([responses, pixels[..., 3:] * np.uint16(BYTE_TO_FULL if pixels.itemsize == 1 else 1)])
        means, scatter = means_and_scatter(responses)
        root = np.linalg.cholesky(OPPONENT @ scatter @ OPPONENT.T + BYTE_TO_FULL * np.eye(3))
        slopes = (root / root.diagonal())[np.tril_indices(3, -1)]
        return cls(means, np.rint(slopes * (1 << _SLOPE_BITS)).clip(-127, 127).astype(np.int8).tobytes()), responses

    def matrix(self) -> np.ndarray:
        """All of these numbers are short binary fractions, so floats hold them exactly."""
        below = self._slopes()
        return self._in_fixed_point((np.eye(3) - below + below @ below) @ OPPONENT)

    def inverse(self) -> np.ndarray:
        return self._in_fixed_point(_FROM_OPPONENT @ (np.eye(3) + self._slopes()))

    def compose(self, components: np.ndarray, top: int, left: int, pixels: np.ndarray) -> None:
        wide = np.empty(pixels.shape, np.uint16)
        super().compose(components, top, left, wide)
        colours, greatest = np.ascontiguousarray(wide[..., :3]), np.iinfo(pixels.dtype).max
        to_display(colours.reshape(-1), _FROM_CONES, _level_curve(greatest))
        pixels[..., :3] = colours
        pixels[..., 3:] = (wide[..., 3:] * np.uint32(greatest) + 32767) // 65535

    def _slopes(self) -> np.ndarray:
        blue, red, red_on_blue = np.frombuffer(self.axes, np.int8).tolist()
        return np.array([[0, 0, 0], [blue, 0, 0], [red, red_on_blue, 0]]) / (1 << _SLOPE_BITS)

    def _in_fixed_point(self, colours: np.ndarray) -> np.ndarray:
        matrix = np.eye(len(self.means))
        matrix[:3, :3] = colours
        return (matrix * (1 << MATRIX_BITS)).astype(np.int64)


@cache
def _light_of_levels(top: int) -> np.ndarray:
    """The transfer curve of sRGB."""
    levels = np.arange(top + 1) / top
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return np.rint(light * (1 << LIGHT_BITS)).astype(np.int32)


@cache
def _level_curve(top: int) -> np.ndarray:
    light = _knots()
    return _points(top * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055))


@cache
def _response_curve() -> np.ndarray:
    return _points(np.cbrt(_knots() * (CUBES[1] - CUBES[0]) + CUBES[0]) - BIAS)


def _knots() -> np.ndarray:
    """The light at each point of a curve, where white is 1."""
    octave, segment = np.divmod(np.arange((LIGHT_BITS << SEGMENT_BITS) + 2), 1 << SEGMENT_BITS)
    return (np.ldexp(1 + segment / (1 << SEGMENT_BITS), octave) - 1) / (1 << LIGHT_BITS)


def _points(values: np.ndarray) -> np.ndarray:
    return np.rint(values * (1 << CURVE_BITS)).astype(np.int32)
