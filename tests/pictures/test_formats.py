"""Ordinary files, as other programs wrote them."""

import pytest
from PIL import Image

import codec
from benchmarks.image.formats import compare, is_exact
from codec.pictures.presenting import present
from codec.pictures.reading import read_picture

FOLDERS = ["exif-orientation", "icc", "icc-adobergb", "photo-alpha-gray", "pillow", "pngsuite"]
LARGE = 300_000  # such files are read and presented here; benchmarks.image.formats codes them too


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
    if pixels > LARGE:
        picture = read_picture(path, exact=True)
        decoded = present(picture.pixels, picture.metadata)
    else:
        decoded = codec.decode(stream := codec.encode(path))
        assert is_exact(stream, path), path
    quality, same_profile = compare(decoded, path)
    assert quality >= 40 and same_profile, path


@pytest.mark.parametrize("name", FOLDERS)
def test_each_file_comes_back_exactly_or_is_refused_by_name(public_data, name):
    paths = sorted((public_data / "formats" / name).iterdir())
    assert paths
    for path in paths:
        check(path)
