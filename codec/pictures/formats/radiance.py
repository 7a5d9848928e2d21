"""Radiance's .hdr files, as the light that was in the scene."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.pictures.meaning import Found, Samples, Wanted
from codec.pictures.tags import read_tags

_HEADER_BYTES = 1 << 16
_RESOLUTION = re.compile(rb"\n\r?\n([+-])([XY]) +(\d{1,9}) +([+-])(?!\2)[XY] +(\d{1,9})\r?\n")
_PLAIN_HEADER = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n"


def accepts(opening: bytes) -> bool:
    return opening.startswith((b"#?", b"FORMAT=32-bit_rle"))


@contextmanager
def find(file: IO[bytes], wanted: Wanted) -> Iterator[Found]:
    opening = file.read(_HEADER_BYTES)
    if not (resolution := _RESOLUTION.search(opening)):
        raise ValueError("it has no resolution line such as '-Y height +X width'")
    wanted.choose(1, "Radiance file")
    header = opening[: resolution.start()]
    if (kinds := set(_settings(header, b"FORMAT")) - {b"32-bit_rle_rgbe"}) == {b"32-bit_rle_xyze"}:
        raise CodecError("this Radiance file holds XYZE, not RGB; convert it with `ra_xyze -r` first")
    if kinds:
        raise CodecError(f"this Radiance file holds {min(kinds)[:40]!r}, not an RGBE picture")
    lines, length, by_column = int(resolution[3]), int(resolution[5]), resolution[2] == b"X"
    x_sign, y_sign = resolution.group(1, 4) if by_column else resolution.group(4, 1)

    def read() -> Samples:
        import imagecodecs

        values = imagecodecs.rgbe_decode(_PLAIN_HEADER % (lines, length) + opening[resolution.end() :] + file.read())
        values /= _gain(header)
        values = values.swapaxes(0, 1) if by_column else values
        upright = values[:: 1 if y_sign == b"-" else -1, :: 1 if x_sign == b"+" else -1]
        primaries = _settings(header, b"PRIMARIES")
        info = {"chromaticity": np.roll(_numbers(primaries[-1]), 2)} if primaries else {}  # Radiance lists white last
        return Samples.of(upright, **read_tags(info, Image.Exif(), False))

    yield Found(lines, length, read) if by_column else Found(length, lines, read)


def _settings(header: bytes, name: bytes) -> list[bytes]:
    """Indented lines are the history of earlier files, and do not count."""
    return [value.strip() for value in re.findall(rb"(?m)^%s=(.*)" % name, header)]


def _numbers(line: bytes) -> np.ndarray:
    return np.array([float(word) for word in line.split()])


def _gain(header: bytes) -> np.ndarray:
    """Each program that scaled the samples added a line that says by how much."""
    gain = np.ones(3)
    for line in _settings(header, b"EXPOSURE") + _settings(header, b"COLORCORR"):
        gain *= _numbers(line)
    if not (np.isfinite(gain).all() and gain.min() > 0):
        raise ValueError("its EXPOSURE or COLORCORR is not a positive number")
    return gain.astype(np.float32)
