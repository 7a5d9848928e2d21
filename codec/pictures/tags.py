"""Orientation, colour, resolution and the optional EXIF and XMP, from what Pillow knows of a picture."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from codec.pictures.colour import ADOBE_GAMMA, ADOBE_PRIMARIES, SRGB_GAMMA, SRGB_PRIMARIES, pack_cicp
from codec.pictures.metadata import (
    COLOUR_PARTS,
    EXIF_PREFIX,
    PNG_UNIT,
    Metadata,
    is_density,
    pack_density,
    unpack_density,
)
from codec.pictures.xmp import of_the_picture_alone

_Tag = ExifTags.Base
_DESCRIPTIVE = (
    *(_Tag.ImageDescription, _Tag.Make, _Tag.Model, _Tag.Software, _Tag.DateTime, _Tag.Artist, _Tag.Copyright),
    *(_Tag.XResolution, _Tag.YResolution, _Tag.ResolutionUnit),
)
_STACK_DESCRIPTIONS = ("ImageJ=", '{"shape"', "<?xml", "<OME")  # they lay out pages, which a stream does not keep
NO_UNIT, INCH, _CENTIMETRE = 1, 2, 3
_UNCALIBRATED, _ADOBE_INDEX = 0xFFFF, "R03"
_BROKEN = SyntaxError, ValueError, TypeError, KeyError, OSError, struct.error  # viewers show a picture all the same


def exif_of(image: Image.Image) -> Image.Exif:
    with suppress(*_BROKEN):
        return image.getexif()
    return Image.Exif()


def read_tags(info: Mapping[Any, Any], exif: Image.Exif, keep_metadata: bool) -> dict[str, Any]:
    """Arguments of `Samples.of`: the orientation, and the parts of a `Metadata`. `info` is like `Image.info`."""
    tags: dict[str, Any] = {"orientation": 1}
    with suppress(*_BROKEN):
        tags["orientation"] = exif.get(_Tag.Orientation, 1)
    with suppress(*_BROKEN):
        info = _exif_colour(exif) | dict(info)
    tags |= _colour(info) | (_density(info) or exif_density(exif))
    if keep_metadata:
        xmp = info.get("xmp") or b""
        tags["xmp"] = of_the_picture_alone(xmp.encode() if isinstance(xmp, str) else bytes(xmp))
        tags["exif"] = bytes(_upright_exif(info.get("exif"), exif)).removeprefix(EXIF_PREFIX)
    return tags


def _colour(info: Mapping[Any, Any]) -> dict[str, bytes]:
    """A profile and code points, or else gamma and primaries, unless they are the sRGB which everyone assumes."""
    profile = bytes(info.get("icc_profile") or b"")
    tags = {name: bytes(info[name]) for name in COLOUR_PARTS if info.get(name)}
    if nclx := info.get("nclx_profile"):  # from pillow-heif
        tags["cicp"] = pack_cicp(nclx["color_primaries"], nclx["transfer_characteristics"], profile)
    if profile:
        return tags | {"profile": profile}
    for name, key, usual in (("gamma", "gamma", [SRGB_GAMMA]), ("primaries", "chromaticity", SRGB_PRIMARIES)):
        if key in info and "srgb" not in info:
            numbers = np.atleast_1d(np.asarray(info[key], float))
            if len(numbers) == len(usual) and np.isfinite(numbers).all() and abs(numbers - usual).max() > 0.005:
                tags[name] = np.rint(numbers.clip(0, 2**15) * PNG_UNIT).astype(">u4").tobytes()
    return tags


def _exif_colour(exif: Image.Exif) -> dict[str, Any]:
    """A camera that is set to Adobe RGB says so in EXIF, and embeds no profile."""
    settings = exif.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in exif else {}
    standard = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in settings else {}
    if settings.get(_Tag.ColorSpace) == _UNCALIBRATED and standard.get(ExifTags.Interop.InteropIndex) == _ADOBE_INDEX:
        return {"gamma": ADOBE_GAMMA, "chromaticity": ADOBE_PRIMARIES}
    if _Tag.WhitePoint in exif and _Tag.PrimaryChromaticities in exif:
        gamma = {"gamma": 1 / float(settings[_Tag.Gamma])} if settings.get(_Tag.Gamma) else {}
        return gamma | {"chromaticity": tuple(map(float, exif[_Tag.WhitePoint] + exif[_Tag.PrimaryChromaticities]))}
    return {}


def _density(info: Mapping[Any, Any]) -> dict[str, bytes]:
    if dpi := info.get("dpi"):
        return density_part(dpi if isinstance(dpi, Sequence) else (dpi, dpi), INCH)
    return density_part(info.get("aspect") or (info.get("jfif_unit") == 0 and info.get("jfif_density")), NO_UNIT)


def exif_density(exif: Image.Exif) -> dict[str, bytes]:
    with suppress(*_BROKEN):
        across = exif[_Tag.XResolution]
        return density_part((across, exif.get(_Tag.YResolution, across)), exif.get(_Tag.ResolutionUnit, INCH))
    return {}


def density_part(pair: Any, unit: int) -> dict[str, bytes]:
    """The part of a `Metadata` for so many pixels a unit. Writers put 0 or 1 where they know no resolution."""
    with suppress(*_BROKEN, ZeroDivisionError):
        across, down = (float(number) * (2.54 if unit == _CENTIMETRE else 1) for number in pair)
        if is_density(across) and is_density(down):
            if unit in (INCH, _CENTIMETRE) and (across, down) != (1, 1):
                return {"resolution": pack_density(across, down)}
            if across != down:
                return {"aspect": pack_density(across, down)}
    return {}


def density_tags(metadata: Metadata) -> dict[int, float]:
    """The resolution, as TIFF and EXIF store it."""
    if not (pair := unpack_density(metadata.resolution or metadata.aspect)):
        return {}
    unit = INCH if metadata.resolution else NO_UNIT
    return {_Tag.XResolution: float(pair[0]), _Tag.YResolution: float(pair[1]), _Tag.ResolutionUnit: unit}


def exif_with_density(metadata: Metadata) -> bytes:
    """The kept EXIF, for formats that have no other place for a resolution. It is laid out anew only if it must be."""
    exif = Image.Exif()
    with suppress(*_BROKEN):
        exif.load(metadata.exif)
    stated = {name: part for name in ("resolution", "aspect") if (part := getattr(metadata, name))}
    if not stated or exif_density(exif) == stated:
        return metadata.exif and EXIF_PREFIX + metadata.exif
    exif.update(density_tags(metadata))
    return exif.tobytes()


def _upright_exif(raw: bytes | None, exif: Image.Exif) -> bytes:
    if raw:
        return _reset_orientation(bytes(raw).removeprefix(EXIF_PREFIX)) if _Tag.Orientation in exif else raw
    kept = descriptive_exif(exif)
    return kept.tobytes() if kept else b""


def descriptive_exif(exif: Image.Exif) -> Image.Exif:
    """The tags that describe a photograph. In a TIFF file they lie among those that lay out its pixels."""
    kept = Image.Exif()
    kept.update({tag: exif[tag] for tag in _DESCRIPTIVE if tag in exif})
    if str(kept.get(_Tag.ImageDescription)).startswith(_STACK_DESCRIPTIONS):
        del kept[_Tag.ImageDescription]
    kept.update({tag: dict(exif.get_ifd(tag)) for tag in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) if tag in exif})
    if ExifTags.IFD.Interop in kept.get(ExifTags.IFD.Exif, ()):  # it is an offset into the old file until it is read
        kept[ExifTags.IFD.Exif][ExifTags.IFD.Interop] = exif.get_ifd(ExifTags.IFD.Interop)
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
