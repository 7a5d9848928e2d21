"""Masks, in the forms that people have them."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import codec
import codec_image  # noqa: F401
from benchmarks.image.importance import distances, gains


@pytest.fixture
def mask(photo):
    return distances(photo.shape) <= 0


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_a_tenth_of_the_picture_gains_4_db_and_the_gain_falls_away_gradually(name):
    pixels = getattr(data, name)()
    outside = distances(pixels.shape, (0.3, 0.45))
    plain, masked = (
        codec.decode(codec.encode(pixels, bpp=0.25, importance=each), output="numpy") for each in (None, outside <= 0)
    )
    inside, rest, nearest, *further = gains(pixels, outside, plain, masked).values()
    assert inside > 4 and rest < 0
    assert inside / 2 < nearest
    assert np.diff([nearest, *further]).max() < 0


def test_every_form_of_one_mask_gives_one_stream(photo, mask, tmp_path):
    grey, nothing = mask * np.uint8(255), np.zeros(photo.shape, np.uint8)
    Image.fromarray(grey).save(tmp_path / "mask.png")
    forms = [
        *(mask.astype(kind) for kind in (np.uint8, np.int64, np.float32, np.float64)),
        *(Image.fromarray(grey).convert(mode) for mode in ("1", "L", "P", "RGB", "RGBA", "CMYK")),
        *(
            mask * np.uint16(65535),
            mask * 0.3 - 7,
            mask[..., None],
            torch.from_numpy(mask)[None],
            tmp_path / "mask.png",
        ),
        np.dstack([grey, nothing[..., :2]]),  # red on black
        np.dstack([nothing, grey]),  # black on a clear layer
        np.dstack([nothing + 255, grey]),
    ]
    expected = codec.encode(photo, k=12, importance=mask)
    assert [codec.encode(photo, k=12, importance=form) == expected for form in forms] == [True] * len(forms)


def test_a_mask_of_another_size_is_resized(photo):
    small = np.zeros((10, 8), np.float32)
    small[:3] = 1
    full = np.asarray(Image.fromarray(small).resize(photo.shape[1::-1], Image.Resampling.BILINEAR))
    assert codec.encode(photo, k=12, importance=small) == codec.encode(photo, k=12, importance=full)


def test_a_mask_lies_on_the_picture_as_it_is_shown(photo, mask, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(photo)).save(tmp_path / "turned.png", exif=exif)
    assert codec.encode(tmp_path / "turned.png", k=9, importance=mask) == codec.encode(photo, k=9, importance=mask)


@pytest.mark.parametrize("value", [0, 1, 255])
def test_a_mask_that_is_the_same_everywhere_changes_nothing(photo, value):
    assert codec.encode(photo, k=9, importance=np.full(photo.shape[:2], value)) == codec.encode(photo, k=9)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (np.eye(128, 160), "160x128, which does not fit a picture of 128x160"),
        (np.full((160, 128), np.nan), "NaN"),
        ("absent.png", "the importance mask: cannot read absent.png"),
        (3, "the importance mask: .* not int"),
    ],
)
def test_a_wrong_mask_is_named(photo, wrong, cause):
    with pytest.raises(codec.CodecError, match=cause):
        codec.encode(photo, importance=wrong)


def test_a_model_that_would_ignore_a_mask_refuses_it(photo, mask):
    with pytest.raises(codec.CodecError, match="'cae' takes no importance"):
        codec.encode(photo, model="cae", importance=mask)


def test_pillow_passes_it_on(photo, mask, tmp_path):
    Image.fromarray(photo).save(tmp_path / "photo.shc", k=9, importance=mask)
    assert (tmp_path / "photo.shc").read_bytes() == codec.encode(photo, k=9, importance=mask)
