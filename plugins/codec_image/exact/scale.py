"""Between a picture's true samples and the levels of 8 or 16 bits that the lossy model codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from codec.errors import DamagedStreamError
from codec.pictures.ranges import LARGEST_ORDINARY, TOP, bits_of, distance, row_bands, stretch


@dataclass(frozen=True)
class Scale:
    """Of a picture's colours, or of its alpha. The four values have the picture's type."""

    low: Any
    """The value of the lowest level."""
    high: Any
    least: Any
    """No ordinary sample is below this, at any cut."""
    greatest: Any

    @classmethod
    def full(cls, dtype: np.dtype) -> Self:
        """Of unsigned samples that are their own levels."""
        return cls(*np.array([0, np.iinfo(dtype).max] * 2, dtype))

    @classmethod
    def checked(cls, values: np.ndarray) -> Self:
        """From four values that may be hostile."""
        scale = cls(*values)
        is_ordered = scale.low <= scale.least <= scale.greatest <= scale.high
        if not (is_ordered and max(abs(float(scale.low)), abs(float(scale.high))) <= LARGEST_ORDINARY):
            raise DamagedStreamError("the stream is damaged: the scale of its samples is impossible")
        if values.dtype == np.uint8 and not scale._is_identity:
            raise DamagedStreamError("the stream is damaged: it stretches samples of 8 bits")
        return scale

    @property
    def dtype(self) -> np.dtype:
        return self.low.dtype

    @property
    def is_constant(self) -> bool:
        """Whether all ordinary samples are `least`, so that nothing needs to be coded for them."""
        return bool(self.least == self.greatest)

    @property
    def is_full(self) -> bool:
        """Whether the samples are their own levels, and every value of their type is ordinary."""
        return self._is_identity and (self.least, self.greatest) == (self.low, self.high)

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Which values lie on the scale."""
        return (values >= self.low) & (values <= self.high)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Which samples are not ordinary."""
        if self.is_constant:
            return bits_of(values) != bits_of(np.array(self.least))
        return ~((values >= self.least) & (values <= self.greatest))

    def levels(self, values: np.ndarray) -> np.ndarray:
        """What the lossy model codes. It may be `values` itself."""
        if self.is_constant:
            return np.zeros(values.shape, np.uint8 if self.dtype == np.uint8 else np.uint16)
        return values if self._is_identity else stretch(values, self.low, self.high)

    def restore(self, levels: np.ndarray, values: np.ndarray) -> None:
        """Write the ordinary values for which `levels` stand into `values`, which may be the same array."""
        if self.is_full:
            values[...] = levels
        else:
            look_up(self._table, levels, values)

    def confine(self, values: np.ndarray) -> None:
        """Move the samples that are not ordinary to the nearest value that is. The others keep every bit."""
        if not self.is_full:
            for rows in row_bands(values):
                np.copyto(values[rows], self.greatest, where=values[rows] > self.greatest)
                np.copyto(values[rows], self.least, where=self.outside(values[rows]))

    @property
    def _is_identity(self) -> bool:
        return self.dtype in (np.uint8, np.uint16) and (self.low, self.high) == (0, np.iinfo(self.dtype).max)

    @cached_property
    def _table(self) -> np.ndarray:
        """The value of each level. The ending corrects these, so every machine must find the same."""
        top = 255 if self.dtype == np.uint8 else TOP
        if self.dtype.kind == "f":
            step = float(distance(self.high, self.low)) / top
            values = np.minimum(np.arange(top + 1) * step + float(self.low), float(self.high)).astype(self.dtype)
        else:
            levels, (whole, rest) = np.arange(top + 1, dtype=np.uint64), divmod(int(self.high) - int(self.low), top)
            offsets = levels * whole + (levels * rest + top // 2) // top
            values = offsets.astype(self.dtype) + self.low  # which wraps round to the right value
        self.confine(values)
        return values


def look_up(table: np.ndarray, levels: np.ndarray, values: np.ndarray) -> None:
    """A few rows at a time, since numpy widens an index to 64 bits."""
    for rows in row_bands(levels):
        values[rows] = table.take(levels[rows])
