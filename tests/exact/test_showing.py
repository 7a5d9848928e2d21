"""Floats and wide integers in the formats and images that have only levels."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import codec
import codec_image  # noqa: F401 (it registers the format)
from codec import CodecError, CodecWarning
from exact.pictures import COAST, HEIGHTS, HOT, PHOTO, SENSOR, SOFT_DISC, spoilt
from pictures.files import exported, tiff

FINE = np.dstack([PHOTO, SOFT_DISC]) / np.float32(255) * np.float32([0.9999, 0.9999, 0.9999, 1])


def opened(contents):
    return np.asarray(Image.open(io.BytesIO(contents)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", [FINE, np.dstack([PHOTO, SOFT_DISC]).astype(np.int64)], ids=["floats", "integers"])
def test_deep_colour_is_shown_in_8_bits(source):
    stream, expected = codec.encode(source), np.dstack([PHOTO, SOFT_DISC])
    assert np.array_equal(codec.decode(stream), expected)
    assert np.array_equal(opened(stream), expected)
    assert np.array_equal(opened(exported(source, ".tga")), expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, -np.inf, -3.4e38])
def test_no_data_is_black_and_does_not_flatten_the_rest(value):
    with pytest.warns(CodecWarning, match="the values 2[56].* to 34.* are shown as black to white"):
        shown = opened(exported(tiff(spoilt(HEIGHTS, COAST, value)), ".bmp"))
    assert not shown[COAST].any() and np.corrcoef(shown[~COAST], HEIGHTS[~COAST])[0, 1] > 0.999


def test_a_hot_pixel_does_not_darken_a_sensors_picture():
    with pytest.warns(CodecWarning, match="0 to 4095"):
        shown = opened(exported(spoilt(SENSOR, HOT, 65535), ".bmp"))
    assert shown[HOT] == 255 and np.abs(shown - SENSOR / 4095 * 255)[~HOT].max() <= 0.5


def test_an_arrays_floats_can_be_written_as_png():
    assert np.array_equal(opened(exported(PHOTO / 255, ".png")), PHOTO)
    with pytest.warns(CodecWarning, match="rounded to 16 bits"):
        assert np.abs(imagecodecs.png_decode(exported(FINE, ".png")) / 65535 - FINE).max() < 1e-5


@pytest.mark.parametrize(("source", "suffix"), [(HEIGHTS, ".png"), (PHOTO.astype("i4"), ".png"), (FINE, ".pfm")])
def test_a_format_that_would_change_the_numbers_is_refused(source, suffix):
    with pytest.raises(CodecError, match=r"write a \.tif file"):
        exported(source, suffix)


def test_an_outlier_beyond_pillows_integers_does_not_wrap_round():
    image = codec.decode(codec.encode(spoilt(SENSOR.astype("u4"), HOT, 2**32 - 1)))
    assert image.mode == "I" and np.array_equal(image, spoilt(SENSOR.astype("i4"), HOT, 2**31 - 1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((4, 4), complex), "complex128"),
        (tiff(np.zeros((4, 4, 4), "f4"), photometric="separated"), "CMYK of float32"),
        (tiff(np.zeros((4, 4, 4), "i2"), photometric="rgb", extrasamples=[1]), "associated alpha"),
    ],
    ids=["complex", "inks", "associated"],
)
def test_samples_whose_meaning_would_be_lost_are_refused(source, cause):
    with pytest.raises(CodecError, match=cause):
        codec.encode(source)
