"""The whole stream is the original."""

import io
import math

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from skimage import data

import codec
from codec.pictures.samples import read_samples
from codec.testing import check_model
from exact.pictures import DISC, GREY, HEIGHTS, PHOTO, SCATTERED, SOFT_DISC, decoded, same_bits, spoilt
from pictures import files
from pipeline.helpers import saved

TYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
shapes = st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 4))


def as_returned(source):
    """Floats come back in single precision, unless that would lose something."""
    with np.errstate(all="ignore"):
        if source.dtype.kind == "f" and same_bits(source.astype("f4").astype(source.dtype), source):
            return source.astype("f4")
    return source.astype("f4") if source.dtype == "f2" else source


@pytest.mark.parametrize("dtype", TYPES)
@given(data=st.data())
def test_any_array_comes_back_bit_for_bit(dtype, data):
    source = data.draw(arrays(dtype, shapes))
    before, stream = source.copy(), codec.encode(source)
    assert same_bits(np.atleast_3d(decoded(stream)), as_returned(source)) and same_bits(source, before)
    cut = stream[: data.draw(st.integers(codec.inspect(stream).header_size, len(stream)))]
    assert decoded(cut).dtype == decoded(stream).dtype


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("components", [1, 4])
def test_random_bits_come_back_from_a_file(dtype, components):
    size = 40 * 50 * components * np.dtype(dtype).itemsize
    source = np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(40, 50, components)
    colour = {"photometric": "rgb", "extrasamples": [2]} if components == 4 else {}
    stream = codec.encode(files.tiff(source, **colour))
    assert same_bits(np.atleast_3d(decoded(stream)), source) and len(stream) < 1.5 * size + 600


@pytest.mark.parametrize("dtype", [">u2", ">i4", ">f4"])
def test_byte_order_and_strides_do_not_matter(dtype):
    source = HEIGHTS[:40, :60].astype(dtype)[::-1, ::2].T
    assert np.array_equal(decoded(codec.encode(source)), source)


def test_huge_integers_keep_a_narrow_range():
    source = GREY + np.uint64(2**64 - 300)
    stream = codec.encode(source)
    assert same_bits(decoded(stream), source)
    assert np.abs((decoded(stream, k=22) - source).view("i8")).mean() < 3


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "LAB", "I", "F", "I;16"])
def test_every_mode_comes_back(mode):
    image = Image.fromarray(np.dstack([PHOTO, SOFT_DISC]) if "A" in mode[1:] and mode != "LAB" else PHOTO)
    image = Image.fromarray(GREY * np.uint16(201)) if mode == "I;16" else image.convert(mode)
    back = codec.decode(codec.encode(image))
    assert (back.mode, back.tobytes()) == (mode, image.tobytes())


LEVELS = torch.from_numpy(np.dstack([PHOTO, np.arange(128 * 128, dtype=np.uint8).reshape(128, 128)])[:48, :].copy())
DIVISIONS = {
    "divided": lambda levels: levels.float() / 255,
    "multiplied": lambda levels: levels.float() * (1 / 255),
    "double": lambda levels: levels.double() / 255,
    "double multiplied": lambda levels: levels.double() * (1 / 255),
    "half": lambda levels: levels.half() / 255,
    "half multiplied": lambda levels: levels.half() * (1 / 255),
    "half by half": lambda levels: levels.half() * torch.full((1,), 1 / 255).half(),
    "half widened": lambda levels: (levels / 255).half().float(),
    "bfloat": lambda levels: levels.bfloat16() / 255,
    "single widened": lambda levels: (levels / 255).double(),
    "undivided": lambda levels: levels.float(),
}


@pytest.mark.parametrize("name", DIVISIONS)
def test_floats_that_hold_levels_cost_a_flag(name):
    tensor = DIVISIONS[name](LEVELS).permute(2, 0, 1)
    stream = codec.encode(tensor)
    assert same_bits(codec.decode(stream, output="torch").numpy(), tensor.float().contiguous().numpy())
    assert len(stream) <= len(codec.encode(LEVELS.numpy())) + 6
    assert np.array_equal(codec.decode(stream), LEVELS) and decoded(stream, k=3).dtype == np.float32


def test_a_bilevel_picture_is_smaller_than_its_png():
    for picture in (data.horse(), data.page() > 120):
        stream = codec.encode(picture)
        assert np.array_equal(decoded(stream), picture * 255)
        assert len(stream) < len(saved(Image.fromarray(picture), "PNG", optimize=True))


def test_noise_under_clear_pixels_fits_its_frame():
    source = np.random.default_rng(0).integers(0, 256, (300, 300, 4), np.uint8) * np.uint8([1, 1, 1, 0])
    assert same_bits(decoded(codec.encode(source)), source)


def test_hidden_colour_travels_last():
    source = np.dstack([PHOTO, DISC])
    stream, other = codec.encode(source), codec.encode(spoilt(source, DISC == 0, 0))
    assert codec.truncate(stream, k=31) == codec.truncate(other, k=31)
    assert same_bits(decoded(stream), source)


@pytest.mark.parametrize("metric", ["mse", "perceptual", lambda a, b: math.log(np.abs(np.int16(a) - b).mean())])
def test_the_ending_ranks_last_and_in_order(metric):
    channels = [channel.id for channel in codec.inspect(codec.encode(PHOTO[:48, :48], metric=metric)).channels]
    assert len(channels) == 32 and channels[-3:] == [29, 30, 31]


def test_the_model_keeps_its_promises_with_pins():
    sources = [np.dstack([PHOTO, SOFT_DISC])[10:50, 20:60], spoilt(HEIGHTS, SCATTERED, -9999)[:40, :40]]
    check_model("image", sources)


def test_float_colour_from_other_formats():
    for file in (files.radiance(files.noise("f4", 3)), files.fits(files.noise("i2")[..., 0], BLANK=-32768)):
        assert same_bits(np.atleast_3d(decoded(codec.encode(file))), np.ascontiguousarray(read_samples(file).values))


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("components", [1, 2, 3, 4])
def test_a_tiff_file_is_written_as_it_was_read(dtype, components):
    source = files.noise(dtype, components)
    source[3, 3] = np.nan if source.dtype.kind == "f" else 7
    options = {"photometric": "rgb" if components > 2 else "minisblack", "extrasamples": [2] * (1 - components % 2)}
    written = files.exported(files.tiff(source, **options), ".tif")
    assert same_bits(np.atleast_3d(tifffile.imread(io.BytesIO(written))), source)
    assert codec.encode(written) == codec.encode(files.tiff(source, **options))
