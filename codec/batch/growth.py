"""A lossy file has thrown detail away, so a stream that keeps what is left exactly is often larger. Users are told."""

import io
from itertools import accumulate
from typing import IO, NamedTuple

from codec.limits import Limits
from codec.stream import inspect

_LOSSY_OPENINGS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")  # JPEG, and JPEG 2000 bare or in boxes
_LOSSY_IN_TIFF = ("JPEG", "WEBP")


class Growth(NamedTuple):
    source_size: int
    stream_size: int
    fitting_k: int
    """The most channels that would be no larger than the source."""


def growth_of(source: IO[bytes], stream: bytes, limits: Limits) -> Growth | None:
    """None unless the source, a picture file that can seek, is lossy and smaller than its stream."""
    size = source.seek(0, io.SEEK_END)
    if size >= len(stream) or not _is_lossy(source):
        return None
    info = inspect(stream, limits=limits)
    ends = accumulate(channel.size for channel in info.channels)
    return Growth(size, len(stream), sum(info.header_size + end <= size for end in ends))


def advice(growths: list[Growth]) -> str:
    """One line, for a single file or for all those of a batch."""
    before, after = sum(growth.source_size for growth in growths), sum(growth.stream_size for growth in growths)
    subject = "a lossy source" if len(growths) == 1 else f"{len(growths):,} lossy sources"
    typical = sorted(growths, key=lambda growth: growth.fitting_k)[len(growths) // 2]
    target = f"-k {typical.fitting_k}" if typical.fitting_k else f"--max-bytes {typical.source_size}"
    return (
        f"{subject} grew from {before:,} to {after:,} bytes, since a stream keeps the artefacts too;"
        f" for about the old size, give a target such as {target}"
    )


def _is_lossy(file: IO[bytes]) -> bool:
    file.seek(0)
    opening = file.read(12)
    if opening.startswith(b"RIFF"):
        while len(chunk := file.read(8)) == 8 and chunk[:4] != b"VP8 ":
            file.seek(int.from_bytes(chunk[4:], "little") + 1 & ~1, io.SEEK_CUR)
        return chunk[:4] == b"VP8 "
    if opening.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        import tifffile

        file.seek(0)
        with tifffile.TiffFile(file, name="") as tiff:
            return any(name in getattr(tiff.pages.first.compression, "name", "") for name in _LOSSY_IN_TIFF)
    return opening.startswith(_LOSSY_OPENINGS) or opening[4:8] == b"ftyp"  # AVIF and HEIC
