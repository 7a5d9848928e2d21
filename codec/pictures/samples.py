"""What do a picture's samples mean? This module gives the one answer, and is the one that plugins import for it.

`read_samples` gives the true samples of a file or a PIL image, before anything is done to them for the sake of coding.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from PIL import Image

from codec.errors import CodecError
from codec.limits import DEFAULT_LIMITS, Limits
from codec.pictures.formats import fits, heif, radiance, tiff
from codec.pictures.meaning import Found, Samples, Wanted
from codec.pictures.opening import find_in_file, find_in_image
from codec.pictures.refusals import naming_the_cause
from codec.pictures.rendering import as_rgb
from codec.support.files import reporting

__all__ = ["Samples", "as_rgb", "read_samples", "stored_size"]

# The formats that are read without Pillow, because it lacks them or ignores the tags that give them their meaning.
_READERS = {"TIFF": tiff, "HEIC": heif, "Radiance": radiance, "FITS": fits}
_OPENING_BYTES = 64


def read_samples(
    source: Any, *, frame: int | None = None, keep_metadata: bool = False, limits: Limits = DEFAULT_LIMITS
) -> Samples:
    """Read a path, a picture file's bytes, a binary file or a PIL image. Call `upright` to apply its orientation."""
    with _found(source, Wanted(frame, keep_metadata, limits)) as found:
        return found.read()


def stored_size(source: Any, *, frame: int | None = None, limits: Limits = DEFAULT_LIMITS) -> tuple[int, int]:
    """The width and height that a picture is stored with, from its header alone."""
    with _found(source, Wanted(frame, False, limits)) as found:
        return found.width, found.height


@contextmanager
def _found(source: Any, wanted: Wanted) -> Iterator[Found]:
    if isinstance(source, str | os.PathLike):
        with reporting("read", source), Path(source).open("rb") as file, _found(file, wanted) as found:
            yield found
        return
    if isinstance(source, Image.Image):
        kind, finding = source.format or "picture", find_in_image(source, wanted)
    else:
        with naming_the_cause("picture"):
            source, opening = _rewound(source)
        kind = next((name for name, reader in _READERS.items() if reader.accepts(opening)), "")
        finding = _READERS[kind].find(source, wanted) if kind else find_in_file(source, wanted)
    with naming_the_cause(kind or "picture"), finding as found:
        if found.width < 1 or found.height < 1:
            raise CodecError(f"the picture is empty: {found.width}x{found.height}")
        wanted.limits.check("pixels", found.width * found.height)
        if not isinstance(source, Image.Image):
            _heed_pillows_limit(found.width * found.height)
        yield found


def _heed_pillows_limit(pixels: int) -> None:
    """A program that relies on Pillow's guard has it for the files that do not pass through `Image.open`, too."""
    if Image.MAX_IMAGE_PIXELS and pixels > (most := 2 * Image.MAX_IMAGE_PIXELS):
        raise Image.DecompressionBombError(f"{pixels:,} is over Pillow's limit of {most:,}.")


def _rewound(source: Any) -> tuple[IO[bytes], bytes]:
    """A file that can seek, and its first bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    file = source if source.seekable() else io.BytesIO(source.read())
    file.seek(0)
    opening = file.read(_OPENING_BYTES)
    file.seek(0)
    if isinstance(opening, str):
        raise CodecError('a picture file must be opened in binary mode, "rb"')
    return file, opening
