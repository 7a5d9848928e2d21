"""PNG. Writing needs only zlib, since every `codec decode` process pays for what is imported here."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from codec.pictures.colour import SRGB_CICP
from codec.pictures.meaning import FULL_RANGE, Samples
from codec.pictures.metadata import METRES_AN_INCH, Metadata, unpack_density

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH_AT = 24
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_COLOUR_CHUNKS = {b"cICP": ("cicp", 4), b"mDCV": ("mastering", 24), b"cLLI": ("light_level", 8)}
_DRAFT_NAMES = {b"mDCv": b"mDCV", b"cLLi": b"cLLI"}
_SAY_WHAT_WHITE_IS = {b"sBIT", b"sRGB", b"gAMA"}
_FILTER_UP = 2
_BAND_BYTES = 1 << 22


def true_values(image: Any, data: bytes) -> np.ndarray | None:
    if data[_DEPTH_AT] != 16:
        return None
    import imagecodecs

    return imagecodecs.apng_decode(data, index=image.tell()) if image.is_animated else imagecodecs.png_decode(data)


def interpret(samples: Samples, image: Any, data: bytes) -> Samples:
    parts = {}
    for kind, body in _chunks_before_the_pixels(data):
        name, size = _COLOUR_CHUNKS.get(_DRAFT_NAMES.get(kind, kind), ("", None))
        if len(body) == size:
            parts[name] = body
        elif kind in _SAY_WHAT_WHITE_IS and samples.values.dtype == np.uint16:
            parts["bits"] = FULL_RANGE
    if parts.get("cicp") == SRGB_CICP and not samples.metadata.profile:  # it overrules the older chunks
        parts |= {"cicp": b"", "gamma": b"", "primaries": b""}
    return samples.described(**parts)


def _chunks_before_the_pixels(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = len(SIGNATURE)
    while (kind := data[at + 4 : at + 8]) not in (b"", b"IDAT"):
        size = int.from_bytes(data[at : at + 4])
        yield kind, data[at + 8 : at + 8 + size]
        at += size + 12


def write(samples: Samples) -> bytes:
    values, metadata = samples.full_range(), samples.metadata
    height, width, components = values.shape
    depth = 8 * values.itemsize
    if metadata.mode == "1":
        values, depth = np.packbits(values[..., 0], axis=1), 1
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, depth, _COLOUR_TYPES[components]),
        **{kind: getattr(metadata, name) for kind, (name, _) in _COLOUR_CHUNKS.items()},
        b"iCCP": metadata.profile and b"ICC profile\0\0" + zlib.compress(metadata.profile),
        b"gAMA": metadata.gamma,
        b"cHRM": metadata.primaries,
        b"sBIT": metadata.bits * components,
        b"pHYs": _physical_size(metadata),
        b"eXIf": metadata.exif,
        b"iTXt": metadata.xmp and b"XML:com.adobe.xmp\0\0\0\0\0" + metadata.xmp,
    }
    pieces = [_chunk(kind, body) for kind, body in chunks.items() if body]
    pieces += (_chunk(b"IDAT", body) for body in _compressed(values.reshape(height, -1)) if body)
    return b"".join([SIGNATURE, *pieces, _chunk(b"IEND", b"")])


def _physical_size(metadata: Metadata) -> bytes:
    if dpi := unpack_density(metadata.resolution):
        counts = [number / METRES_AN_INCH for number in dpi]
    elif metadata.aspect:
        counts = list(metadata.whole_aspect)
    else:
        return b""
    return struct.pack(">IIB", *(min(max(round(count), 1), 2**31 - 1) for count in counts), bool(dpi))


def _compressed(rows: np.ndarray) -> Iterator[bytes]:
    """Each row less the one above it, at zlib's quickest level. On photographs, more effort gains little."""
    compressor = zlib.compressobj(1)
    above = np.zeros(rows[0].nbytes, np.uint8)
    step = _BAND_BYTES // len(above) + 1
    for start in range(0, len(rows), step):
        band = np.ascontiguousarray(rows[start : start + step], rows.dtype.newbyteorder(">")).view(np.uint8)
        filtered = np.empty((len(band), 1 + len(above)), np.uint8)
        filtered[:, 0], filtered[0, 1:] = _FILTER_UP, band[0] - above
        np.subtract(band[1:], band[:-1], out=filtered[1:, 1:])
        above = band[-1]
        yield compressor.compress(filtered.data)
    yield compressor.flush()


def _chunk(kind: bytes, body: bytes) -> bytes:
    return b"".join([len(body).to_bytes(4), kind, body, zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)])
