"""The one form into which every reader puts a picture, and the steps that readers share on the way there."""

import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from codec.errors import CodecError, CodecWarning
from codec.limits import Limits
from codec.pictures.metadata import Metadata, pack_density, unpack_density

FULL_RANGE = bytes([16])
"""`Metadata.bits` of a picture whose file says that 65,535 is white, however dark the picture is."""


@dataclass(frozen=True)
class Samples:
    """A picture's true samples, and what they mean."""

    values: np.ndarray
    """Height, width and components, in the source's own type. Light grows with the value, and alpha is straight."""
    metadata: Metadata = field(default_factory=Metadata)
    """Its mode is "I" or "F" where the values are neither uint8 nor uint16, whatever the number of components."""
    orientation: int = 1
    """The turn that shows the picture upright, as EXIF numbers it."""

    @classmethod
    def of(cls, values: np.ndarray, mode: str = "", orientation: int = 1, **parts: bytes) -> "Samples":
        values = np.atleast_3d(values.astype(values.dtype.newbyteorder("="), copy=False))
        if values.dtype not in (np.uint8, np.uint16):
            mode = "F" if values.dtype.kind == "f" else "I"
        return cls(values, Metadata(mode, **parts), orientation)

    def described(self, **parts: Any) -> "Samples":
        return replace(self, metadata=replace(self.metadata, **parts))

    def upright(self) -> "Samples":
        turn, turned = self.orientation, self
        if turn in (5, 6, 7, 8):
            densities = {name: unpack_density(getattr(self.metadata, name)) for name in ("resolution", "aspect")}
            swapped = {name: pack_density(*pair[::-1]) for name, pair in densities.items() if pair}
            turned = replace(self, values=self.values.swapaxes(0, 1)).described(**swapped)
        values = turned.values[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
        return Samples(values, turned.metadata)

    def full_range(self) -> np.ndarray:
        """The values, with the white of a file of 10, 12 or 14 bits moved to 65,535."""
        return widen(self.values, (1 << self.metadata.bits[0]) - 1) if self.metadata.bits else self.values


class Wanted(NamedTuple):
    """What the caller asks of a reader."""

    frame: int | None
    keep_metadata: bool
    limits: Limits

    def choose(self, count: int, whole: str, parts: str = "frames") -> int:
        """Which of the `count` pictures in a file to read. `whole` and `parts` name them in a refusal."""
        if self.frame is None:
            if count > 1:
                raise CodecError(f"this {whole} has {count} {parts}; choose one with frame=N or --frame N")
            return 0
        if not isinstance(self.frame, Integral) or not 0 <= int(self.frame) < count:
            raise CodecError(f"there is no frame {self.frame!r}: the picture has frames 0 to {count - 1}")
        return int(self.frame)


class Found(NamedTuple):
    """A picture of which only the header has been read. Its size is the stored one, before any turn or crop."""

    width: int
    height: int
    read: Callable[[], Samples]


def locate(frame: int, counts: Iterable[int]) -> tuple[int, int]:
    """Which of several stacks, of so many frames each, holds `frame`, and its place in that stack."""
    starts = [0, *accumulate(counts)]
    stack = bisect_right(starts, frame) - 1
    return stack, frame - starts[stack]


def widen(values: np.ndarray, white: int | np.ndarray) -> np.ndarray:
    """Scale `white` to the greatest value of the type, which is uint8 or uint16."""
    greatest = np.iinfo(values.dtype).max
    if isinstance(white, int) and white == greatest:
        return values
    wide = np.minimum(values, white, dtype=np.uint32)
    wide *= greatest
    wide += white // 2
    wide //= white
    return wide.astype(values.dtype)


def unmultiplied(values: np.ndarray) -> np.ndarray:
    """Straight colour, from colour that was multiplied by the alpha in the last component."""
    straight = values.copy()
    for row in straight:
        colour, alpha = row[:, :-1], row[:, -1:]
        if values.dtype.kind == "f":
            np.divide(colour, alpha, out=colour, where=alpha > 0)
        else:
            colour[:] = widen(colour, np.maximum(alpha, 1))
    return straight


def unchecked(samples: str) -> CodecError:
    """The refusal of deep samples that Pillow would round, clip or misread."""
    return CodecError(f"{samples} are not read, since their sign, offset or scale could be wrong; save them as TIFF")


def warn_dropped(part: str) -> None:
    warnings.warn(f"the picture is kept, but its {part} is dropped", CodecWarning, stacklevel=2)
