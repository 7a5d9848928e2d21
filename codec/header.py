"""The header that opens every stream. docs/format.md has the layout."""

import math
import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise

from codec.errors import CodecError, CutHeaderError, DamagedStreamError, LimitError
from codec.limits import Limits

MAGIC = b"\x89SH"
VERSION = 1
MAX_COMPONENTS = 4

# The header's first number indexes these kinds and depths of sample.
_SAMPLE_TYPES = (
    *(("u", depth) for depth in (0, 8, 16, 32, 64)),
    *(("i", depth) for depth in (8, 16, 32, 64)),
    *(("f", depth) for depth in (16, 32, 64)),
)
_MAX_AXES = 8
_SHORT, _LONG = 1, 4  # bytes of the body's length: `_ESCAPE` in the short form announces the long one
_ESCAPE = 255
_ROOM_FOR_FIELDS = 4096
_WIDTH_BITS = 5
_MOST_NUMBER_BYTES = 128


@dataclass(frozen=True)
class Header:
    model: str
    fingerprint: bytes
    shape: tuple[int, ...]
    depth: int
    """Bits in a picture's sample, 8 or 16 unless the model is exact; 0 for data that is no picture."""
    channels: int
    """How many channels the whole stream has."""
    length_bits: int
    """Width of the length field in each frame."""
    metadata: bytes = b""
    """A picture's mode, profile and so on, packed by `codec.pictures`."""
    side: bytes = b""
    sample_kind: str = "u"
    """Whether a picture's samples are unsigned ("u"), signed ("i") or floats ("f")."""

    @property
    def dtype(self) -> str:
        """numpy's name for the type of a picture's samples, such as "u1" or "f4"."""
        return f"{self.sample_kind}{self.depth // 8}"

    def to_bytes(self) -> bytes:
        blobs = (self.model.encode(), self.fingerprint, self.metadata, self.side)
        sample_type = _SAMPLE_TYPES.index((self.sample_kind, self.depth))
        numbers = (sample_type, self.channels, self.length_bits, len(self.shape), *self.shape)
        body = _pack_numbers((*numbers, *map(len, blobs))) + b"".join(blobs)
        length = bytes([len(body)]) if len(body) < _ESCAPE else bytes([_ESCAPE]) + len(body).to_bytes(_LONG)
        opening = MAGIC + bytes([VERSION]) + length
        checked = opening + bytes([short_check(opening)]) + body
        return checked + zlib.crc32(checked).to_bytes(4)


def short_check(data: bytes | bytearray) -> int:
    """One byte that tells a damaged length from a cut stream."""
    return zlib.crc32(data) & 0xFF


def read_header(stream: bytes | bytearray, limits: Limits) -> tuple[Header, int]:
    """The header of a stream, and its size in bytes."""
    start, size = read_opening(stream)
    if size > limits.metadata + limits.weights + _ROOM_FOR_FIELDS:
        raise LimitError(f"a header of {size:,} bytes is over the metadata and weights limits; raise one to allow it")
    end = start + size
    _require(stream, end + 4)
    if zlib.crc32(stream[:end]) != int.from_bytes(stream[end : end + 4]):
        raise DamagedStreamError("the header is damaged: its checksum is wrong")
    try:
        header = _unpack(bytes(stream[start:end]))
    except (ValueError, IndexError) as error:
        raise DamagedStreamError(f"the header is malformed: {error}") from error
    check_limits(header, limits)
    return header, end + 4


def check_limits(header: Header, limits: Limits) -> None:
    limits.check("pixels", math.prod(header.shape[:2]))
    limits.check("channels", header.channels)
    limits.check("metadata", len(header.metadata))
    limits.check("weights", len(header.side))


def read_opening(stream: bytes | bytearray) -> tuple[int, int]:
    """Where the header's body starts, and its size."""
    if not MAGIC.startswith(stream[: len(MAGIC)]):
        raise CodecError("this is not a shapley-codec stream: it does not start with the format's signature")
    at = len(MAGIC) + 1
    _require(stream, at + _SHORT)
    if stream[at - 1] != VERSION:
        raise CodecError(f"the stream has format version {stream[at - 1]}; this release reads version {VERSION}")
    at, width = (at + _SHORT, _LONG) if stream[at] == _ESCAPE else (at, _SHORT)
    _require(stream, at + width + 1)
    if short_check(stream[: at + width]) != stream[at + width]:
        raise DamagedStreamError("the header is damaged: the check on its length is wrong")
    return at + width + 1, int.from_bytes(stream[at : at + width])


def _require(stream: bytes | bytearray, size: int) -> None:
    if len(stream) < size:
        raise CutHeaderError(f"the stream is cut inside its header, after {len(stream)} bytes")


def _pack_numbers(numbers: tuple[int, ...]) -> bytes:
    """Before each number, five bits say how many bits it has. Zeros fill the last byte."""
    packed = size = 0
    for number in map(int, numbers):
        width = number.bit_length()
        if width >> _WIDTH_BITS:
            raise LimitError(f"a size of {number:,} is too large for a stream's header")
        packed, size = (packed << _WIDTH_BITS | width) << width | number, size + _WIDTH_BITS + width
    return (packed << -size % 8).to_bytes(-(-size // 8))


def _unpack(body: bytes) -> Header:
    opening = body[:_MOST_NUMBER_BYTES]
    packed, unread = int.from_bytes(opening), 8 * len(opening)

    def unsigned(width: int) -> int:
        nonlocal unread
        unread -= width
        if unread < 0:
            raise ValueError("it ends inside its numbers")
        return packed >> unread & (1 << width) - 1

    def number() -> int:
        return unsigned(unsigned(_WIDTH_BITS))

    (kind, depth), channels, length_bits, axes = _SAMPLE_TYPES[number()], number(), number(), number()
    if not (channels and 8 <= length_bits <= 48 and 1 <= axes <= _MAX_AXES):
        raise ValueError("a count is out of range")
    shape = tuple(number() for _ in range(axes))
    if not all(shape) or (depth and (axes != 3 or shape[2] > MAX_COMPONENTS)):
        raise ValueError(f"no data has the shape {shape}")
    sizes = [number() for _ in range(4)]
    at = len(opening) - unread // 8
    if at + sum(sizes) != len(body):
        raise ValueError("its parts do not add up to its length")
    name, fingerprint, metadata, side = (body[a:b] for a, b in pairwise(accumulate(sizes, initial=at)))
    return Header(name.decode(), fingerprint, shape, depth, channels, length_bits, metadata, side, kind)
