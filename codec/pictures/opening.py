"""The pictures that Pillow opens, put right where their format knows better."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.pictures.formats import avif, jpeg, jpeg2000, minor, netpbm, png, tiff
from codec.pictures.meaning import FULL_RANGE, Found, Samples, Wanted, unchecked
from codec.pictures.refusals import REFUSED_FORMATS, naming_the_cause, why_unidentified
from codec.pictures.tags import exif_of, read_tags

# A file's samples where Pillow would lose or misread them, and None elsewhere.
_TRUE_VALUES: dict[str, Callable[[Any, bytes], np.ndarray | None]] = {
    "AVIF": avif.true_values,
    "DDS": minor.dds_values,
    "JPEG2000": jpeg2000.true_values,
    "PNG": png.true_values,
    "PPM": netpbm.true_values,
    "SGI": minor.sgi_values,
}
# Each applies what a file says and Pillow ignores. The file's bytes are empty if a PIL image no longer has them.
_INTERPRETERS: dict[str, Callable[[Samples, Any, bytes], Samples]] = {
    "AVIF": avif.interpret,
    "BMP": minor.interpret_bmp,
    "HEIF": avif.interpret_colour,
    "JPEG": jpeg.interpret,
    "JPEG2000": jpeg2000.interpret,
    "MPO": jpeg.interpret,
    "PNG": png.interpret,
    "PPM": netpbm.interpret,
    "PSD": minor.interpret_psd,
}
_DEEP_IS_CHECKED = (None, "HEIF", "JPEG2000", "PNG", "PPM", "SHC", "TIFF")
_KEPT_MODES = ("1", "CMYK", "LAB")
_FIRST_IS_WHOLE = ("MPO", "PSD")  # the other frames are previews, depth maps or layers


@contextmanager
def find_in_file(file: IO[bytes], wanted: Wanted) -> Iterator[Found]:
    image = _open(file)
    with image, naming_the_cause(image.format or "picture"):
        if image.format in REFUSED_FORMATS:
            raise CodecError(REFUSED_FORMATS[image.format])
        _choose_frame(image, wanted)
        yield Found(*image.size, partial(_read, image, wanted, is_file=True))


def _open(file: IO[bytes]) -> Image.Image:
    """The two usual formats go straight to their readers, since `Image.open` would first import five."""
    opening = file.read(len(png.SIGNATURE))
    file.seek(0)
    with suppress(SyntaxError):  # Pillow's word for "not mine", which `why_unidentified` explains
        if opening == png.SIGNATURE:
            from PIL.PngImagePlugin import PngImageFile

            return PngImageFile(file)
        if opening.startswith(jpeg.SIGNATURE):
            from PIL.JpegImagePlugin import jpeg_factory

            return jpeg_factory(file)
    try:
        return Image.open(file)
    except Image.UnidentifiedImageError as error:
        raise CodecError(why_unidentified(file)) from error


@contextmanager
def find_in_image(image: Image.Image, wanted: Wanted) -> Iterator[Found]:
    """A PIL image is taken at Pillow's depth, and at the frame to which its owner has moved it."""
    position = image.tell()
    if wanted.frame is None and position and image.format not in _FIRST_IS_WHOLE:
        wanted = wanted._replace(frame=position)
    try:
        _choose_frame(image, wanted)
        yield Found(*image.size, partial(_read, image, wanted, is_file=False))
    finally:
        if image.tell() != position:
            image.seek(position)


def _choose_frame(image: Any, wanted: Wanted) -> None:
    if wanted.frame is None and (image.format in _FIRST_IS_WHOLE or not getattr(image, "is_animated", False)):
        return
    if wanted.frame is None and image.format == "TIFF" and len(pages := tiff.whole_pages_of(image)) == 1:
        image.seek(pages[0])
        return
    count = 1 if image.format == "PSD" else getattr(image, "n_frames", 1)
    kind = "multi-page file" if image.format in ("TIFF", "DCX") else "animation"
    frame = wanted.choose(count, f"{image.format} {kind}")
    if count > 1:
        image.seek(frame)


def _read(image: Any, wanted: Wanted, is_file: bool) -> Samples:
    name = image.format
    if image.mode.startswith(("I", "F")) and name not in _DEEP_IS_CHECKED:
        raise unchecked(f"the deep samples that Pillow takes from a {name} file")
    data = _contents(image) if name in _INTERPRETERS or name in _TRUE_VALUES else b""
    values = _TRUE_VALUES[name](image, data) if is_file and name in _TRUE_VALUES else None
    if values is None:
        values = _held_values(image)
    # Read last: Pillow turns a TIFF upright as it loads, and finds a PNG's later chunks only then.
    tags = read_tags(image.info, exif_of(image), wanted.keep_metadata)
    is_kept = image.mode in _KEPT_MODES and not image.has_transparency_data
    samples = Samples.of(values, image.mode if is_kept else "", **tags)
    if samples.values.dtype == np.uint16 and name in ("AVIF", "HEIF", "JPEG2000"):
        samples = samples.described(bits=FULL_RANGE)
    if name == "TIFF":
        return tiff.interpret_held(samples, image)
    return _INTERPRETERS[name](samples, image, data) if name in _INTERPRETERS else samples


def _contents(image: Any) -> bytes:
    """The file that an image was opened from, as long as it can be had."""
    file = getattr(image, "fp", None)
    if not file and isinstance(kept := getattr(image, "_fp", None), io.IOBase):  # a PNG keeps it after loading
        file = kept
    if file and not getattr(file, "closed", False):
        position = file.tell()
        file.seek(0)
        data = file.read()
        file.seek(position)
        return data
    with suppress(OSError, TypeError):
        if (path := Path(getattr(image, "filename", ""))).is_file():
            with Image.open(path, formats=["JPEG" if image.format == "MPO" else image.format]) as again:
                return path.read_bytes() if again.mode == image.mode else b""
    return b""


def _held_values(image: Image.Image) -> np.ndarray:
    image.load()
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        grey = np.asarray(image).astype(np.uint16)
        key = image.info.get("transparency")
        return grey if key is None else np.dstack([grey, (grey != key) * np.uint16(65535)])
    if image.mode == "LAB":  # taken whole, a and b come as signed bytes, which wrap round at grey
        return np.dstack([np.asarray(band) for band in image.split()])
    if image.mode in ("CMYK", "I", "F"):
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))
