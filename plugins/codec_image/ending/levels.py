"""How the samples of one component of a block are numbered, so that values which do not occur cost nothing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from codec.entropy import LaneEncoder, kernel_coders
from codec.errors import DamagedStreamError
from codec_image.ending.kernels.levels import WIDEST_GAP, code_levels, rank_keys
from codec_image.ending.kernels.numbers import code_field
from codec_image.ending.keys import from_keys, to_keys

_EXPONENT_BITS, _EXPONENT_ZERO = 12, 2048
_LARGEST_MULTIPLE = 2.0**53


@dataclass(frozen=True)
class Levels:
    """Numbers samples by their place in a list, or else as multiples of a power of two, or else by their keys."""

    values: np.ndarray
    """The list, which may be empty."""
    exponent: int | None = None

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def keys(cls, dtype: np.dtype) -> Self:
        return cls(np.empty(0, dtype))

    @classmethod
    def grid_of(cls, samples: np.ndarray) -> Self:
        """The coarsest grid that these samples lie on, if there is one."""
        keys = cls.keys(samples.dtype)
        if samples.dtype.kind != "f":
            ones = int(np.bitwise_or.reduce(to_keys(samples)))
            return replace(keys, exponent=(ones & -ones).bit_length() - 1) if ones and not ones & 1 else keys
        if not np.isfinite(samples).all() or not (largest := abs(samples).max()):
            return keys
        finest = int(np.frexp(largest)[1]) - np.finfo(samples.dtype).nmant - 1
        ones = int(np.bitwise_or.reduce(replace(keys, exponent=finest).numbers(samples)))
        grid = replace(keys, exponent=finest + (ones & -ones).bit_length() - 1)
        return grid if grid.samples(grid.numbers(samples)).tobytes() == samples.tobytes() else keys

    def listed(self, samples: np.ndarray, noise: float = np.inf) -> Self:
        """The list of these samples if it may save more than it costs. Gaps save nothing beyond the `noise`."""
        if samples.dtype == np.uint8:
            counts = np.bincount(samples)
            keys = np.flatnonzero(counts)
            counts = counts[keys]
        else:
            keys, counts = np.unique(to_keys(samples), return_counts=True)
        listed = type(self)(from_keys(keys, samples.dtype))
        if len(keys) == 1:
            return listed
        if np.diff(keys).view(np.uint64).max() >= WIDEST_GAP:
            return self
        gaps = np.diff(self.numbers(listed.values))
        widths = (np.append(gaps[0], gaps) + np.append(gaps, gaps[-1])) / 2
        saved = ((counts - 1) * np.log2(np.minimum(widths, noise))).sum()
        return listed if saved > len(samples) / 32 and saved > listed.bits() else self

    def bits(self) -> int:
        encoder = LaneEncoder()
        with kernel_coders([encoder], encoding=True) as coders:
            self.code_list(len(self), coders)
        return 8 * len(encoder.finish())

    def code(self, most: int, coders: np.ndarray) -> Self:
        """These levels when encoding, and the stream's when decoding. After a cut they mean nothing."""
        if len(levels := self.code_list(most, coders)) or not code_field(self.exponent is not None, 1, coders):
            return levels
        exponent = code_field((self.exponent or 0) + _EXPONENT_ZERO, _EXPONENT_BITS, coders) - _EXPONENT_ZERO
        if self.values.dtype.kind != "f" and not 0 < exponent < 64 and not coders["stopped"][0]:
            raise DamagedStreamError("the stream is damaged: a block has a grid that no encoder wrote")
        return replace(levels, exponent=exponent)

    def code_list(self, most: int, coders: np.ndarray) -> Self:
        """`code` for the list alone, which has at `most` so many values."""
        keys = np.zeros(most, np.int64)
        keys[: len(self)] = to_keys(self.values)
        count = code_levels(keys, len(self), coders)
        if count == 0 or coders["stopped"][0]:
            return self
        values = from_keys(keys[:count], self.values.dtype)
        if count < 0 or (to_keys(values) != keys[:count]).any():
            raise DamagedStreamError("the stream is damaged: a block lists values that no encoder wrote")
        return type(self)(values)

    def numbers(self, samples: np.ndarray) -> np.ndarray:
        """Of the nearest levels, as a new and contiguous array of int64."""
        if self.exponent is not None and samples.dtype.kind == "f":
            with np.errstate(all="ignore"):
                multiples = np.nan_to_num(np.rint(np.ldexp(samples.astype(np.float64), -self.exponent)))
            return multiples.clip(-_LARGEST_MULTIPLE, _LARGEST_MULTIPLE).astype(np.int64, order="C")
        keys = to_keys(samples)
        if len(self):
            rank_keys(to_keys(self.values), keys.reshape(-1))
        return (keys >> self.exponent) + (keys >> self.exponent - 1 & 1) if self.exponent else keys

    def samples(self, numbers: np.ndarray) -> np.ndarray:
        if len(self):
            return self.values.take(numbers, mode="clip")
        if self.exponent is not None and self.values.dtype.kind == "f":
            with np.errstate(all="ignore"):
                return np.ldexp(numbers.astype(np.float64), self.exponent).astype(self.values.dtype)
        return from_keys(numbers << self.exponent if self.exponent else numbers, self.values.dtype)
