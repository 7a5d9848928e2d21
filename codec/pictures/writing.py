"""Decoded pictures as files. PNG and TIFF keep the samples as they are; `exporting` serves the other formats."""

import numpy as np

from codec.errors import CodecError
from codec.pictures.formats import png
from codec.pictures.levels import nearest_levels
from codec.pictures.meaning import Samples
from codec.pictures.metadata import Metadata
from codec.pictures.rendering import in_sixteen_bits

TIFF_ONLY_MODES = ("CMYK", "LAB", "I", "F")


def picture_file(samples: np.ndarray, metadata: Metadata, suffix: str, quality: int | None = None) -> bytes:
    """The contents of a file of the format that `suffix` names, for what `decode(output="numpy")` gave.

    What the format cannot hold is converted so that it looks the same, or refused.
    """
    if metadata.level_table and samples.dtype.kind == "f":
        samples = nearest_levels(samples, metadata.level_table)
    picture, name = Samples(np.atleast_3d(samples), metadata), format_for(suffix, quality)
    if name != "PNG":
        from codec.pictures.exporting import export

        return export(picture, name, suffix.lower(), quality)
    if metadata.mode == "F" and metadata.floats:  # an array's floats from 0 to 1 are an ordinary picture
        picture = in_sixteen_bits(picture) or picture
    if picture.metadata.mode in TIFF_ONLY_MODES:
        raise CodecError(f"PNG cannot hold a picture of mode {metadata.mode}; write a .tif file")
    return png.write(picture)


def format_for(suffix: str, quality: int | None = None) -> str:
    """Pillow's name for the format that `suffix` stands for, which must be able to take `quality`."""
    if suffix.lower() == ".png" and quality is None:  # the usual case need not import Pillow
        return "PNG"
    from codec.pictures.exporting import checked_format

    return checked_format(suffix, quality)
