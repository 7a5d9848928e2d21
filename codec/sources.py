"""Reading a stream from its start, and no further than is asked for."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO, Self

from codec.errors import CodecError, CutHeaderError
from codec.header import Header, read_header, read_opening
from codec.limits import Limits
from codec.support.files import reporting

Stream = bytes | bytearray | memoryview | str | PathLike[str] | IO[bytes]
"""A stream's bytes, or a file that holds them: its path, or the file open for reading."""

PIECE = 1 << 18
"""The most that is read at once, since a damaged length must not decide what is allocated."""

TAIL = 2
_OPENING = 10  # holds the length of any header, and no header is shorter
_HEADER_CHECKSUM = 4
_LONGEST_SEEK = 1 << 30  # a file system refuses offsets that are far too large


class Source:
    """A binary file that is read forwards from where it stands. It may be a pipe."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.position = 0
        self.tail = b""
        """The last bytes before `position`, which seed the next frame's checksum."""
        self.end = math.inf
        """Set this to treat the stream as cut there."""
        self.copy: bytearray | None = None
        """Set this to have all that is read added to it."""

    @classmethod
    def within(cls, stream: bytes | bytearray, position: int) -> Self:
        """The part of a stream in memory that follows `position`."""
        source = cls(io.BytesIO(stream))
        source.skip(position)
        return source

    def header(self, limits: Limits) -> Header:
        """Nothing but the opening is read of a file that is foreign, or whose header is over a limit."""
        opening = self.read(_OPENING)
        with suppress(CutHeaderError):
            read_header(opening, limits)
        size = sum(read_opening(opening)) + _HEADER_CHECKSUM
        return read_header(opening + self.read(size - len(opening)), limits)[0]

    def read(self, size: float = math.inf) -> bytes:
        """Fewer than `size` bytes only if the stream ends."""
        pieces, stop = [], min(self.position + size, self.end)
        while self.position < stop and (piece := self._file.read(int(min(stop - self.position, PIECE)))):
            pieces.append(piece)
            self.position += len(piece)
        data = b"".join(pieces)
        self.tail = (self.tail + data[-TAIL:])[-TAIL:]
        if self.copy is not None:
            self.copy += data
        return data

    def skip(self, size: int) -> bool:
        """Pass over bytes, unread if the file can seek. Returns whether they were all there."""
        stop = self.position + size
        while rest := stop - self.position:
            if TAIL < rest <= self.end - self.position and self.copy is None:
                distance = min(rest - TAIL, _LONGEST_SEEK)
                with suppress(OSError, ValueError, AttributeError):  # some files claim to seek, and cannot
                    self._file.seek(distance, io.SEEK_CUR)
                    self.position, rest = self.position + distance, TAIL
            if not self.read(min(rest, PIECE)):
                return False
        return True


@contextmanager
def opened(stream: Stream) -> Iterator[Source]:
    if isinstance(stream, bytes | bytearray | memoryview):
        yield Source(io.BytesIO(bytes(stream)))
    elif isinstance(stream, str | PathLike):
        with reporting("read", stream), Path(stream).open("rb", buffering=0) as file:
            yield Source(file)
    elif hasattr(stream, "read") and not isinstance(stream, io.TextIOBase):
        yield Source(stream)
    else:
        raise CodecError(f"a stream is bytes, a path or a binary file, not {type(stream).__name__}")
