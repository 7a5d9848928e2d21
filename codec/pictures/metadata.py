"""What a stream says of a picture besides its samples. docs/format-metadata.md has the layout."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from io import BytesIO
from typing import Any

from codec.errors import DamagedStreamError
from codec.limits import Limits

PLAIN_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""The mode that a number of components has unless the metadata names another."""

NUMERIC_MODES = ("I", "F")
"""Of integers and floats for which nothing says which value is white. Their components are those of the plain modes."""
AS_THEY_ARE, LEVEL_TABLES = 0, range(1, 7)
"""The values of `Metadata.floats`."""

# The components that are coded for each other mode. "LA" and "RGBA" appear here when they are opaque throughout.
_COMPONENTS = {"1": 1, "LA": 1, "RGBA": 3, "CMYK": 4, "LAB": 3}
_MODES = ("", *_COMPONENTS, *NUMERIC_MODES)
_PART, _SHORT_PART = struct.Struct(">BI"), struct.Struct(">BB")
_SPAN, _DENSITY = struct.Struct(">dd"), struct.Struct(">ff")
_WINDOW = 1 << 16
_DELTA_ORDERS, _UNCOMPRESSED = range(3), 255
_SIZES = {
    "gamma": (4,),
    "primaries": (32,),
    "resolution": (2, 8),
    "aspect": (2, 8),
    "cicp": (4,),
    "mastering": (24,),
    "light_level": (8,),
    "bits": (1,),
    "floats": (1,),
}
_USUAL_TYPES = {"I": "i4", "F": "f4"}
_EXACT = 2**53  # a span is made of 64-bit floats
# The values that a span may cover. The end of "i4" is one too high, as released streams may have it.
_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "I": {
        **{"i1": (-(2**7), 2**7 - 1), "i2": (-(2**15), 2**15 - 1), "i4": (-(2**31), 2**31), "i8": (-_EXACT, _EXACT)},
        **{"u4": (0, 2**32 - 1), "u8": (0, _EXACT)},
    },
    "F": {"f2": (-65504, 65504), "f4": (-3.4028235e38, 3.4028235e38), "f8": (-math.inf, math.inf)},
}
COLOUR_PARTS = ("cicp", "mastering", "light_level")
"""The parts for which Pillow has no entry in `Image.info`. They stand there under these names."""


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
    resolution: bytes = b""
    """Dots an inch, across and down, from `pack_density`."""
    aspect: bytes = b""
    """Likewise in no unit, where a file says only that its pixels are not square."""
    cicp: bytes = b""
    """PNG's cICP chunk: the code points of H.273 for primaries, transfer, matrix and full range."""
    mastering: bytes = b""
    """PNG's mDCV chunk: the display on which an HDR picture was mastered."""
    light_level: bytes = b""
    """PNG's cLLI chunk: how bright an HDR picture gets."""
    bits: bytes = b""
    """One byte, where the file says which 16-bit sample is white: 12 for 4,095."""
    number_type: bytes = b""
    """Of the modes "I" and "F", unless it is 32 bits and signed: numpy's kind and size, such as b"u4"."""
    extent: bytes = b""
    """Where samples are coded as they are: the values to show as black and white, from `pack_span`."""
    floats: bytes = b""
    """One byte, if the source was an array of floats: the table of its 8-bit levels, or `AS_THEY_ARE`."""

    def pack(self, limits: Limits) -> bytes:
        """Nothing at all for a plain picture."""
        parts = {tag: part for tag, name in enumerate(_PARTS) if (part := getattr(self, name))}
        limits.check("metadata", sum(map(len, parts.values())))
        if not parts and not self.mode:
            return b""
        return bytes([_MODES.index(self.mode)]) + (_write_parts(parts) if parts else b"")

    @classmethod
    def unpack(cls, packed: bytes, components: int, depth: int, limits: Limits) -> "Metadata":
        """The metadata of a picture with so many `components` of `depth` bits. `packed` may be hostile."""
        if not packed:
            return cls()
        try:
            metadata = cls(_MODES[packed[0]], **_read_parts(packed[1:], limits) if packed[1:] else {})
            metadata._check(components, depth)
        except (IndexError, ValueError, struct.error) as error:
            raise DamagedStreamError(f"the picture's metadata is malformed: {error}") from error
        return metadata

    @classmethod
    def of(cls, packed: bytes, components: int, dtype: str, limits: Limits) -> "Metadata":
        """`unpack` for samples of a type such as "f4", which the metadata must agree with."""
        metadata = cls.unpack(packed, components, 8 * int(dtype[1:]), limits)
        if dtype not in ([metadata.dtype] if metadata.extent else ["u1", "u2"]):
            raise DamagedStreamError(f"the picture's metadata is malformed: it does not describe samples of {dtype}")
        return metadata

    def mode_of(self, components: int) -> str:
        return self.mode or PLAIN_MODES[components]

    def has_alpha(self, components: int) -> bool:
        """Whether the last of so many components is alpha."""
        return components in (2, 4) and self.mode != "CMYK"

    def pillow_mode(self, components: int, depth: int) -> str:
        """The mode in which Pillow opens such a picture."""
        mode = self.mode_of(components)
        if mode in NUMERIC_MODES and components > 1:
            return PLAIN_MODES[components]  # Pillow has such colour only in 8 bits
        if mode == "I" and not -(2**31) <= self.bounds[0] <= self.bounds[1] < 2**31 and self.number_type:
            return "F"  # Pillow has no wider integers
        return {"L": "I;16", "LA": "RGBA"}.get(mode, mode) if depth == 16 else mode

    def pillow_info(self) -> dict[str, object]:
        """Entries for `Image.info`, as Pillow's own readers make them."""
        info = {
            "icc_profile": self.profile,
            "gamma": int.from_bytes(self.gamma) / PNG_UNIT,
            "chromaticity": tuple(number / PNG_UNIT for (number,) in struct.iter_unpack(">I", self.primaries)),
            "exif": self.exif and EXIF_PREFIX + self.exif,
            "xmp": self.xmp,
            "dpi": unpack_density(self.resolution),
            "aspect": unpack_density(self.aspect),
            **{name: getattr(self, name) for name in COLOUR_PARTS},
        }
        return {key: value for key, value in info.items() if value}

    @property
    def bounds(self) -> tuple[float, float]:
        return _SPAN.unpack(self.span or self.extent)

    @property
    def level_table(self) -> int:
        """The table that turns the samples into floats, or 0 if they are not the levels of floats."""
        return int.from_bytes(self.floats)

    @property
    def whole_aspect(self) -> tuple[int, int]:
        """The aspect as two whole numbers under 65,536, as PNG and JPEG store it."""
        from fractions import Fraction

        across, down = unpack_density(self.aspect)
        small, large = Fraction(min(across, down) / max(across, down)).limit_denominator(65535).as_integer_ratio()
        return (max(small, 1), large) if across < down else (large, max(small, 1))

    @property
    def dtype(self) -> str:
        """numpy's name for the type of the values that a span or an extent refers to."""
        return self.number_type.decode() or _USUAL_TYPES.get(self.mode, "u2")

    def with_type(self, dtype: str) -> "Metadata":
        usual = dtype == _USUAL_TYPES.get(self.mode, "u2")
        return replace(self, number_type=b"" if usual else dtype.encode())

    def holds_span(self) -> bool:
        """Whether the span's ends are values of the picture's type."""
        low, high = self.bounds
        smallest, largest = _RANGES.get(self.mode, {"u2": (0, 65535)}).get(self.dtype, (1, 0))
        return math.isfinite(high - low) and smallest <= low <= high <= largest

    def _check(self, components: int, depth: int) -> None:
        if _COMPONENTS.get(self.mode, components) != components or (self.mode == "1" and depth != 8):
            raise ValueError(f"mode {self.mode} does not have {components} components of {depth} bits")
        for name, sizes in _SIZES.items():
            if len(getattr(self, name)) not in (0, *sizes):
                raise ValueError(f"its {name} has the wrong size")
        if not all(map(is_density, unpack_density(self.resolution) + unpack_density(self.aspect))):
            raise ValueError("its resolution is impossible")
        if self.bits and (self.mode in _RANGES or not 8 < self.bits[0] <= depth):
            raise ValueError(f"samples of {depth} bits cannot have {self.bits[0]} in use")
        if self.extent:
            low, high = self.bounds
            is_known = self.dtype in _RANGES.get(self.mode, ["u2"]) and 8 * int(self.dtype[1]) == depth
            if self.span or not (is_known and 0 <= high - low < math.inf):
                raise ValueError("its extent of values is impossible")
        elif self.span or self.number_type or self.mode in _RANGES:
            if not (depth == 16 and self.holds_span()) or (self.mode in _RANGES and components > 1):
                raise ValueError("its span of values is impossible")
        elif depth > 16:
            raise ValueError(f"samples of {depth} bits need the mode I or F")
        are_levels = self.level_table in LEVEL_TABLES and depth == 8 and self.mode in ("", "LA", "RGBA")
        if self.floats and not (are_levels if self.level_table else self.mode == "F" and self.extent):
            raise ValueError("its samples cannot be those of an array of floats")


PNG_UNIT = 100_000
EXIF_PREFIX = b"Exif\0\0"
METRES_AN_INCH = 0.0254
_PARTS = tuple(field.name for field in fields(Metadata))[1:]


def pack_span(low: float, high: float) -> bytes:
    return _SPAN.pack(low, high)


def is_density(number: float) -> bool:
    return 1e-6 < number < 1e12


def pack_density(across: float, down: float) -> bytes:
    """Two bytes for the usual square pixels and whole number. Files that count by the metre only come close to one."""
    whole = round(across)
    if 0 < whole < 1 << 16 and max(abs(across - whole), abs(down - whole)) < min(METRES_AN_INCH, whole / 2000):
        return whole.to_bytes(2)
    return _DENSITY.pack(across, down)


def unpack_density(packed: bytes) -> tuple[float, ...]:
    if len(packed) == _DENSITY.size:
        return _DENSITY.unpack(packed)
    return (int.from_bytes(packed),) * len(packed)


def _write_parts(parts: dict[int, bytes]) -> bytes:
    def joined(opening: struct.Struct) -> bytes:
        return b"".join(opening.pack(tag, len(part)) + part for tag, part in parts.items())

    # A picture with only the first six parts keeps the bytes that every release reads.
    if max(parts) > _PARTS.index("xmp") and sum(map(len, parts.values())) < 128:
        return bytes([_UNCOMPRESSED]) + joined(_SHORT_PART)
    import lzma

    def packed(data: bytes, order: int) -> bytes:
        return bytes([order]) + lzma.compress(data, lzma.FORMAT_RAW, filters=_filters(order))

    body = joined(_PART)
    best = min((packed(body[:_WINDOW], order) for order in _DELTA_ORDERS), key=len)
    return best if len(body) <= _WINDOW else packed(body, best[0])


def _read_parts(packed: bytes, limits: Limits) -> dict[str, bytes]:
    if packed[0] == _UNCOMPRESSED:
        return _split(BytesIO(packed[1:]).read, _SHORT_PART, limits)
    import lzma

    expander = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_filters(_DELTA_ORDERS[packed[0]]))
    try:
        expander.decompress(packed[1:], 0)  # it keeps the input, and expands only as much as is asked for
        return _split(lambda size: b"" if expander.eof else expander.decompress(b"", size), _PART, limits)
    except lzma.LZMAError as error:
        raise ValueError(error) from error


def _filters(order: int) -> list[dict[str, Any]]:
    """Most of a profile is smooth curves of 16-bit numbers: differencing them once or twice more than halves it."""
    import lzma

    return [{"id": lzma.FILTER_DELTA, "dist": 2}] * order + [{"id": lzma.FILTER_LZMA2, "dict_size": _WINDOW}]


def _split(read: Callable[[int], bytes], opening: struct.Struct, limits: Limits) -> dict[str, bytes]:
    parts: dict[str, bytes] = {}
    while start := read(opening.size):
        tag, size = opening.unpack(start)
        limits.check("metadata", size + sum(map(len, parts.values())))
        part = read(size)
        if len(part) != size or _PARTS[tag] in parts:
            raise ValueError(f"its {_PARTS[tag]} is cut short or repeated")
        parts[_PARTS[tag]] = part
    return parts
