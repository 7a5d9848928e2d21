"""Orientation, colour and the optional EXIF and XMP of a PIL image."""

import re
import struct
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from codec.pictures.metadata import EXIF_PREFIX, PNG_UNIT

_Tag = ExifTags.Base
_DESCRIPTIVE = (
    *(_Tag.ImageDescription, _Tag.Make, _Tag.Model, _Tag.Software, _Tag.DateTime, _Tag.Artist, _Tag.Copyright),
    *(_Tag.XResolution, _Tag.YResolution, _Tag.ResolutionUnit),
)
_XMP_ORIENTATION = re.compile(rb'(tiff:Orientation(?:="|>))[2-8]')
_SRGB_GAMMA = 1 / 2.2
_SRGB_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)


def read_tags(image: Image.Image, keep_metadata: bool) -> tuple[int, dict[str, bytes]]:
    """The EXIF orientation, and the parts of a `Metadata` that describe the picture once it is upright."""
    exif, orientation = Image.Exif(), 1
    with suppress(SyntaxError, ValueError, TypeError, struct.error):  # viewers show a picture whose EXIF is broken
        exif = image.getexif()
        orientation = exif.get(_Tag.Orientation, 1)
    tags = _colour(image.info)
    if keep_metadata:
        xmp = image.info.get("xmp") or b""
        tags["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>1", xmp.encode() if isinstance(xmp, str) else bytes(xmp))
        tags["exif"] = _upright_exif(image, exif).removeprefix(EXIF_PREFIX)
    return orientation, tags


def turn_upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    return samples[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _colour(info: dict) -> dict[str, bytes]:
    """A profile, or else what a PNG file says in its place, unless that is the sRGB which everyone assumes."""
    if profile := info.get("icc_profile"):
        return {"profile": bytes(profile)}
    tags = {}
    for name, key, usual in (("gamma", "gamma", [_SRGB_GAMMA]), ("primaries", "chromaticity", _SRGB_PRIMARIES)):
        if key in info and "srgb" not in info:
            numbers = np.atleast_1d(info[key])
            if len(numbers) == len(usual) and not np.allclose(numbers, usual, atol=0.005):
                tags[name] = np.rint(numbers * PNG_UNIT).astype(">u4").tobytes()
    return tags


def _upright_exif(image: Image.Image, exif: Image.Exif) -> bytes:
    if raw := image.info.get("exif"):
        return _reset_orientation(raw.removeprefix(EXIF_PREFIX)) if _Tag.Orientation in exif else raw
    kept = descriptive_exif(exif)
    return kept.tobytes() if kept else b""


def descriptive_exif(exif: Image.Exif) -> Image.Exif:
    """The tags that describe a photograph. In a TIFF file they lie among those that lay out its pixels."""
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in _DESCRIPTIVE if tag in exif})
    kept.update({tag: exif.get_ifd(tag) for tag in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) if tag in exif})
    return kept


def _reset_orientation(exif: bytes) -> bytes:
    """Patch the one entry in place. Writing EXIF anew would move the makers' notes, which hold absolute offsets."""
    order = "<" if exif.startswith(b"II") else ">"
    (directory,) = struct.unpack_from(order + "I", exif, 4)
    (count,) = struct.unpack_from(order + "H", exif, directory)
    upright = struct.pack(order + "HHIHH", _Tag.Orientation, 3, 1, 1, 0)  # one short, of value 1
    for at in range(directory + 2, directory + 2 + count * len(upright), len(upright)):
        if exif[at : at + 2] == upright[:2]:
            return exif[:at] + upright + exif[at + len(upright) :]
    return exif
