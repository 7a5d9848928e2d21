"""BMP, DDS, PSD and SGI: what Pillow would pass over in silence."""

import struct
from typing import Any

from codec.errors import CodecError
from codec.pictures.meaning import Samples, unchecked
from codec.pictures.tags import INCH, density_part

_BMP_HEADER_AT, _BMP_V5_SIZE = 14, 124
_DDS_CUBE_OR_VOLUME = 0x200 | 0x200000
_DDS_RGB = 0x40
_PSD_RESOLUTION = 1005


def interpret_bmp(samples: Samples, image: Any, data: bytes) -> Samples:
    header = data[_BMP_HEADER_AT : _BMP_HEADER_AT + _BMP_V5_SIZE]
    if int.from_bytes(header[:4], "little") != _BMP_V5_SIZE or header[56:60] != b"DEBM":
        return samples
    start, size = struct.unpack_from("<II", header, 112)
    return samples.described(profile=data[_BMP_HEADER_AT + start :][:size])


def dds_values(image: Any, data: bytes) -> None:
    flags, code, _, *masks, _, layout = struct.unpack_from("<I4sI4III", data, 80)
    is_hdr = str(getattr(image, "pixel_format", "")).startswith("BC6H")
    if is_hdr or (flags & _DDS_RGB and max(mask.bit_count() for mask in masks) > 8):
        raise unchecked("DDS samples of more than 8 bits")
    if layout & _DDS_CUBE_OR_VOLUME or (code == b"DX10" and int.from_bytes(data[140:144], "little") > 1):
        raise CodecError("this DDS file is a cube map, a volume or an array of textures; save each picture by itself")


def interpret_psd(samples: Samples, image: Any, data: bytes) -> Samples:
    if (channels := int.from_bytes(data[12:14])) > len(image.getbands()):
        raise CodecError(f"this PSD file has {channels} channels, more than Pillow reads; save it as PNG or TIFF")
    for number, _, body in image.resources:
        if number == _PSD_RESOLUTION and len(body) == 16:
            return samples.described(**density_part([fixed / 65536 for fixed in struct.unpack(">I4xI4x", body)], INCH))
    return samples


def sgi_values(image: Any, data: bytes) -> None:
    if data[3] != 1:
        raise unchecked("16-bit SGI samples")
