"""The scale on which errors are measured: values as they are, or their logarithm for HDR."""

import math
from dataclasses import dataclass

import numpy as np

from codec import CodecError

_KNEE_BELOW_MEAN = 32  # darker values are mostly noise, which a pure logarithm would magnify
GAMMA = 2.2
_HEADROOM = 1.25  # the peak comes from a sample, so HDR values may pass it
_MOST_RANGE = 1e12
_LEAST_PEAK, _MOST_PEAK = 1e-20, 1e30


@dataclass(frozen=True)
class Domain:
    peak: float = 1.0
    """The value that maps to 1."""
    knee: float = 0.0
    """Where the scale turns from linear to logarithmic; 0 if it never does."""
    white: float = 1.0
    """The value that a display shows as white."""

    def __post_init__(self) -> None:
        in_range = all(_LEAST_PEAK <= value <= _MOST_PEAK for value in (self.peak, self.white))
        if not (in_range and (self.knee == 0 or self.peak / _MOST_RANGE <= self.knee <= self.peak)):
            raise CodecError(f"the material's values are out of range: they peak at {self.peak:g}")

    @classmethod
    def of(cls, sample: np.ndarray, hdr: bool) -> "Domain":
        peak = float(sample.max()) or 1.0
        if not hdr:
            return cls(max(peak, 1), 0, max(peak, 1))
        some = sample.ravel()[:: sample.size >> 20 | 1]
        knee = max(some.mean(dtype=np.float64) / _KNEE_BELOW_MEAN, 2 * peak / _MOST_RANGE)
        return cls(peak, float(np.float32(knee)), float(np.quantile(some, 0.995)) or peak)

    @property
    def hdr(self) -> bool:
        return self.knee > 0

    @property
    def ceiling(self) -> float:
        return _HEADROOM if self.hdr else 1.0

    @property
    def span(self) -> float:
        return math.log1p(self.peak / self.knee)

    def compress(self, values: np.ndarray) -> np.ndarray:
        """Onto the scale from 0 to 1, in place."""
        if self.hdr:
            values /= self.knee
            values += 1
            np.log(values, out=values)
            values /= self.span
        elif self.peak != 1:
            values /= self.peak
        return values

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Back to the source's units. Whatever a hostile decoder computed, the result is finite."""
        values = np.fmin(np.fmax(values, 0), self.ceiling)
        return np.expm1(values * self.span) * self.knee if self.hdr else values * self.peak

    def display(self, values: np.ndarray) -> np.ndarray:
        """From the source's units to 8 bits. HDR values are linear light, so they get a gamma."""
        shown = np.minimum(values, self.white) / self.white
        return np.rint(255 * (shown ** (1 / GAMMA) if self.hdr else shown)).astype(np.uint8)
