"""Picture files and PIL images, as upright samples."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from codec.errors import CodecError, LimitError
from codec.header import MAGIC
from codec.limits import Limits
from codec.pictures.deep import read_deep
from codec.pictures.metadata import Metadata
from codec.pictures.tags import read_tags, turn_upright

_KEPT_MODES = ("1", "CMYK", "LAB", "I", "F")
_FIRST_IS_WHOLE = ("MPO", "PSD")  # the other frames are previews, depth maps or layers
_REDUCED_OR_MASK = 0b101  # bits of a TIFF page's NewSubfileType


def read_file(file: IO[bytes], frame: int | None, keep_metadata: bool, limits: Limits) -> tuple[np.ndarray, Metadata]:
    with _naming_the_cause("picture"):
        file = file if file.seekable() else io.BytesIO(file.read())
        try:
            image = Image.open(file)
        except Image.UnidentifiedImageError as error:
            raise CodecError(_why_unidentified(file)) from error
    with image:
        if image.format in _REFUSED:
            raise CodecError(_REFUSED[image.format])
        return _read(image, file, frame, keep_metadata, limits)


def read_image(
    image: Image.Image, frame: int | None, keep_metadata: bool, limits: Limits
) -> tuple[np.ndarray, Metadata]:
    """A PIL image is taken as it is: at Pillow's depth, and at the frame to which its owner has moved it."""
    position = image.tell()
    if frame is None and position and image.format not in _FIRST_IS_WHOLE:
        frame = position
    try:
        return _read(image, None, frame, keep_metadata, limits)
    finally:
        if image.tell() != position:
            image.seek(position)


_REFUSED = {
    "EPS": "PostScript is a program, and is never run here; render it to a picture first",
    "SHC": "this is a shapley-codec stream already; truncate it to make it smaller",
}


def _read(
    image: Image.Image, file: IO[bytes] | None, frame: int | None, keep_metadata: bool, limits: Limits
) -> tuple[np.ndarray, Metadata]:
    with _naming_the_cause(image.format or "picture"):
        _choose_frame(image, frame)
        if not image.width or not image.height:
            raise CodecError(f"the picture is empty: {image.width}x{image.height}")
        limits.check("pixels", image.width * image.height)
        samples = read_deep(image, file) if file else None
        if samples is None:
            samples = _samples(image)
        # Read last: Pillow turns a TIFF upright as it loads, and finds a PNG's later chunks only then.
        orientation, tags = read_tags(image, keep_metadata)
    kept = image.mode in _KEPT_MODES and not image.has_transparency_data and not _is_grey16(image)
    return turn_upright(np.atleast_3d(samples), orientation), Metadata(image.mode if kept else "", **tags)


@contextmanager
def _naming_the_cause(kind: str) -> Iterator[None]:
    try:
        yield
    except (CodecError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"pixels: {error} Raise the pixels limit and PIL.Image.MAX_IMAGE_PIXELS.") from error
    except Exception as error:  # the readers of forty formats agree on no narrower type
        raise CodecError(f"cannot read this {kind} file: {str(error) or type(error).__name__}") from error


def _why_unidentified(file: IO[bytes]) -> str:
    file.seek(0)
    opening = file.read(16)
    if not opening:
        return "the file is empty"
    if opening.startswith(MAGIC):
        return _REFUSED["SHC"]
    for name, (_, accepts) in Image.OPEN.items():
        with suppress(Exception):  # some of these tests fail on a file shorter than their signature
            if accepts and accepts(opening):
                return f"this starts as a {name} file, but is damaged or of a kind that Pillow cannot read"
    return f"this is not a picture in a format that Pillow reads: it starts with {opening!r}"


def _choose_frame(image: Any, frame: int | None) -> None:
    if frame is None:
        if getattr(image, "is_animated", False) and image.format not in _FIRST_IS_WHOLE and not _has_one_page(image):
            kind = "multi-page file" if image.format in ("TIFF", "DCX") else "animation"
            raise CodecError(
                f"this {image.format} {kind} has {image.n_frames} frames; choose one with frame=N or --frame N"
            )
        return
    count = 1 if image.format == "PSD" else getattr(image, "n_frames", 1)
    if not isinstance(frame, Integral) or not 0 <= int(frame) < count:
        raise CodecError(f"there is no frame {frame!r}: the picture has frames 0 to {count - 1}")
    if count > 1:
        image.seek(frame)


def _has_one_page(image: Any) -> bool:
    """Whether all of a TIFF's further pages are thumbnails, pyramid levels or masks of the first."""
    if image.format != "TIFF":
        return False
    try:
        for page in range(1, image.n_frames):
            image.seek(page)
            if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED_OR_MASK:
                return False
        return True
    finally:
        image.seek(0)


def _is_grey16(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")


def _samples(image: Image.Image) -> np.ndarray:
    image.load()
    if _is_grey16(image):
        grey = np.asarray(image).astype(np.uint16)
        key = image.info.get("transparency")
        return grey if key is None else np.dstack([grey, (grey != key) * np.uint16(65535)])
    if image.mode == "LAB":  # taken whole, a and b come as signed bytes, which wrap round at grey
        return np.dstack([np.asarray(band) for band in image.split()])
    if image.mode in ("CMYK", "I", "F"):
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))
