"""What can be done to a stream without its model: looking inside it and cutting it."""

from dataclasses import dataclass
from itertools import islice

from codec.frames import open_frames
from codec.header import Header
from codec.limits import DEFAULT_LIMITS, Limits
from codec.shares import known_shares
from codec.sources import Stream, opened
from codec.targets import Target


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


def inspect(stream: Stream, *, limits: Limits = DEFAULT_LIMITS) -> StreamInfo:
    """Describe a stream and verify its checksums, without decoding it."""
    with opened(stream) as source:
        header, header_size = source.header(limits), source.position
        frames, seen = [], set[int]()
        for frame in open_frames(header, source, seen):
            frame.verify()
            frames.append(frame)
    shares = known_shares([frame.share for frame in frames], complete=len(frames) == header.channels)
    channels, start = [], header_size
    for frame, (share, least, most) in zip(frames, shares, strict=True):
        size = min(frame.end, source.position) - start
        channels.append(ChannelInfo(frame.channel, size, share, (least, most), frame.channel in seen))
        start = frame.end
    return StreamInfo(header, header_size, source.position, tuple(channels))


def truncate(
    stream: Stream,
    k: int | None = None,
    *,
    max_bytes: int | None = None,
    bpp: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> bytes:
    """The start of a stream: at most `k` channels, `max_bytes` bytes or `bpp` bits a pixel.

    What stays is verified, and the rest of a file is not read.
    """
    target = Target(k, max_bytes, bpp)
    with opened(stream) as source:
        kept = source.copy = bytearray()
        header = source.header(limits)
        source.end = target.byte_count(header, source.position) or source.end
        for frame in islice(open_frames(header, source, set()), None if k is None else target.channel_count(header)):
            frame.verify()
    return bytes(kept)
