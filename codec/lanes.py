"""A frame's payload: the bytes of a channel's lanes, woven so that a cut takes the same share of each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO

from codec.errors import DamagedStreamError
from codec.sources import PIECE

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
    return list(read_lanes(BytesIO(payload).read, payload_size, count, range(count)).values())


def read_lanes(read: Callable[[int], bytes], payload_size: int, count: int, wanted: Collection[int]) -> dict[int, Lane]:
    """The `wanted` ones of a payload's `count` lanes. It is read in pieces, so the others are never held."""
    if payload_size == 0:
        return dict.fromkeys(wanted, Lane(b"", True))
    piece = read(max(PIECE, count * _MAX_LENGTH_BYTES))
    sizes, at = _read_lengths(piece, count - 1)
    if len(sizes) < count - 1 and len(piece) < payload_size:
        return dict.fromkeys(wanted, Lane(b"", False))
    sizes.append(payload_size - at - sum(sizes))
    if len(sizes) < count or sizes[-1] < 0:
        raise DamagedStreamError("the stream is damaged: a frame's lanes do not add up to its length")
    lanes = {index: bytearray() for index in wanted}
    for index, start, stop in _slices(sizes):
        end = at + stop - start
        if index in lanes:
            lanes[index] += piece[at:end]
            while end > len(piece) > 0:
                at, end, piece = max(at - len(piece), 0), end - len(piece), read(PIECE)
                lanes[index] += piece[at:end]
        at = end
    return {index: Lane(bytes(lane), len(lane) == sizes[index]) for index, lane in lanes.items()}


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
