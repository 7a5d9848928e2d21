"""HEIC, through pillow-heif. Its libheif applies the crop, the turn and the mirror."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image

from codec.errors import CodecError
from codec.pictures.formats.avif import interpret_colour
from codec.pictures.formats.boxes import inside
from codec.pictures.meaning import FULL_RANGE, Found, Samples, Wanted, unmultiplied, widen
from codec.pictures.tags import exif_of, read_tags

SUFFIXES = (".heic", ".heif", ".hif")
_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}


def accepts(opening: bytes) -> bool:
    listed = bytes(inside(opening, b"ftyp"))
    return not _BRANDS.isdisjoint(listed[at : at + 4] for at in range(0, len(listed), 4))


@contextmanager
def find(file: IO[bytes], wanted: Wanted) -> Iterator[Found]:
    try:
        import pillow_heif
    except ImportError as error:
        raise CodecError("a HEIC file needs the extra `heif`: pip install 'shapley-codec[heif]'") from error
    data = file.read()
    pictures = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    picture = pictures[wanted.choose(len(pictures), "HEIC file")]

    def read() -> Samples:
        values = widen(np.atleast_3d(np.array(picture)), (1 << picture.info["bit_depth"]) - 1)
        holder = Image.Image()
        holder.info = picture.info
        tags = read_tags(picture.info, exif_of(holder), wanted.keep_metadata)
        del tags["orientation"]
        if values.dtype == np.uint16:
            tags["bits"] = FULL_RANGE
        samples = Samples.of(unmultiplied(values) if picture.premultiplied_alpha else values, **tags)
        return interpret_colour(samples, picture, data) if picture.info["primary"] else samples

    yield Found(*picture.size, read)
