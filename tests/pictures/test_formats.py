"""Ordinary files, as other programs wrote them."""

import pytest
from PIL import Image

import codec
from benchmarks.image.formats import compare
from codec.pictures.presenting import present
from codec.pictures.reading import read_picture

FOLDERS = ["exif-orientation", "icc", "icc-adobergb", "photo-alpha-gray", "pillow", "pngsuite"]
LARGE = 1_000_000  # such files are read and presented here; benchmarks.image.formats codes them too


def check(path):
    try:
        with Image.open(path) as image:
            pixels = image.width * image.height
            cause = "animation|multi-page" if getattr(image, "is_animated", False) else None
    except Image.UnidentifiedImageError:
        cause = "not a picture"
    if cause:
        with pytest.raises(codec.CodecError, match=cause):
            codec.encode(path)
        return
    picture = read_picture(path)
    decoded = present(picture.pixels, picture.metadata) if pixels > LARGE else codec.decode(codec.encode(path))
    quality, same_profile = compare(decoded, path)
    assert quality >= 40 and same_profile, path


@pytest.mark.parametrize("name", FOLDERS)
def test_each_file_round_trips_as_displayed_or_is_refused_by_name(public_data, name):
    paths = sorted((public_data / "formats" / name).iterdir())
    assert paths
    for path in paths:
        check(path)
