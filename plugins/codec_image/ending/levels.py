"""The values that occur in one component of a block."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from codec.entropy import LaneEncoder, kernel_coders
from codec.errors import DamagedStreamError
from codec_image.ending.kernels.levels import WIDEST_GAP, code_levels, rank_keys
from codec_image.ending.keys import from_keys, to_keys


@dataclass(frozen=True)
class Levels:
    """Numbers samples by their place in a list or, if the list is empty, by their keys."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def none(cls, dtype: np.dtype) -> Self:
        return cls(np.empty(0, dtype))

    @classmethod
    def promising(cls, samples: np.ndarray, noise: float = np.inf) -> Self:
        """The list of these samples, if it may save more than it costs. Gaps save nothing beyond the `noise`."""
        if samples.dtype == np.uint8:
            counts = np.bincount(samples)
            keys = np.flatnonzero(counts)
            counts = counts[keys]
        else:
            keys, counts = np.unique(to_keys(samples), return_counts=True)
        levels, gaps = cls(from_keys(keys, samples.dtype)), np.diff(keys).view(np.uint64)
        if len(keys) == 1:
            return levels
        if gaps.max() < WIDEST_GAP:
            widths = (np.append(gaps[0], gaps) + np.append(gaps, gaps[-1])) / 2
            saved = (counts * np.log2(np.minimum(widths, noise))).sum()
            if saved > len(samples) / 32 and saved > 1.25 * levels.bits():
                return levels
        return cls.none(samples.dtype)

    def bits(self) -> int:
        encoder = LaneEncoder()
        with kernel_coders([encoder], encoding=True) as coders:
            self.code(len(self), coders)
        return 8 * len(encoder.finish())

    def code(self, most: int, coders: np.ndarray) -> Self:
        """These levels when encoding, and the stream's when decoding. After a cut they mean nothing."""
        keys = np.zeros(most, np.int64)
        keys[: len(self)] = to_keys(self.values)
        count = code_levels(keys, len(self), coders)
        if coders["stopped"][0]:
            return self
        values = from_keys(keys[:count], self.values.dtype)
        if count < 0 or (to_keys(values) != keys[:count]).any():
            raise DamagedStreamError("the stream is damaged: a block lists values that no encoder wrote")
        return type(self)(values)

    def numbers(self, samples: np.ndarray) -> np.ndarray:
        keys = to_keys(samples)
        if len(self):
            rank_keys(to_keys(self.values), keys.reshape(-1))
        return keys

    def samples(self, numbers: np.ndarray) -> np.ndarray:
        return self.values.take(numbers, mode="clip") if len(self) else from_keys(numbers, self.values.dtype)
