"""FITS pictures, as their physical values: BZERO + BSCALE times what is stored."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from codec.errors import CodecError
from codec.pictures.meaning import Found, Samples, Wanted, locate

_CARD, _BLOCK = 80, 2880
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}


def accepts(opening: bytes) -> bool:
    return opening.startswith(b"SIMPLE  =")


@contextmanager
def find(file: IO[bytes], wanted: Wanted) -> Iterator[Found]:
    pictures = list(_pictures(file))
    if not pictures:
        raise CodecError("this FITS file holds no picture")
    counts = [math.prod(axes[2:]) for _, axes, _ in pictures]
    number, index = locate(wanted.choose(sum(counts), "FITS file"), counts)
    cards, (width, height, *_), start = pictures[number]

    def read() -> Samples:
        dtype = np.dtype(_TYPES[int(cards["BITPIX"])])
        size = width * height * dtype.itemsize
        file.seek(start + index * size)
        if len(data := file.read(size)) < size:
            raise ValueError("it is truncated")
        stored = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
        return Samples.of(_physical(stored, cards).reshape(height, width)[::-1])  # the bottom row comes first

    yield Found(width, height, read)


def _pictures(file: IO[bytes]) -> Iterator[tuple[dict[str, str], list[int], int]]:
    """The header of each unit that holds pictures, the lengths of its axes, and where its data starts."""
    while cards := _header(file):
        if cards.get("ZIMAGE") == "T":
            raise CodecError("this FITS file is compressed in tiles; unpack it with `funpack` first")
        axes = [int(cards[f"NAXIS{number + 1}"]) for number in range(int(cards["NAXIS"]))]
        start, extra = file.tell(), int(cards.get("PCOUNT", 0))
        if min([extra, *axes]) < 0:
            raise ValueError("it has a negative size")
        if cards.get("XTENSION", "IMAGE") == "IMAGE" and len(axes) > 1 and all(axes):
            yield cards, axes, start
        size = abs(int(cards["BITPIX"])) // 8 * (math.prod(axes) + extra) if axes else 0
        file.seek(start + size + -size % _BLOCK)


def _header(file: IO[bytes]) -> dict[str, str]:
    cards: dict[str, str] = {}
    while (block := file.read(_BLOCK).decode("latin-1")) and (cards or block.startswith(("SIMPLE", "XTENSION"))):
        for at in range(0, len(block), _CARD):
            name, value = block[at : at + 8].strip(), block[at + 9 : at + _CARD]
            if name == "END":
                return cards
            cards.setdefault(name, value.partition("/")[0].strip("' "))
    if cards:
        raise ValueError("it is truncated")
    return cards


def _physical(stored: np.ndarray, cards: dict[str, str]) -> np.ndarray:
    zero, scale = (float(cards.get(name, usual).replace("D", "E")) for name, usual in (("BZERO", "0"), ("BSCALE", "1")))
    is_whole = stored.dtype.kind != "f"
    blank = stored == int(cards["BLANK"]) if is_whole and "BLANK" in cards else np.False_
    if scale == 1 and not blank.any():
        if not zero:
            return stored
        # Unsigned samples, and signed bytes, are stored with their top bit flipped.
        other = np.dtype(f"{'u' if stored.dtype.kind == 'i' else 'i'}{stored.itemsize}")
        if is_whole and zero == np.iinfo(other).min - np.iinfo(stored.dtype).min:
            return stored.view(other) ^ other.type(zero)
    values = np.where(blank, np.nan, zero + scale * stored.astype(np.float64))
    return values.astype(np.result_type(stored.dtype, np.float32))
