import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from codec.pictures.resizing import cropped, reduced

factors = st.sampled_from([2, 4, 8, 32])
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 4))
TYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


@given(arrays.arrays(np.uint8, shapes), factors)
def test_means_are_pillows(pixels, factor):
    planes = [Image.fromarray(plane).reduce(factor) for plane in np.moveaxis(pixels, 2, 0)]
    assert abs(reduced(pixels, factor, has_alpha=False) - np.dstack(planes).astype(int)).max() <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", TYPES)
@given(data=st.data(), factor=factors, has_alpha=st.booleans())
def test_a_mean_lies_between_the_finite_samples_of_its_cell(dtype, data, factor, has_alpha):
    pixels = data.draw(arrays.arrays(dtype, (min(factor, 3), factor, 2)))
    result = reduced(pixels, factor, has_alpha)
    assert (result.dtype, result.shape) == (pixels.dtype, (1, 1, 2))
    for mean, samples in zip(result[0, 0], pixels.reshape(-1, 2).T, strict=True):
        if len(finite := samples[np.isfinite(samples)]):
            assert finite.min() <= mean <= finite.max()
        else:
            assert np.array_equal(mean, samples[0], equal_nan=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_clear_pixels_lend_no_colour(dtype):
    pixels = np.array([[[100, 0], [20, 120], [30, 0], [50, 0]], [[100, 0], [60, 40], [30, 0], [50, 0]]], dtype)
    assert reduced(pixels, 2, has_alpha=True).tolist() == [[[30, 40], [40, 0]]]


@given(st.tuples(*[st.integers(-12, 12)] * 2), st.tuples(*[st.integers(1, 25)] * 2))
def test_a_crop_is_pillows(corner, size):
    pixels, box = np.arange(1, 190, dtype=np.uint8).reshape(7, 9, 3), (*corner, *np.add(corner, size).tolist())
    assert np.array_equal(cropped(pixels, box), Image.fromarray(pixels).crop(box))
