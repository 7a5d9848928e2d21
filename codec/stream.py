"""What can be done to a stream without its model: looking inside it and cutting it."""

from contextlib import suppress
from dataclasses import dataclass
from io import TextIOBase
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO

from codec.errors import CodecError, CutHeaderError
from codec.frames import read_frames
from codec.header import Header, read_header
from codec.limits import DEFAULT_LIMITS, Limits
from codec.shares import known_shares
from codec.support.files import reporting
from codec.targets import Target

Stream = bytes | bytearray | memoryview | str | PathLike[str] | IO[bytes]
"""A stream's bytes, or a file that holds them: its path, or the file open for reading."""

_OPENING = 1 << 16


@dataclass(frozen=True)
class ChannelInfo:
    id: int
    size: int
    """Bytes that the channel takes in the stream, framing included."""
    share: float
    """An estimate of the channel's part of the total Shapley value. A stream's shares never add up to more than 1."""
    share_range: tuple[float, float]
    """The least and the most that the share can be. A stream stores it in steps of 6%."""
    verified: bool
    """False for a last channel that was cut: it decodes, but its checksum is gone."""


@dataclass(frozen=True)
class StreamInfo:
    header: Header
    header_size: int
    size: int
    channels: tuple[ChannelInfo, ...]
    """In stored order, best first."""

    @property
    def model(self) -> str:
        return self.header.model

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape

    @property
    def k(self) -> int:
        """How many channels are whole."""
        return sum(channel.verified for channel in self.channels)

    @property
    def partial(self) -> bool:
        """Whether the stream ends inside a frame, which then cannot be verified."""
        return self.size > self.header_size + sum(channel.size for channel in self.channels if channel.verified)


def as_bytes(stream: Stream, limits: Limits = DEFAULT_LIMITS) -> bytes:
    """All of a stream. A file is not read to its end if its opening shows that it is foreign or over a limit."""
    if isinstance(stream, bytes | bytearray | memoryview):
        return bytes(stream)
    if isinstance(stream, str | PathLike):
        with reporting("read", stream), Path(stream).open("rb") as file:
            return as_bytes(file, limits)
    if not hasattr(stream, "read") or isinstance(stream, TextIOBase):
        raise CodecError(f"a stream is bytes, a path or a binary file, not {type(stream).__name__}")
    opening = stream.read(_OPENING)
    with suppress(CutHeaderError):
        read_header(opening, limits)
    return opening + stream.read()


def inspect(stream: Stream, *, limits: Limits = DEFAULT_LIMITS) -> StreamInfo:
    """Describe a stream and verify its checksums, without decoding it."""
    data = as_bytes(stream, limits)
    header, header_size = read_header(data, limits)
    frames = list(read_frames(header, data, header_size, set()))
    shares = known_shares([frame.share for frame in frames], complete=len(frames) == header.channels)
    channels, start = [], header_size
    for frame, (share, least, most) in zip(frames, shares, strict=True):
        channels.append(ChannelInfo(frame.channel, frame.end - start, share, (least, most), frame.verified))
        start = frame.end
    return StreamInfo(header, header_size, len(data), tuple(channels))


def truncate(
    stream: Stream,
    k: int | None = None,
    *,
    max_bytes: int | None = None,
    bpp: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> bytes:
    """The start of a stream: at most `k` channels, `max_bytes` bytes or `bpp` bits a pixel. What stays is verified."""
    target = Target(k, max_bytes, bpp)
    data = as_bytes(stream, limits)
    header, header_size = read_header(data, limits)
    data = data[: target.byte_count(header, header_size)]
    count = target.channel_count(header)
    frames = list(islice(read_frames(header, data, header_size, set()), None if k is None else count))
    return data[: frames[-1].end] if len(frames) == count else data
