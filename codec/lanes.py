"""A frame's payload: the bytes of a channel's lanes, woven so that a cut takes the same share of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from codec.errors import DamagedStreamError

_ROUNDS = 16
_MAX_LENGTH_BYTES = 7


@dataclass(frozen=True)
class Lane:
    data: bytes
    whole: bool


def weave(lanes: Sequence[bytes]) -> bytes:
    if not any(lanes):
        return b""
    sizes = [len(lane) for lane in lanes]
    slices = (lanes[index][start:stop] for index, start, stop in _slices(sizes))
    return b"".join([*map(_pack_length, sizes[:-1]), *slices])


def unweave(payload: bytes, payload_size: int, count: int) -> list[Lane]:
    """The `count` lanes of a payload of `payload_size` bytes, of which `payload` may be only the start."""
    if payload_size == 0:
        return [Lane(b"", True)] * count
    sizes, at = _read_lengths(payload, count - 1)
    if len(sizes) < count - 1 and len(payload) < payload_size:
        return [Lane(b"", False)] * count
    sizes.append(payload_size - at - sum(sizes))
    if len(sizes) < count or sizes[-1] < 0:
        raise DamagedStreamError("the stream is damaged: a frame's lanes do not add up to its length")
    lanes = [bytearray() for _ in sizes]
    for index, start, stop in _slices(sizes):
        lanes[index] += payload[at : at + stop - start]
        at += stop - start
    return [Lane(bytes(lane), len(lane) == size) for lane, size in zip(lanes, sizes, strict=True)]


def _slices(sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    for turn in range(_ROUNDS):
        for index, size in enumerate(sizes):
            yield index, size * turn // _ROUNDS, size * (turn + 1) // _ROUNDS


def _pack_length(length: int) -> bytes:
    """LEB128: seven bits a byte, lowest first."""
    return bytes([length]) if length < 128 else bytes([length & 127 | 128]) + _pack_length(length >> 7)


def _read_lengths(payload: bytes, count: int) -> tuple[list[int], int]:
    lengths: list[int] = []
    at = length = shift = 0
    while len(lengths) < count and at < len(payload) and shift < 7 * _MAX_LENGTH_BYTES:
        length |= (payload[at] & 127) << shift
        shift += 7
        if payload[at] < 128:
            lengths.append(length)
            length = shift = 0
        at += 1
    return lengths, at
