"""Finding the pictures in a folder."""

import os
from pathlib import Path

from PIL import Image

from codec.errors import CodecError
from codec.pictures.formats import heif
from codec.support.files import is_hidden

# Formats that Pillow names but that hold no picture which it can read by itself, and our own.
_USUAL_SUFFIXES = {".jpeg", ".jpg", ".png"}
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PALM", "PDF", "SHC", "WMF"}


def picture_suffixes(among: set[str]) -> set[str]:
    """Those of some suffixes, in lower case, that pictures have."""
    if among <= _USUAL_SUFFIXES:  # asking Pillow imports the modules of all its formats
        return among
    known = {suffix for suffix, name in Image.registered_extensions().items() if name not in _NOT_PICTURES}
    return among & known.union(heif.SUFFIXES)


def find_pictures(folder: str | os.PathLike[str]) -> list[Path]:
    """Every file under `folder` with a picture's suffix, sorted. Hidden files and folders are left out."""
    folder = Path(folder)
    if not folder.is_dir():
        raise CodecError(f"{folder} is not a folder")
    paths = list(folder.rglob("*"))
    suffixes = picture_suffixes({path.suffix.lower() for path in paths})
    named = (path for path in paths if path.suffix.lower() in suffixes)
    pictures = sorted(path for path in named if path.is_file() and not is_hidden(path.relative_to(folder)))
    if not pictures:
        raise CodecError(f"there are no pictures in {folder}")
    return pictures
