"""Seeded damage to streams, with or without the checksums repaired."""

import random
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import codec
from codec.frames import _checksum, _head_size, read_frames, write_frame
from codec.header import MAGIC, Header, read_header, short_check

_EDGES = (0, 1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, 1000, 1024, 65535, (1 << 31) - 1)
_ODD_FLOATS = [struct.pack(kind, value) for kind in ("<e", "<f") for value in (float("nan"), float("inf"), -6e4)]
_NO_LIMITS = codec.Limits(pixels=1 << 62, channels=1 << 31)


def exercise(stream: bytes, pixels: int = 1_000_000) -> str:
    """Do all that a reader would, and name what came of decoding. Any other error than `CodecError` is a finding."""
    limits = codec.Limits(pixels=pixels)
    with suppress(codec.CodecError):
        codec.inspect(stream, limits=limits)
    with suppress(codec.CodecError):
        codec.truncate(stream, k=2, limits=limits)
    with suppress(codec.CodecError):
        codec.decode(stream, reduce=1 << len(stream) % 3, box=(1, 2, 30, 20), output="numpy", limits=limits)
    try:
        decoded = codec.decode(stream, salvage=len(stream) % 4 == 0, limits=limits)
        if hasattr(decoded, "render"):
            decoded.render(light=(0.3, 0.2, 0.9))
    except codec.CodecError as error:
        return type(error).__name__
    return "decoded"


def mutant(streams: Sequence[bytes], seed: int) -> bytes:
    """Odd seeds give streams whose checksums are right, so that the damage reaches the model."""
    rng = random.Random(seed)
    stream = rng.choice(streams)
    if seed % 2 == 0:
        return _scramble(stream, rng)
    if rng.random() < 0.25:
        return repair(_scramble(stream, rng))
    header, start = read_header(stream, _NO_LIMITS)
    frames = [(frame.channel, frame.payload) for frame in read_frames(header, stream, start, set())]
    for _ in range(rng.choice((1, 1, 2, 3))):
        if rng.random() < 0.5:
            header = _change_header(header, rng)
        else:
            _change_frames(frames, rng)
    rebuilt = header.to_bytes()
    for channel, payload in frames:
        if channel < header.channels:
            rebuilt += write_frame(header, rebuilt, channel, 0.1, payload[: (1 << header.length_bits) - 1])
    return rebuilt[: rng.randrange(len(rebuilt))] if rng.random() < 0.2 else rebuilt


def repair(stream: bytes) -> bytes:
    """Make every checksum right, as far as the stream can be followed."""
    data = bytearray(stream)
    with suppress(IndexError, codec.CodecError):
        at = len(MAGIC) + 1
        at, width = (at + 1, 4) if data[at] == 255 else (at, 1)
        data[at + width] = short_check(bytes(data[: at + width]))
        end = at + width + 1 + int.from_bytes(data[at : at + width])
        _overwrite(data, end, zlib.crc32(data[:end]).to_bytes(4))
        header, start = read_header(bytes(data), _NO_LIMITS)
        while True:
            head = bytes(data[start : start + _head_size(header)])
            data[start + len(head)] = short_check(head)
            size = int.from_bytes(head) % (1 << header.length_bits)
            end = start + len(head) + 1 + size
            start = _overwrite(data, end, _checksum(bytes(data[start - 2 : start]), bytes(data[start:end]), size))
    return bytes(data)


def _overwrite(data: bytearray, at: int, check: bytes) -> int:
    if at + len(check) > len(data):
        raise IndexError
    data[at : at + len(check)] = check
    return at + len(check)


def _scramble(original: bytes, rng: random.Random) -> bytes:
    data = bytearray(original or b"\0")
    for _ in range(rng.choice((1, 1, 2, 8))):
        at = int(len(data) * rng.random() ** rng.choice((1, 4)))  # most structure is near the start
        size = rng.choice((1, 2, 4, 64))
        match rng.randrange(7):
            case 0 | 1 if data:
                data[at] ^= 1 << rng.randrange(8)
            case 2:
                data[at : at + size] = rng.randbytes(size)
            case 3:
                data[at : at + size] = bytes([rng.choice((0, 127, 128, 255))]) * size
            case 4:
                odd = rng.choice(_ODD_FLOATS)
                data[at : at + len(odd)] = odd
            case 5:
                data[at:at] = rng.randbytes(size)
            case _:
                del data[at : at + size]
    return bytes(data)


def _change_header(header: Header, rng: random.Random) -> Header:
    axis = rng.randrange(len(header.shape))
    changes = [
        {"shape": (*header.shape[:axis], rng.choice(_EDGES), *header.shape[axis + 1 :])},
        {"shape": (rng.randint(1, 1000), rng.randint(1, 1000), *header.shape[2:])},
        {"shape": rng.choice([(1, 1_000_000), (1_000_000, 1), (1000, 1000), (1, 1)]) + header.shape[2:]},
        {"shape": (*header.shape[:2], *(rng.randint(1, 4) for _ in range(rng.choice((0, 1, 1, 1, 2)))))},
        {"depth": rng.choice((0, 8, 16)), "sample_kind": "u"},
        {"depth": rng.choice((16, 32, 64)), "sample_kind": rng.choice("uif")},
        {"channels": rng.choice(_EDGES)},
        {"length_bits": rng.randint(7, 31)},
        {"model": rng.choice(codec.models())},
        {"metadata": _scramble(header.metadata, rng)},
        {"side": _scramble(header.side, rng)},
        {"side": _scramble(header.side, rng)},
        {"side": header.side[: rng.randrange(len(header.side) + 1)]},
    ]
    return replace(header, **rng.choice(changes))


def _change_frames(frames: list[tuple[int, bytes]], rng: random.Random) -> None:
    one, other = rng.randrange(len(frames)), rng.randrange(len(frames))
    channel, payload = frames[one]
    match rng.randrange(6):
        case 0:
            frames[one], frames[other] = frames[other], frames[one]
        case 1:
            frames[one] = (frames[other][0], payload)
        case 2 if len(frames) > 1:
            del frames[one]
        case 3:
            frames[one] = (channel, rng.choice([b"", b"\xff" * 2000, rng.randbytes(2000)]))
        case _:
            frames[one] = (channel, _scramble(payload, rng))
