"""Samples of more than 8 bits, in the files that Pillow would round to 8."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

_PNG_DEPTH_AT = 24
_ASSOCIATED_ALPHA = (1,)
_JPEG2000_SIZE_MARKER, _JPEG2000_DEPTH_AT = b"\xff\x4f\xff\x51", 42


def read_deep(image: Image.Image, file: IO[bytes]) -> np.ndarray | None:
    """The samples of `file`, which `image` was opened from, or None if Pillow loses nothing of them."""
    reader = _READERS.get(image.format or "")
    if not reader:
        return None
    position = file.tell()
    try:
        file.seek(0)
        return reader(image, file)
    finally:
        file.seek(position)


def _png(image: Any, file: IO[bytes]) -> np.ndarray | None:
    opening = file.read(_PNG_DEPTH_AT + 1)
    if opening[-1] != 16:
        return None
    import imagecodecs

    if image.is_animated:
        return imagecodecs.apng_decode(opening + file.read(), index=image.tell())
    return imagecodecs.png_decode(opening + file.read())


def _tiff(image: Any, file: IO[bytes]) -> np.ndarray | None:
    bands = len(image.getbands())
    if bands == 1 or image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))[0] != 16:
        return None
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages[image.tell()].aspage()
        samples = np.moveaxis(page.asarray(), page.axes.index("S"), -1)[..., :bands]
        if page.extrasamples[:1] == _ASSOCIATED_ALPHA:
            for row in samples:
                row[:, :-1] = _widen(row[:, :-1], np.maximum(row[:, -1:], 1))
    return samples


def _ppm(image: Any, file: IO[bytes]) -> np.ndarray | None:
    (tile,) = image.tile
    if image.mode != "RGB" or tile.codec_name != "ppm" or (peak := tile.args[-1]) <= 255:
        return None
    file.seek(tile.offset)
    samples = np.frombuffer(file.read(6 * image.width * image.height), ">u2")
    return _widen(samples.reshape(image.height, image.width, 3), peak)


def _avif(image: Any, file: IO[bytes]) -> np.ndarray | None:
    data = file.read()
    flags = data[data.index(b"av1C") + 6]  # the first item's high_bitdepth and twelve_bit
    if not flags & 0x40:
        return None
    import imagecodecs

    samples = imagecodecs.avif_decode(data, index=image.tell())
    return _widen(samples, 4095 if flags & 0x20 else 1023) if samples.dtype == np.uint16 else None


def _jpeg2000(image: Any, file: IO[bytes]) -> np.ndarray | None:
    data = file.read()
    depth = data[data.index(_JPEG2000_SIZE_MARKER) + _JPEG2000_DEPTH_AT] + 1
    if image.mode not in ("LA", "RGB", "RGBA") or not 8 < depth <= 16:
        return None
    import imagecodecs

    return _widen(imagecodecs.jpeg2k_decode(data), (1 << depth) - 1)


def _widen(samples: np.ndarray, peak: int | np.ndarray) -> np.ndarray:
    """Scale `peak` to 65535."""
    wide = np.minimum(samples, peak, dtype=np.uint32)
    wide *= 65535
    wide += peak // 2
    wide //= peak
    return wide.astype(np.uint16)


_READERS: dict[str, Callable[[Any, IO[bytes]], np.ndarray | None]] = {
    "AVIF": _avif,
    "JPEG2000": _jpeg2000,
    "PNG": _png,
    "PPM": _ppm,
    "TIFF": _tiff,
}
