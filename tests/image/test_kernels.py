import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec.compiled.dense import Layer, pack_layers
from codec_image.wavelet.colour import ColourTransform
from codec_image.wavelet.geometry import tiles
from codec_image.wavelet.kernels.lifting import merge, split
from codec_image.wavelet.latents import ImageLatents
from image.layers import dense

seeds = st.integers(0, 2**32)


@given(
    seeds, st.integers(1, 40), st.sampled_from([16, 32, 48, 80]), st.integers(0, 16), st.booleans(), st.integers(3, 15)
)
def test_a_layer_is_an_integer_product_that_wraps_at_32_bits(seed, pairs, width, shift, rectified, bits):
    random = np.random.default_rng(seed)
    inputs, weight = (
        random.integers(-(2**bits), 2**bits, size, np.int16) for size in [(16, 2 * pairs), (2 * pairs, width)]
    )
    bias, outputs = random.integers(-1000, 1000, width), np.zeros((16, width), np.int16)
    dense(pack_layers([Layer(weight, bias, shift, rectified)]), inputs, outputs)
    sums = (inputs.astype(np.int64) @ weight + bias).astype(np.int32)
    assert np.array_equal(outputs, np.clip(sums >> shift, 0 if rectified else -32767, 32767))


@given(seeds, st.integers(1, 20), st.sampled_from([16, 32, 48]), st.integers(0, 10), st.booleans(), st.booleans())
def test_a_layer_of_bytes_never_saturates(seed, words, width, shift, gives_bytes, extreme):
    random = np.random.default_rng(seed)
    inputs, weight = (
        random.integers(0, 128, (16, 4 * words), np.int8),
        random.integers(-128, 128, (4 * words, width), np.int8),
    )
    if extreme:
        inputs[:], weight[:] = 127, np.where(weight[:1] < 0, -128, 127)
    bias, outputs = random.integers(-1000, 1000, width), np.zeros((16, width), np.int8 if gives_bytes else np.int16)
    dense(pack_layers([Layer(weight, bias, shift, False, gives_bytes)]), inputs.view(np.int16), outputs.view(np.int16))
    sums = inputs.astype(np.int64) @ weight + bias >> shift
    assert np.array_equal(outputs, sums.clip(0, 127) if gives_bytes else sums.clip(-32767, 32767))


@given(seeds, st.integers(1, 20), st.integers(1, 40))
def test_the_wavelet_is_undone_exactly(weights, seed, height, width):
    picture = np.random.default_rng(seed).integers(-(2**22), 2**22, (height, width), np.int32)
    quad, rebuilt = np.zeros((4, (height + 1) // 2, (width + 1) // 2), np.int32), np.empty_like(picture)
    split(picture, quad, weights.lifting)
    merge(quad, rebuilt, weights.lifting)
    assert np.array_equal(rebuilt, picture)


@given(seeds, st.integers(1, 4), st.integers(1, 256))
def test_the_colour_transform_loses_nothing_of_8_bits(seed, components, levels):
    pixels = np.random.default_rng(seed).integers(0, levels, (9, 7, components), np.uint8)
    colour, _ = ColourTransform.fit(pixels)
    planes = np.stack([colour.component(pixels, index) for index in range(components)])
    composed = np.empty_like(pixels[2:, 1:])
    colour.compose(planes, 2, 1, composed)
    assert np.array_equal(composed, pixels[2:, 1:])


def test_a_tinted_grey_picture_lies_on_the_first_axis(photo):
    tinted = np.rint(photo[..., 1:2] * [1, 0.7, 0.3]).astype(np.uint8)
    colour, _ = ColourTransform.fit(tinted)
    first, *others = (colour.component(tinted, index).std() for index in range(3))
    assert max(others) < first / 100


@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_tiles_cover_the_picture_and_start_between_coefficients(height, width):
    boxes = tiles(height, width)
    assert sum(box.height * box.width for box in boxes) == height * width
    assert all(box.top % 128 == box.left % 128 == 0 and min(box.height, box.width) > 0 for box in boxes)
    assert max(max(box.height, box.width) for box in boxes) < 1024


@pytest.mark.parametrize("side", [96, 160, 224])
@pytest.mark.parametrize("centre", [256, 320])
def test_the_strongest_contrast_fits_a_latent(weights, side, centre):
    pixels = np.zeros((640, 640, 3), np.uint8)
    pixels[centre - side // 2 : centre + side // 2, centre - side // 2 : centre + side // 2] = 255
    assert max(abs(tile.state.truth).max() for tile in ImageLatents.of(weights, pixels).tiles) < 30_000
