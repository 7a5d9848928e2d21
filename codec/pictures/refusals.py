"""Saying why a file is not read. A valid file of a kind that we do not take is never called damaged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from PIL import Image

from codec.errors import CodecError, LimitError
from codec.header import MAGIC

CAMERA_RAW = "this is a camera's raw file, which holds sensor data and a preview; develop it to a TIFF file first"
REFUSED_FORMATS = {
    "EPS": "PostScript is a program, and is never run here; render it to a picture first",
    "SHC": "this is a shapley-codec stream already; truncate it to make it smaller",
}
_NOT_READ = "this is {}, which is not read; save it as PNG or TIFF"
_KNOWN_OPENINGS = {
    re.escape(MAGIC): REFUSED_FORMATS["SHC"],
    rb"IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|....ftypcrx ": CAMERA_RAW,
    rb"PF\s": "this PFM file holds float colour, which is not read; save it as TIFF",
    rb"(?:\0\0\0\x0cjP  .*?ihdr.{8}|\xff\x4f\xff\x51.{36})(?!\0[\0-\4])..": (
        "this JPEG 2000 file has more than 4 bands; encode them as pictures of their own"
    ),
    rb"v/1\x01": _NOT_READ.format("an OpenEXR file"),
    rb"\xff\x0a|\0\0\0\x0cJXL ": _NOT_READ.format("a JPEG XL file"),
    rb"P7\n": _NOT_READ.format("a PAM file"),
    rb"8BPS.{18}\0[\x10\x20]": _NOT_READ.format("a PSD file of 16 or 32 bits"),
    rb"8BPS\0\x02": _NOT_READ.format("a PSB file"),
    rb".{128}DICM": _NOT_READ.format("a DICOM file"),
}


@contextmanager
def naming_the_cause(kind: str) -> Iterator[None]:
    try:
        yield
    except (CodecError, MemoryError, Warning):
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"pixels: {error} Raise the pixels limit and PIL.Image.MAX_IMAGE_PIXELS.") from error
    except Exception as error:  # the readers of forty formats agree on no narrower type
        cause = " ".join(str(error).split()) or type(error).__name__
        raise CodecError(f"cannot read this {kind} file: {cause}") from error


def why_unidentified(file: IO[bytes]) -> str:
    file.seek(0)
    opening = file.read(132)
    if not opening:
        return "the file is empty"
    for pattern, cause in _KNOWN_OPENINGS.items():
        if re.match(pattern, opening, re.DOTALL):
            return cause
    for name, (factory, accepts) in Image.OPEN.items():
        with suppress(Exception):  # some of these tests fail on a file shorter than their signature
            if accepts and accepts(opening[:16]):
                try:
                    file.seek(0)
                    factory(file, "")
                except Exception as error:  # `Image.open` keeps the reason to itself
                    return f"this starts as a {name} file, but Pillow cannot read it: {error}"
    return f"it is not a picture in a format that Pillow reads: it starts with {opening[:16]!r}"
