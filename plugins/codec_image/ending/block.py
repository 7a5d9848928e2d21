"""One block of the picture, as its coders see it."""

from typing import NamedTuple

import numpy as np

from codec_image.ending.kernels.causal import MARGIN
from codec_image.ending.kernels.state import FRACTION_BITS, LARGEST_BASE
from codec_image.ending.levels import Levels

Area = tuple[slice, slice]
"""Rows and columns."""

INSIDE: Area = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


class Block(NamedTuple):
    """Each array has rows, columns and components."""

    samples: np.ndarray
    """A view of the best samples so far, which coding changes."""
    base: np.ndarray
    """With a margin. That of 8-bit samples is from 0 to `LARGEST_BASE`, since kernels index by it."""
    wanted: np.ndarray
    """Which samples are coded."""
    truth: np.ndarray | None


class Plan(NamedTuple):
    """What the first layer says of one component of a block, and the later ones need."""

    levels: Levels
    shift: int = 0
    """How many low bits the causal coder leaves to the later layers."""


def rounded(base: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The samples that a base stands for."""
    if dtype != np.uint8:
        return base
    return (base.clip(np.int16(0), np.int16(LARGEST_BASE)) + (1 << FRACTION_BITS - 1) >> FRACTION_BITS).astype(np.uint8)


def with_margin(array: np.ndarray, area: Area) -> np.ndarray:
    """A copy of an area and what is around it. Beyond the array, its edges repeat."""
    spans = [(span.start - MARGIN, span.stop + MARGIN) for span in area]
    part = array[tuple(slice(max(start, 0), stop) for start, stop in spans)]
    for axis, (start, stop) in enumerate(spans):
        if part.shape[axis] < stop - start:
            part = part.take(np.arange(start, stop) - max(start, 0), axis, mode="clip")
    return np.ascontiguousarray(part)
