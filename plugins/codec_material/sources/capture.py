"""What every reader gives: one surface, measured under many pairs of a light and a view."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from codec import CodecError, LimitError, Limits
from codec_material.directions import NORMAL, measured

MAX_DIRECTIONS = 1 << 17
"""Pairs of a light and a view. UBO2014 has 22,801."""
MAX_MEASUREMENTS = 1 << 36
"""Texels times directions. UBO2014 has 2^32."""
BLOCK_BYTES = 192 << 20


class Block(NamedTuple):
    directions: slice
    texels: slice
    """Positions in the list of texels that was asked for."""
    values: np.ndarray
    """Directions, RGB, texels. Integers run to their type's maximum."""


class Capture(ABC):
    """A source that is read in blocks, as often as needed, and is never held whole."""

    radiance = False
    """Whether the format says that values are linear light. Otherwise their range decides."""

    def __init__(self, height: int, width: int, lights: ArrayLike, views: ArrayLike | None, limits: Limits) -> None:
        self.height, self.width, self.texels = height, width, height * width
        self.lights = measured(lights, "light")
        views = measured(NORMAL if views is None else views, "view")
        if len(views) not in (1, len(self.lights)):
            raise CodecError(f"there are {len(self.lights)} lights but {len(views)} views; give one for each picture")
        self.views = np.broadcast_to(views, self.lights.shape)
        check_size(self.texels, len(self.lights), limits)

    @abstractmethod
    def blocks(self, texels: np.ndarray) -> Iterator[Block]:
        """Blocks that cover every direction at `texels`, which are rising values of row * width + column."""


class PictureCapture(Capture):
    """A source that stores one picture for each direction."""

    @abstractmethod
    def pictures(self) -> Iterator[np.ndarray]:
        """Height, width and RGB, in the order of the lights."""

    def blocks(self, texels: np.ndarray) -> Iterator[Block]:
        is_run = texels[-1] - texels[0] + 1 == len(texels)
        held: list[np.ndarray] = []
        first = 0

        def flush() -> Block:
            values = np.stack(held)
            held.clear()
            return Block(slice(first, first + len(values)), slice(0, len(texels)), values)

        for index, picture in enumerate(self.pictures()):
            if held and (picture.dtype != held[0].dtype or (len(held) + 1) * held[0].nbytes > BLOCK_BYTES):
                yield flush()
                first = index
            flat = picture.reshape(-1, 3)
            held.append((flat[texels[0] : texels[-1] + 1] if is_run else flat.take(texels, 0)).T.copy())
        yield flush()


def check_size(texels: int, directions: int, limits: Limits) -> None:
    if not texels or not directions:
        raise CodecError(f"the material is empty: it has {texels} texels and {directions} directions")
    limits.check("pixels", texels)
    if directions > MAX_DIRECTIONS:
        raise LimitError(f"{directions:,} pairs of a light and a view are over the limit of {MAX_DIRECTIONS:,}")
    if texels * directions > MAX_MEASUREMENTS:
        raise LimitError(f"{texels:,} texels in {directions:,} directions are over the limit of 2^36 measurements")


def as_floats(values: np.ndarray) -> np.ndarray:
    """A contiguous float32 copy in which an integer type's maximum is 1."""
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32, order="C")
    if values.dtype.kind == "u":
        floats *= np.float32(1 / np.iinfo(values.dtype).max)
    elif not (np.isfinite(floats.max()) and np.isfinite(floats.min())):
        raise CodecError("the material holds NaN or infinite values")
    else:
        np.maximum(floats, 0, out=floats)  # low-rank files undershoot in shadows
    return floats
