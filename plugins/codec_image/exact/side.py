"""What the header says of a picture's true samples. docs/format-exact.md has the layout."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from codec.errors import DamagedStreamError
from codec_image.exact.scale import Scale

_HAS_ALPHA, _COLOUR_SCALE, _ALPHA_SCALE, _UNUSED = 1, 2, 4, 8
_PINNED_SHIFT = 4


@dataclass(frozen=True)
class Side:
    components: int
    colour: Scale
    alpha: Scale | None
    pins: dict[int, np.ndarray]
    """For each component that has pinned samples, in rising order, their two commonest values."""

    @property
    def dtype(self) -> np.dtype:
        return self.colour.dtype

    @property
    def parts(self) -> list[tuple[slice, Scale]]:
        """The components that share a scale, and that scale."""
        colours = self.components - (self.alpha is not None)
        alpha = [(slice(colours, colours + 1), self.alpha)] if self.alpha else []
        return [(slice(0, colours), self.colour), *alpha]

    @property
    def lossy_components(self) -> int:
        """Alpha that the pins give entirely is kept from the lossy model."""
        return self.components - bool(self.alpha and self.alpha.is_constant)

    @property
    def lossy_depth(self) -> int:
        return 8 if self.dtype == np.uint8 else 16

    def scale_of(self, component: int) -> Scale:
        return self.alpha if self.alpha and component == self.components - 1 else self.colour

    def to_bytes(self) -> bytes:
        flags, values = _HAS_ALPHA * bool(self.alpha), []
        for flag, (_, scale) in zip((_COLOUR_SCALE, _ALPHA_SCALE), self.parts, strict=False):
            if not scale.is_full:
                flags |= flag
                values.append(np.array(astuple(scale), self.dtype))
        flags |= sum(1 << _PINNED_SHIFT + component for component in self.pins)
        stored = self.dtype.newbyteorder(">")
        return bytes([flags]) + b"".join(part.astype(stored).tobytes() for part in [*values, *self.pins.values()])

    @classmethod
    def split(cls, data: bytes, components: int, dtype: np.dtype) -> tuple[Self, bytes]:
        """Read the start of side information that may be hostile. The rest of it is the lossy model's."""
        flags, at = data[0] if data else _UNUSED, 1
        alpha_flags = _HAS_ALPHA | _ALPHA_SCALE
        is_misplaced = flags & alpha_flags and (components % 2 or not flags & _HAS_ALPHA)
        if flags & _UNUSED or is_misplaced or flags >> _PINNED_SHIFT + components:
            raise DamagedStreamError("the stream is damaged: its side information does not suit its components")

        def take(count: int) -> np.ndarray:
            nonlocal at
            start, at = at, at + count * dtype.itemsize
            if at > len(data):
                raise DamagedStreamError("the stream is damaged: its side information is too short")
            return np.frombuffer(data, dtype.newbyteorder(">"), count, start).astype(dtype)

        def scale(flag: int) -> Scale:
            if flags & flag:
                return Scale.checked(take(4))
            if dtype not in (np.uint8, np.uint16):
                raise DamagedStreamError(f"the stream is damaged: its samples of {dtype} have no scale")
            return Scale.full(dtype)

        colour, alpha = scale(_COLOUR_SCALE), scale(_ALPHA_SCALE) if flags & _HAS_ALPHA else None
        pins = {component: take(2) for component in range(components) if flags >> _PINNED_SHIFT + component & 1}
        return cls(components, colour, alpha, pins), data[at:]
