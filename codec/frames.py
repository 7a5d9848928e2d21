"""One checked frame a channel. docs/format.md has the layout."""

import math
import zlib
from binascii import crc_hqx
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from codec.errors import CodecError, DamagedStreamError
from codec.header import Header, short_check
from codec.sources import PIECE, TAIL, Source

_SHARE_BITS = 8
NO_SHARE = 255
SHARE_STEPS_PER_OCTAVE = 12
_LONG_PAYLOAD = 2048  # from here on, four bytes of checksum cost under 0.2%


@dataclass(frozen=True)
class Frame:
    channel: int
    share: float
    payload: bytes
    """As much of the payload as the stream holds."""
    payload_size: int
    end: int
    """Where the frame stops in the stream."""
    missing: int
    """Bytes that were cut off. Only a last frame lacks any, and then its checksum is among them."""

    @property
    def verified(self) -> bool:
        return not self.missing


def length_bits_for(shape: Sequence[int], estimated_sizes: Sequence[float]) -> int:
    """A length field with room for far more than any channel should need."""
    return max(math.prod(shape) // 4, int(4 * max(estimated_sizes)) + 4096).bit_length()


def write_frame(header: Header, stream: bytes | bytearray, channel: int, share: float, payload: bytes) -> bytes:
    """The frame that follows `stream`."""
    if len(payload) >> header.length_bits:
        raise CodecError(f"channel {channel} takes {len(payload):,} bytes, over four times its model's estimate")
    code = round(-math.log2(min(share, 1)) * SHARE_STEPS_PER_OCTAVE) if share > 0 else NO_SHARE
    fields = (channel << _SHARE_BITS | min(code, NO_SHARE)) << header.length_bits | len(payload)
    head = fields.to_bytes(_head_size(header))
    body = head + bytes([short_check(head)]) + payload
    return body + _checksum(bytes(stream[-TAIL:]), body, len(payload))


class OpenFrame:
    """A frame whose head has been read. Either `skip` it, or `read` any of its payload and then `verify` it."""

    def __init__(self, header: Header, source: Source, head: bytes, seed: bytes, seen: set[int]) -> None:
        fields, self.payload_size = divmod(int.from_bytes(head[:-1]), 1 << header.length_bits)
        self.channel, code = divmod(fields, 1 << _SHARE_BITS)
        if short_check(head[:-1]) != head[-1] or self.channel >= header.channels or self.channel in seen:
            raise DamagedStreamError(f"the stream is damaged: frame {len(seen) + 1} has a wrong length or channel")
        self.share = 0.0 if code == NO_SHARE else 2 ** (-code / SHARE_STEPS_PER_OCTAVE)
        self._source, self._seen, self._payload_end = source, seen, source.position + self.payload_size
        self._sum = _checksum(seed, head, self.payload_size)
        self.end = self._payload_end + len(self._sum)
        """Where the frame stops if it is whole."""

    def read(self, size: int) -> bytes:
        """The payload's next bytes. Fewer than `size` come only at its end, or where the stream is cut."""
        data = self._source.read(min(size, self._payload_end - self._source.position))
        self._sum = _checksum(self._sum, data, self.payload_size)
        return data

    def verify(self) -> None:
        """Read on to the frame's end. If it is whole, its channel has then been seen."""
        while self.read(PIECE):
            pass
        stored = self._source.read(len(self._sum)) if self._source.position == self._payload_end else b""
        if len(stored) == len(self._sum):
            if stored != self._sum:
                raise DamagedStreamError(f"the stream is damaged: the checksum of frame {len(self._seen) + 1} is wrong")
            self._seen.add(self.channel)

    def skip(self) -> None:
        """The same without looking at the payload, where no damage can then be found or do harm."""
        if self._source.skip(self.end - self._source.position):
            self._seen.add(self.channel)


def open_frames(header: Header, source: Source, seen: set[int]) -> Iterator[OpenFrame]:
    """The frames that follow in `source`. `seen` holds the channels before them, and gains each whole one."""
    size = _head_size(header) + 1
    while len(seen) < header.channels:
        seed, head = source.tail, source.read(size)
        if len(head) < size:
            return
        yield (frame := OpenFrame(header, source, head, seed, seen))
        if frame.channel not in seen:
            return
    if source.read(1):
        raise DamagedStreamError("the stream is damaged: more bytes follow its last channel")


def read_frames(header: Header, stream: bytes | bytearray, start: int, seen: set[int]) -> Iterator[Frame]:
    """The same for a stream in memory, from `start` on, with each payload in one piece."""
    source = Source.within(stream, start)
    for frame in open_frames(header, source, seen):
        payload = frame.read(frame.payload_size)
        frame.verify()
        yield Frame(
            frame.channel, frame.share, payload, frame.payload_size, source.position, frame.end - source.position
        )


def _head_size(header: Header) -> int:
    return ((header.channels - 1).bit_length() + _SHARE_BITS + header.length_bits + 7) // 8


def _checksum(previous: bytes, body: bytes, payload_size: int) -> bytes:
    """Seeded with the checksum before it, so that a frame from another stream or place does not pass.

    Seeded with its own result for the bytes so far, it goes on from there.
    """
    seed = int.from_bytes(previous)
    return zlib.crc32(body, seed).to_bytes(4) if payload_size >= _LONG_PAYLOAD else crc_hqx(body, seed).to_bytes(2)
