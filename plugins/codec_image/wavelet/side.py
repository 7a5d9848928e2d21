"""What the header says of a picture's latents. docs/format-image.md has the layout."""

from dataclasses import dataclass
from typing import Self

from codec.errors import DamagedStreamError
from codec_image.wavelet.colour import ColourTransform
from codec_image.wavelet.gains import Gains
from codec_image.wavelet.opsin import Opsin
from codec_image.wavelet.weights import LEVELS

_OPENING = 4  # bytes: a nibble for each level, and one for the kind of stream
_PLAIN, _WITH_GAINS, _FOR_THE_EYE = range(3)


def colour_class(for_the_eye: bool, components: int) -> type[ColourTransform]:
    return Opsin if for_the_eye and components >= 3 else ColourTransform


@dataclass(frozen=True)
class Side:
    colour: ColourTransform
    planes: tuple[int, ...]
    """How many bit planes each level has, from level 1 on."""
    gains: Gains
    for_the_eye: bool

    def to_bytes(self) -> bytes:
        gains = self.gains.to_bytes()
        kind = _FOR_THE_EYE if self.for_the_eye else _WITH_GAINS if gains else _PLAIN
        nibbles = sum(count << 4 * index for index, count in enumerate((*self.planes, kind)))
        return nibbles.to_bytes(_OPENING, "little") + self.colour.means + self.colour.axes + gains

    @classmethod
    def from_bytes(cls, data: bytes, shape: tuple[int, ...]) -> Self:
        (*planes, kind), components = _nibbles(data), shape[2]
        transform = colour_class(kind == _FOR_THE_EYE, components)
        axes_at = _OPENING + components
        gains_at = axes_at + transform.AXIS_BYTES * (components >= 3)
        if kind > _FOR_THE_EYE or len(data) < gains_at or (kind == _PLAIN and len(data) > gains_at):
            raise DamagedStreamError("the stream is damaged: its side information has the wrong size or kind")
        colour = transform(data[_OPENING:axes_at], data[axes_at:gains_at])
        colour.matrix()
        gains = Gains() if kind == _PLAIN else Gains.from_bytes(data[gains_at:], shape)
        return cls(colour, tuple(planes), gains, kind == _FOR_THE_EYE)

    @staticmethod
    def is_for_the_eye(data: bytes) -> bool:
        return _nibbles(data)[-1] == _FOR_THE_EYE


def _nibbles(data: bytes) -> list[int]:
    opening = int.from_bytes(data[:_OPENING], "little")
    return [opening >> 4 * index & 15 for index in range(LEVELS + 1)]
