"""One checked frame a channel. docs/format.md has the layout."""

import math
import zlib
from binascii import crc_hqx
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from codec.errors import CodecError, DamagedStreamError
from codec.header import Header, short_check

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
    return body + _checksum(bytes(stream[-2:]), body, len(payload))


def read_frames(header: Header, stream: bytes | bytearray, start: int, seen: set[int]) -> Iterator[Frame]:
    """The frames from `start` on. `seen` holds the channels before `start`, and gains each verified one."""
    head_size = _head_size(header)
    while start < len(stream):
        if len(seen) == header.channels:
            raise DamagedStreamError(f"the stream is damaged: {len(stream) - start:,} bytes follow its last channel")
        payload_start = start + head_size + 1
        if payload_start > len(stream):
            return
        head = bytes(stream[start : start + head_size])
        fields, size = divmod(int.from_bytes(head), 1 << header.length_bits)
        channel, code = divmod(fields, 1 << _SHARE_BITS)
        if short_check(head) != stream[payload_start - 1] or channel >= header.channels or channel in seen:
            raise DamagedStreamError(f"the stream is damaged: frame {len(seen) + 1} has a wrong length or channel")
        share = 0.0 if code == NO_SHARE else 2 ** (-code / SHARE_STEPS_PER_OCTAVE)
        payload_end = payload_start + size
        end = payload_end + (4 if size >= _LONG_PAYLOAD else 2)
        body = bytes(stream[start:payload_end])
        missing = max(0, end - len(stream))
        if not missing:
            if _checksum(bytes(stream[start - 2 : start]), body, size) != stream[payload_end:end]:
                raise DamagedStreamError(f"the stream is damaged: the checksum of frame {len(seen) + 1} is wrong")
            seen.add(channel)
        yield Frame(channel, share, body[head_size + 1 :], size, end - missing, missing)
        start = end


def _head_size(header: Header) -> int:
    return ((header.channels - 1).bit_length() + _SHARE_BITS + header.length_bits + 7) // 8


def _checksum(previous: bytes, body: bytes, payload_size: int) -> bytes:
    """Seeded with the checksum before it, so that a frame from another stream or place does not pass."""
    seed = int.from_bytes(previous)
    return zlib.crc32(body, seed).to_bytes(4) if payload_size >= _LONG_PAYLOAD else crc_hqx(body, seed).to_bytes(2)
