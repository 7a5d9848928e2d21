"""How much of a stream the caller wants."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

from codec.errors import CodecError
from codec.header import Header

_MOST_BPP = 2.0**64  # more than any stream has, and far from overflowing


@dataclass(frozen=True)
class Target:
    """At most one of a channel count, a size, a quality and an error. None of them means the whole stream."""

    k: int | None = None
    max_bytes: int | None = None
    bpp: float | None = None
    psnr: float | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        given = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
        if len(given) > 1:
            raise CodecError(f"give one target at most, not {' and '.join(given)}")
        for name, value in given.items():
            kind, noun = (Integral, "whole number") if name in ("k", "max_bytes") else (Real, "number")
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if name == "max_error":
                if not (is_number and 0 <= value < math.inf):
                    raise CodecError(f"max_error must be a number from 0 up, not {value!r}")
            elif not (is_number and value > 0 and (value < math.inf or name == "psnr")):
                raise CodecError(f"{name} must be a positive {noun}, not {value!r}")

    def channel_count(self, header: Header) -> int:
        if self.k is not None and self.k > header.channels:
            raise CodecError(f"k must be from 1 to {header.channels}, the number of channels, not {self.k}")
        return int(self.k or header.channels)

    def byte_count(self, header: Header, header_size: int) -> int | None:
        size = None if self.max_bytes is None else int(self.max_bytes)
        if self.bpp is not None:
            size = int(min(float(self.bpp), _MOST_BPP) * math.prod(header.shape[:2]) / 8)
        if size is not None and size < header_size:
            raise CodecError(f"a size of {size:,} bytes is unreachable: the header alone takes {header_size:,}")
        return size
