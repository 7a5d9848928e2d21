"""From the numbers in a TIFF page to what they mean: polarity, sign, scale, palette and extra samples."""

from typing import Any, NamedTuple

import numpy as np

from codec.errors import CodecError
from codec.pictures.meaning import FULL_RANGE, Samples, unmultiplied, widen

# The values of PhotometricInterpretation.
GREYS = MIN_IS_WHITE, MIN_IS_BLACK = 0, 1
RGB, PALETTE, _MASK, CMYK, YCBCR, LAB, _ICC_LAB = 2, 3, 4, 5, 6, 8, 9
RAW = (32803, 34892)
_COLOURS = {MIN_IS_WHITE: 1, MIN_IS_BLACK: 1, RGB: 3, PALETTE: 1, _MASK: 1, CMYK: 4, LAB: 3, _ICC_LAB: 3}
_MODES = {CMYK: "CMYK", LAB: "LAB", _ICC_LAB: "LAB"}
_NAMES = {10: "ITU Lab", 32844: "LogL", 32845: "LogLuv"}
# The values of ExtraSamples.
_UNSPECIFIED, _MULTIPLIED_ALPHA, STRAIGHT_ALPHA = range(3)


class Layout(NamedTuple):
    photometric: int
    bits: int
    extras: tuple[int, ...] = ()
    colormap: np.ndarray | None = None

    def grey_bands(self, count: int) -> int:
        """How many separate grey pictures `count` samples a pixel are."""
        is_with_alpha = count == 2 and any(self.extras)
        return count if self.photometric in GREYS and not is_with_alpha else 1


def interpret(values: np.ndarray, layout: Layout, **tags: Any) -> Samples:
    photometric, bits = layout.photometric, layout.bits
    if photometric not in _COLOURS or (photometric == _ICC_LAB and bits != 8):
        kind = _NAMES.get(photometric, f"photometric interpretation {photometric} at {bits} bits")
        raise CodecError(f"this TIFF file holds {kind}, which is not read; convert it to RGB first")
    values = values.astype(np.uint8) if values.dtype == bool else values
    values, has_alpha = _without_padding(values, layout)
    if photometric == PALETTE:
        return Samples.of(_looked_up(values, layout), **tags)
    if photometric in (LAB, _ICC_LAB):
        if bits not in (8, 16) or values.dtype.kind == "f":
            raise CodecError(f"this TIFF file holds Lab of {bits} bits; only 8 and 16 are read")
        values = values.view(f"u{values.itemsize}")
        return Samples.of(flip_lab_signs(values) if photometric == LAB else values, "LAB", **tags)
    is_level = values.dtype.kind == "u" and values.itemsize <= 2
    if photometric == CMYK and not is_level:
        raise CodecError(f"this TIFF file holds CMYK of {values.dtype}; only unsigned 8 and 16 bits are read")
    if is_level and (bits < 8 or has_alpha):
        values, bits = widen(values, (1 << bits) - 1), 8 * values.itemsize
    if is_level and 8 < layout.bits < 16:
        tags["bits"] = FULL_RANGE if has_alpha else bytes([bits])
    if layout.extras[:1] == (_MULTIPLIED_ALPHA,) and has_alpha:
        if not is_level and values.dtype.kind != "f":
            raise CodecError(f"this TIFF file holds {values.dtype} with associated alpha; save it with straight alpha")
        values = unmultiplied(values)
    if photometric == MIN_IS_WHITE:
        values = np.dstack([_inverted(values[..., :1], bits), values[..., 1:]])
    return Samples.of(values, "1" if layout.bits == values.shape[2] == 1 else _MODES.get(photometric, ""), **tags)


def flip_lab_signs(values: np.ndarray) -> np.ndarray:
    """Between TIFF's signed a and b, and ours, which are offset by half of their range."""
    return values ^ (np.array([0, 1, 1], values.dtype) << 8 * values.itemsize - 1)


def _without_padding(values: np.ndarray, layout: Layout) -> tuple[np.ndarray, bool]:
    """Colour and perhaps alpha, and whether there is alpha. A further band may go only if it holds nothing."""
    colours, count = _COLOURS[layout.photometric], values.shape[2]
    # Old writers leave ExtraSamples out where the fourth sample is alpha.
    has_alpha = count > colours and (layout.extras[0] != _UNSPECIFIED if layout.extras else count == 4)
    has_alpha = has_alpha and layout.photometric not in _MODES
    further = values[..., colours + has_alpha :]
    is_blank = not further.size or further.min() == (1 << layout.bits) - 1 or not (further.any() or any(layout.extras))
    if count < colours or not is_blank:
        raise CodecError(
            f"this TIFF file has {count} bands, but a stream holds only grey or RGB with alpha, CMYK or Lab; "
            "encode the extra bands as pictures of their own"
        )
    return values[..., : colours + has_alpha], has_alpha


def _looked_up(values: np.ndarray, layout: Layout) -> np.ndarray:
    if layout.colormap is None or values.dtype not in (np.uint8, np.uint16):
        raise ValueError("its palette is missing or does not fit its samples")
    table = layout.colormap.T.astype(np.uint16)
    table = table * 257 if table.max() < 256 else table  # some writers fill only the low bytes
    colours = (table >> 8 * (2 - values.itemsize)).astype(values.dtype)[values[..., 0]]
    return np.dstack([colours, widen(values[..., 1:], (1 << layout.bits) - 1)])


def _inverted(grey: np.ndarray, bits: int) -> np.ndarray:
    if grey.dtype.kind == "i":
        return ~grey
    if grey.dtype.kind == "u":
        return grey ^ grey.dtype.type((1 << bits) - 1)
    if not 0 <= grey.min() <= grey.max() <= 1:
        raise CodecError(
            "this TIFF file is min-is-white, but its floats leave 0 to 1, so nothing says which value is black; "
            "save it as min-is-black"
        )
    return 1 - grey
