"""Samples as a screen shows them, for the formats and the callers that cannot take them as they are."""

import warnings
from dataclasses import replace

import numpy as np

from codec.errors import CodecError, CodecWarning
from codec.pictures.colour import profile_space, to_srgb
from codec.pictures.meaning import Samples
from codec.pictures.metadata import NUMERIC_MODES, PLAIN_MODES
from codec.pictures.ranges import ordinary_range, row_bands

_SPACES = {"RGB": "rgb", "RGBA": "rgb", "CMYK": "cmyk", "LAB": "lab"}
_SURELY_A_SENSOR = 4095  # a picture that is darker than this of 65,535 would be black on a screen
_FLOAT_SLACK = 0.02  # sharpening and resampling overshoot 0 and 1
_NARROW_BLACK, _NARROW_WHITE = 16, 235


def space_of(samples: Samples) -> str:
    """The kind of the samples' colour, as `profile_space` names it."""
    components, mode = samples.values.shape[2], samples.metadata.mode
    return _SPACES.get(PLAIN_MODES[components] if mode in ("", *NUMERIC_MODES) else mode, "gray")


def opaque_value(alpha: np.ndarray) -> float:
    """What stands for opaque in the alpha of floats or wide integers: 1 or 255, or the greatest value beyond that."""
    usual = 1 if alpha.dtype.kind == "f" else min(255, np.iinfo(alpha.dtype).max)
    return max(usual, float(alpha.max(where=np.isfinite(alpha), initial=0)))


def as_rgb(samples: Samples) -> np.ndarray:
    """Three components, in the samples' own type and colour space. CMYK and Lab become 8-bit sRGB, and alpha goes."""
    values = in_srgb(samples).values if space_of(samples) in ("cmyk", "lab") else samples.full_range()
    return values[..., :3] if values.shape[2] >= 3 else values[..., :1].repeat(3, 2)


def in_srgb(samples: Samples) -> Samples:
    """Convert through the profile, to 8 bits. Colours that sRGB lacks become the nearest that it has."""
    values, profile, space = samples.full_range(), samples.metadata.profile, space_of(samples)
    count = values.shape[2] - (space in ("gray", "rgb") and values.shape[2] in (2, 4))
    if space == "cmyk" and profile_space(profile) != "cmyk":  # as viewers show inks of which nothing is known
        clear = 255 - _high_bytes(values).astype(np.uint16)
        colours = ((clear[..., :3] * clear[..., 3:] + 127) // 255).astype(np.uint8)
    else:
        colours = to_srgb(values[..., :count], space, profile)
    colours = colours[..., 1:2] if space == "gray" else colours
    converted = replace(samples, values=np.dstack([colours, _high_bytes(values[..., count:])]))
    return converted.described(mode="", profile=b"", bits=b"")


def in_full_range(samples: Samples) -> Samples:
    """Spread video's narrow range, which only PNG can mark, over all levels."""
    values, cicp = samples.values, samples.metadata.cicp
    if not cicp or cicp[3] or samples.metadata.mode in NUMERIC_MODES:
        return samples
    step, greatest, colours = 256 ** (values.itemsize - 1), np.iinfo(values.dtype).max, 3 if values.shape[2] > 2 else 1
    levels = np.interp(np.arange(greatest + 1), [_NARROW_BLACK * step, _NARROW_WHITE * step], [0, greatest])
    spread = np.dstack([np.rint(levels).astype(values.dtype)[values[..., :colours]], values[..., colours:]])
    return replace(samples, values=spread).described(cicp=cicp[:3] + b"\1")


def in_eight_bits(samples: Samples) -> Samples:
    """Samples from black at 0 to white at 255."""
    values = samples.full_range()
    if values.dtype == np.uint8:
        return samples
    shown = _shown_range(samples)
    levels = _spread(samples, *shown, np.uint8) if shown else _high_bytes(values)
    return _with_levels(samples, levels)


def in_sixteen_bits(samples: Samples) -> Samples | None:
    """Floats that run from 0 to 1, rounded to 16 bits with a warning. None for any other samples."""
    if not _runs_from_0_to_1(samples):
        return None
    warnings.warn("the floats are rounded to 16 bits; a .tif file would keep them", CodecWarning, stacklevel=2)
    return _with_levels(samples, _spread(samples, 0, 1, np.uint16))


def _with_levels(samples: Samples, levels: np.ndarray) -> Samples:
    mode = "" if samples.metadata.mode in NUMERIC_MODES else samples.metadata.mode
    return replace(samples, values=levels).described(
        mode=mode, span=b"", extent=b"", bits=b"", number_type=b"", floats=b""
    )


def _spread(samples: Samples, low: float, high: float, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """From black at `low` to white at `high`. NaN is black, or clear."""
    values, white = samples.values, np.iinfo(dtype).max
    lows, widths = np.full(values.shape[2], float(low)), np.full(values.shape[2], high - low or 1.0)
    if samples.metadata.mode in NUMERIC_MODES and samples.metadata.has_alpha(values.shape[2]):
        lows[-1], widths[-1] = 0, opaque_value(values[..., -1])
    elif samples.metadata.has_alpha(values.shape[2]):
        lows[-1], widths[-1] = 0, np.iinfo(values.dtype).max
    levels = np.empty(values.shape, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_bands(values):
            levels[rows] = np.fmin(np.fmax(np.rint((values[rows] - lows) * (white / widths)), 0), white)
    return levels


def _numeric_range(samples: Samples) -> tuple[float, float]:
    metadata, values = samples.metadata, samples.values
    if metadata.span or metadata.extent:
        return metadata.bounds
    low, high = ordinary_range(values[..., :-1] if metadata.has_alpha(values.shape[2]) else values) or (0, 0)
    return float(low), float(high)


def _runs_from_0_to_1(samples: Samples) -> bool:
    low, high = _numeric_range(samples)
    return samples.metadata.mode == "F" and low >= -_FLOAT_SLACK and high <= 1 + _FLOAT_SLACK


def _shown_range(samples: Samples) -> tuple[float, float] | None:
    """The values to show as black and white, unless they are the ends of the 16 bits."""
    metadata = samples.metadata
    if metadata.mode in NUMERIC_MODES:
        if _runs_from_0_to_1(samples):
            return 0, 1
        low, high = _numeric_range(samples)
        if space_of(samples) == "rgb" and low >= 0 and 128 <= high <= 255:  # 8-bit colour in a wider type
            return 0, 255
    else:
        is_described = any((metadata.bits, metadata.profile, metadata.cicp, metadata.gamma, metadata.primaries))
        if not (metadata.span or metadata.extent) or is_described or metadata.mode in ("CMYK", "LAB"):
            return None
        low, high = metadata.bounds
        if high > _SURELY_A_SENSOR:
            raise CodecError(
                f"this picture uses {int(high).bit_length()} of its 16 bits, and nothing says whether it is dark or "
                "a sensor's full range, so it cannot be shown with 8; write a .png or .tif file"
            )
    message = f"the values {low:g} to {high:g} are shown as black to white; a .tif file would keep them"
    warnings.warn(message, CodecWarning, stacklevel=2)
    return low, high


def _high_bytes(values: np.ndarray) -> np.ndarray:
    return (values >> 8 * (values.itemsize - 1)).astype(np.uint8)
