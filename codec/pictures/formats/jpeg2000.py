"""JPEG 2000, as a bare codestream or in a JP2 file."""

import math
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from codec.errors import CodecError
from codec.pictures.colour import profile_space
from codec.pictures.formats.boxes import box, boxes, inside, with_body
from codec.pictures.meaning import Samples, unchecked, unmultiplied, widen
from codec.pictures.metadata import METRES_AN_INCH, unpack_density
from codec.pictures.tags import INCH, density_part

_START, _COMPONENTS_AT = b"\xff\x4f\xff\x51", 40
_SIGNED = 0x80
_ENUMERATED, _PROFILE, _ANY_PROFILE = 1, 2, 3
_CMYK, _SRGB, _GREY, _SYCC = 12, 16, 17, 18
_UNSPECIFIED, _BILEVEL = 0, 15
_ALPHA, _MULTIPLIED_ALPHA = 1, 2


def true_values(image: Any, data: bytes) -> np.ndarray | None:
    depths = _depths(data)
    if image.mode in ("P", "PA"):
        return None
    if inside(data, b"jp2h", b"pclr") or len(depths) > 1:
        raise unchecked("JPEG 2000 components that differ in depth, or that index a deep or grey palette,")
    bits, is_signed = (min(depths) & ~_SIGNED) + 1, min(depths) & _SIGNED
    if bits == 8 and not is_signed:
        return None
    import imagecodecs

    if _profile(data):  # imagecodecs would convert the samples through it
        plain = struct.pack(">B2xI", _ENUMERATED, _SRGB if len(image.getbands()) > 2 else _GREY)
        data = with_body(data, b"jp2h", with_body(inside(data, b"jp2h"), b"colr", plain))
    values = imagecodecs.jpeg2k_decode(data, planar=False)
    return values if is_signed or bits > 16 else widen(values, (1 << bits) - 1)


def interpret(samples: Samples, image: Any, data: bytes) -> Samples:
    if not data:
        return samples
    if samples.values.dtype.kind == "u" and max(_depths(data)) & _SIGNED:
        raise CodecError("Pillow has shifted the signed samples of this JPEG 2000 file; pass the file itself")
    header, profile = inside(data, b"jp2h"), _profile(data)
    colour = inside(header, b"colr")
    space = _UNSPECIFIED if profile else int.from_bytes(colour[3:7])
    if space not in (_UNSPECIFIED, _CMYK, _BILEVEL, _SRGB, _GREY, _SYCC):
        raise CodecError(f"this JPEG 2000 file has colour space {space}, which is not read; save it as TIFF")
    roles = [role for _, role, _ in struct.iter_unpack(">3H", inside(header, b"cdef")[2:])]
    components = samples.values.shape[2]
    may_be_alpha = max(roles) in (_ALPHA, _MULTIPLIED_ALPHA) if roles else (space, components) != (_GREY, 4)
    if components == 4 and profile_space(profile) == "cmyk":
        samples = samples.described(mode="CMYK")
    elif components in (2, 4) and image.mode != "CMYK" and not may_be_alpha:
        raise CodecError(
            f"this JPEG 2000 file has {components} bands, of which the last is not alpha; split them first"
        )
    if _MULTIPLIED_ALPHA in roles and not samples.metadata.mode:
        samples = replace(samples, values=unmultiplied(samples.values))
    return samples.described(profile=samples.metadata.profile or profile, **_resolution(header))


def _depths(data: bytes) -> set[int]:
    """Of the components: their bits less one, and a top bit for the sign."""
    stream = data if data.startswith(_START) else inside(data, b"jp2c")
    (count,) = struct.unpack_from(">H", stream, _COMPONENTS_AT)
    return set(stream[_COMPONENTS_AT + 2 : _COMPONENTS_AT + 2 + 3 * count : 3])


def _profile(data: bytes) -> bytes:
    colours = (found.body for found in boxes(inside(data, b"jp2h")) if found.kind == b"colr")
    return next((bytes(body[3:]) for body in colours if body[0] in (_PROFILE, _ANY_PROFILE)), b"")


def _resolution(header: memoryview) -> dict[str, bytes]:
    body = inside(header, b"res ", b"resc") or inside(header, b"res ", b"resd")
    if len(body) != 10:
        return {}
    down, down_per, across, across_per, down_power, across_power = struct.unpack(">4H2b", body)
    fractions = (across * 10.0**across_power, across_per), (down * 10.0**down_power, down_per)
    return density_part((count / per * METRES_AN_INCH for count, per in fractions), INCH)


def with_tags(data: bytes, profile: bytes, resolution: bytes) -> bytes:
    """A JP2 file that Pillow wrote, with the boxes that it leaves out."""
    header = bytes(inside(data, b"jp2h"))
    if profile:
        header = with_body(header, b"colr", bytes([_PROFILE, 0, 0]) + profile)
    if resolution:
        across, down = (_as_fraction(dpi) for dpi in unpack_density(resolution))
        body = struct.pack(">4H2b", *down[:2], *across[:2], down[2], across[2])
        header += box(b"res ", box(b"resc", body) + box(b"resd", body))
    return with_body(data, b"jp2h", header)


def _as_fraction(dpi: float) -> tuple[int, int, int]:
    """Dots a metre, as a numerator, a denominator and a power of ten."""
    power = math.ceil(math.log10(dpi / 65535))
    return round(dpi / 10**power), 254, power + 4
