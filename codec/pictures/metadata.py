"""What a stream says of a picture besides its samples. docs/pictures.md has the layout."""

import lzma
import math
import struct
from dataclasses import dataclass, fields

from codec.errors import DamagedStreamError
from codec.limits import Limits

PLAIN_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""The mode that a number of components has unless the metadata names another."""

# The components that are coded for each other mode. "LA" and "RGBA" appear here when they are opaque throughout.
_COMPONENTS = {"1": 1, "LA": 1, "RGBA": 3, "CMYK": 4, "LAB": 3, "I": 1, "F": 1}
_MODES = ("", *_COMPONENTS)
_PART = struct.Struct(">BI")
_SPAN = struct.Struct(">dd")
_WINDOW = 1 << 16
# Most of a profile is smooth curves of 16-bit numbers: differencing them once or twice more than halves its size.
_FILTERS = [
    [{"id": lzma.FILTER_DELTA, "dist": 2}] * order + [{"id": lzma.FILTER_LZMA2, "dict_size": _WINDOW}]
    for order in range(3)
]
_LARGEST = {"I": 2.0**31, "F": 3.4028235e38}


@dataclass(frozen=True)
class Metadata:
    mode: str = ""
    """Pillow's name for the samples' meaning, where their number does not tell."""
    span: bytes = b""
    """The values that the lowest and highest 16-bit sample stand for, from `pack_span`."""
    profile: bytes = b""
    gamma: bytes = b""
    """A PNG file's gAMA chunk, if that says how to display it."""
    primaries: bytes = b""
    """Likewise its cHRM chunk."""
    exif: bytes = b""
    xmp: bytes = b""

    def pack(self, limits: Limits) -> bytes:
        """Nothing at all for a plain picture."""
        parts = [getattr(self, name) for name in _PARTS]
        limits.check("metadata", sum(map(len, parts)))
        body = b"".join(_PART.pack(tag, len(part)) + part for tag, part in enumerate(parts) if part)
        if not body and not self.mode:
            return b""
        return bytes([_MODES.index(self.mode)]) + (body and _compress(body))

    @classmethod
    def unpack(cls, packed: bytes, components: int, depth: int, limits: Limits) -> "Metadata":
        """The metadata of a picture with so many `components` of `depth` bits. `packed` may be hostile."""
        if not packed:
            return cls()
        try:
            metadata = cls(_MODES[packed[0]], **_read_parts(packed[1:], limits) if packed[1:] else {})
            metadata._check(components, depth)
        except (IndexError, ValueError, struct.error, lzma.LZMAError) as error:
            raise DamagedStreamError(f"the picture's metadata is malformed: {error}") from error
        return metadata

    def mode_of(self, components: int) -> str:
        return self.mode or PLAIN_MODES[components]

    def pillow_mode(self, components: int, depth: int) -> str:
        """The mode in which Pillow opens such a picture."""
        mode = self.mode_of(components)
        return {"L": "I;16", "LA": "RGBA"}.get(mode, mode) if depth == 16 else mode

    def pillow_info(self) -> dict[str, object]:
        """Entries for `Image.info`, as Pillow's own readers make them."""
        info = {
            "icc_profile": self.profile,
            "gamma": int.from_bytes(self.gamma) / PNG_UNIT,
            "chromaticity": tuple(number / PNG_UNIT for (number,) in struct.iter_unpack(">I", self.primaries)),
            "exif": self.exif and EXIF_PREFIX + self.exif,
            "xmp": self.xmp,
        }
        return {key: value for key, value in info.items() if value}

    @property
    def bounds(self) -> tuple[float, float]:
        return _SPAN.unpack(self.span)

    def _check(self, components: int, depth: int) -> None:
        if _COMPONENTS.get(self.mode, components) != components or (self.mode in ("1", "LAB") and depth != 8):
            raise ValueError(f"mode {self.mode} does not have {components} components of {depth} bits")
        if len(self.gamma) not in (0, 4) or len(self.primaries) not in (0, 32):
            raise ValueError("its gamma or primaries have the wrong size")
        if self.span or self.mode in _LARGEST:
            low, high = self.bounds
            largest = _LARGEST.get(self.mode, 65535)
            smallest = -largest if self.mode in _LARGEST else 0
            if depth != 16 or not math.isfinite(high - low) or not smallest <= low <= high <= largest:
                raise ValueError("its span of values is impossible")


PNG_UNIT = 100_000
EXIF_PREFIX = b"Exif\0\0"
_PARTS = tuple(field.name for field in fields(Metadata))[1:]


def pack_span(low: float, high: float) -> bytes:
    return _SPAN.pack(low, high)


def _compress(body: bytes) -> bytes:
    def packed(data: bytes, order: int) -> bytes:
        return bytes([order]) + lzma.compress(data, lzma.FORMAT_RAW, filters=_FILTERS[order])

    best = min((packed(body[:_WINDOW], order) for order in range(len(_FILTERS))), key=len)
    return best if len(body) <= _WINDOW else packed(body, best[0])


def _read_parts(compressed: bytes, limits: Limits) -> dict[str, bytes]:
    expander = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_FILTERS[compressed[0]])
    expander.decompress(compressed[1:], 0)  # it keeps the input, and expands only as much as is asked for

    def read(size: int) -> bytes:
        return b"" if expander.eof else expander.decompress(b"", size)

    parts: dict[str, bytes] = {}
    while opening := read(_PART.size):
        tag, size = _PART.unpack(opening)
        limits.check("metadata", size + sum(map(len, parts.values())))
        part = read(size)
        if len(part) != size or _PARTS[tag] in parts:
            raise ValueError(f"its {_PARTS[tag]} is cut short or repeated")
        parts[_PARTS[tag]] = part
    return parts
