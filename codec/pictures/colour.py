"""Colour tags as an ICC profile, for the formats that hold nothing else, and conversion for those that hold none."""

import struct
from collections.abc import Callable

import numpy as np

from codec.errors import CodecError
from codec.pictures.metadata import PNG_UNIT, Metadata

# Chromaticities are x and y of white, red, green and blue, and a gamma is the encoding's, both as in PNG.
_D65, _C = (0.3127, 0.329), (0.31, 0.316)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
SRGB_GAMMA, SRGB_PRIMARIES = 1 / 2.2, (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
ADOBE_GAMMA, ADOBE_PRIMARIES = 256 / 563, (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)

# The code points of ITU-T H.273.
_BT709, _UNSPECIFIED, _LINEAR, _SRGB = 1, 2, 8, 13
SRGB_CICP = bytes([_BT709, _SRGB, 0, 1])
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_PRIMARIES = {
    _BT709: SRGB_PRIMARIES,
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
_Curve = Callable[[np.ndarray], np.ndarray]


def _power(exponent: float, offset: float = 0, slope: float = 1, knee: float = 0) -> _Curve:
    """From a signal to linear light: straight up to the knee, and a power from there."""
    return lambda signal: np.where(signal < knee, signal / slope, ((signal + offset) / (1 + offset)) ** exponent)


_TRANSFERS = {
    **dict.fromkeys((1, 6, 14, 15), _power(1 / 0.45, 0.099, 4.5, 0.081)),
    4: _power(2.2),
    5: _power(2.8),
    7: _power(1 / 0.45, 0.1115, 4, 0.0912),
    _LINEAR: _power(1),
    _SRGB: _power(2.4, 0.055, 12.92, 0.04045),
}
_LEAST_LINEAR_GAMMA = 0.7
_DARK_GREY, _DARK_GREY_SHOWN = 64, 105  # linear light shows it as 137, and a gamma of 1.8 as 81
_CURVE_POINTS = 1024
_DATE, _SPACE = slice(24, 36), slice(16, 20)  # in a profile's header
_SPACES = {b"GRAY": "gray", b"RGB ": "rgb", b"CMYK": "cmyk", b"Lab ": "lab"}


def pack_cicp(primaries: int, transfer: int, profile: bytes) -> bytes:
    """What AVIF's or HEIC's code points say of decoded RGB, beyond sRGB. A profile overrules them, except for HDR."""
    if max(primaries, transfer) > 255 or (profile and transfer not in _HDR_TRANSFERS):
        return b""
    unknown = (0, _UNSPECIFIED)
    cicp = bytes([_BT709 if primaries in unknown else primaries, _SRGB if transfer in unknown else transfer, 0, 1])
    return b"" if cicp == SRGB_CICP else cicp


def hdr_transfer(metadata: Metadata) -> str:
    """The name of the picture's HDR curve, if it has one."""
    return _HDR_TRANSFERS.get(metadata.cicp[1], "") if metadata.cicp else ""


def has_display_colours(metadata: Metadata) -> bool:
    """Whether equal steps of the samples look about as equal as those of sRGB, whatever the primaries.

    Inks, Lab, measurements, HDR and linear light do not.
    """
    if metadata.mode not in ("", "LA", "RGBA") or metadata.span or metadata.extent or hdr_transfer(metadata):
        return False
    if metadata.cicp:
        return metadata.cicp[1] != _LINEAR
    if metadata.profile:
        return _shows_grey_as_srgb_does(metadata.profile)
    return int.from_bytes(metadata.gamma) / PNG_UNIT < _LEAST_LINEAR_GAMMA


def _shows_grey_as_srgb_does(profile: bytes) -> bool:
    space = profile_space(profile)
    grey = np.full((1, 1, 3 if space == "rgb" else 1), _DARK_GREY, np.uint8)
    try:
        return bool(to_srgb(grey, "rgb" if space == "rgb" else "gray", profile).max() < _DARK_GREY_SHOWN)
    except CodecError:  # viewers ignore a profile that they cannot use
        return True


def profile_space(profile: bytes) -> str:
    """The kind of samples that a profile describes: "gray", "rgb", "cmyk", "lab", or "" for any other."""
    return _SPACES.get(profile[_SPACE], "")


def as_profile(metadata: Metadata, is_grey: bool) -> bytes | None:
    """A profile that says what the colour tags say. It is empty for sRGB, and None if no profile can say it."""
    if hdr_transfer(metadata):
        return None
    is_tagged = metadata.cicp or metadata.gamma or metadata.primaries
    if metadata.profile or not is_tagged or metadata.mode in ("CMYK", "LAB"):
        return metadata.profile
    if metadata.cicp:
        primaries, curve = _PRIMARIES.get(metadata.cicp[0]), _TRANSFERS.get(metadata.cicp[1])
    else:
        primaries = tuple(number / PNG_UNIT for (number,) in struct.iter_unpack(">I", metadata.primaries))
        gamma = int.from_bytes(metadata.gamma)
        primaries, curve = primaries or SRGB_PRIMARIES, _power(PNG_UNIT / gamma) if gamma else _TRANSFERS[_SRGB]
    if not primaries or not curve:
        return None
    import imagecodecs

    table = np.rint(curve(np.linspace(0, 1, _CURVE_POINTS)) * 65535).astype(np.uint16)
    white, *colours = ((x, y, 1.0) for x, y in zip(primaries[::2], primaries[1::2], strict=True))
    try:
        made = imagecodecs.cms_profile(
            "gray" if is_grey else "rgb", whitepoint=white, primaries=sum(colours, ()), transferfunction=table
        )
    except imagecodecs.CmsError:  # such as three primaries on one line
        return None
    return made[: _DATE.start] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + made[_DATE.stop :]  # the same every time


def to_srgb(colours: np.ndarray, space: str, profile: bytes) -> np.ndarray:
    """8-bit sRGB from uint8 or uint16 samples without alpha. `space` is as `profile_space` names it."""
    import imagecodecs

    if space == "lab":
        profile = imagecodecs.cms_profile("lab4")
    elif (space, profile_space(profile)) == ("gray", "rgb"):
        colours, space = colours.repeat(3, 2), "rgb"
    try:
        return imagecodecs.cms_transform(
            np.ascontiguousarray(colours[..., 0] if space == "gray" else colours),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=space,
            outcolorspace="rgb",
            outdtype=np.uint8,
        )
    except imagecodecs.CmsError as error:
        raise CodecError("the picture's ICC profile is damaged or does not fit it; write a .tif file") from error
