"""Streams with gains, for the eye or from a mask, keep every promise that the others make."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import codec
from codec.header import read_header
from codec.pictures.quality import psnr
from codec_image.wavelet.gains import CELL_BITS, Gains, map_shape
from codec_image.wavelet.kernels.gains import MOST_QUARTERS
from codec_image.wavelet.latents import ImageLatents

seeds = st.integers(0, 2**32)
KINDS = {"eye": ("perceptual", False), "mask": ("mse", True), "both": ("perceptual", True)}
kinds = pytest.mark.parametrize("kind", KINDS)


def options(kind, shape):
    metric, is_masked = KINDS[kind]
    mask = np.zeros(shape[:2], bool)
    mask[: 1 + shape[0] // 3, shape[1] // 2 :] = True
    return {"metric": metric, "importance": mask if is_masked else None}


@given(seeds, st.integers(1, 700), st.integers(1, 700), st.sampled_from(CELL_BITS), st.sampled_from([0.3, 2, 40]))
def test_any_map_comes_back(seed, height, width, cell_bits, spread):
    random, shape = np.random.default_rng(seed), (height, width, 3)
    cells = random.normal(0, spread, map_shape(shape, cell_bits)).round().clip(-MOST_QUARTERS, MOST_QUARTERS)
    gains = Gains(random.integers(-48, 33, 24).astype(np.int8).tobytes(), cell_bits, cells.astype(np.int32))
    back = Gains.from_bytes(gains.to_bytes(), shape)
    assert (back.bands, back.cell_bits) == (gains.bands, cell_bits)
    assert np.array_equal(back.cells, cells)


@settings(max_examples=40)
@given(
    seeds,
    st.sampled_from([*KINDS]),
    st.sampled_from([None, "fast"]),
    st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(1, 4)),
    st.sampled_from(["u1", "u2", "f4"]),
    st.integers(1, 31),
)
def test_the_whole_is_exact_and_k_is_a_prefix(photo, seed, kind, preset, shape, dtype, k):
    noise = np.random.default_rng(seed).random(shape)
    pixels = ((np.resize(photo[: shape[0], : shape[1]], shape) + noise) * (1 if dtype == "u1" else 256)).astype(dtype)
    chosen = options(kind, shape) | {"preset": preset}
    stream = codec.encode(pixels, **chosen)
    assert np.array_equal(np.atleast_3d(codec.decode(stream, output="numpy")), pixels)
    assert stream.startswith(codec.encode(pixels, k=k, **chosen))


@kinds
def test_a_box_is_the_crop_and_a_thumbnail_is_the_picture(kind):
    pixels = np.tile(data.coffee()[:333], (1, 2, 1))[:, :811]
    stream = codec.encode(pixels, k=20, **options(kind, pixels.shape))
    whole = codec.decode(stream)
    for box in [(0, 0, 33, 65), (371, 97, 500, 203), (777, 300, 811, 333)]:
        assert codec.decode(stream, box=box) == whole.crop(box)
    assert psnr(np.asarray(whole.reduce(4)), codec.decode(stream, reduce=4, output="numpy")) > 32


@kinds
def test_targets_hold(kind, photo):
    chosen = options(kind, photo.shape)
    assert psnr(photo, codec.decode(codec.encode(photo, psnr=36, **chosen), output="numpy")) >= 36
    assert abs(codec.decode(codec.encode(photo, max_error=3, **chosen), output="numpy") - photo.astype(int)).max() <= 3


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 0, 0), (0, 0, 255), (0, 255, 0)])
def test_the_strongest_contrast_under_the_highest_gain_fits_a_latent(weights, colour):
    pixels, mask = np.zeros((640, 640, 3), np.uint8), np.zeros((640, 640), np.float32)
    pixels[224:352, 224:352], mask[192:448, 192:448] = colour, 1
    for each in (weights, weights.perceptual):
        assert max(abs(tile.state.truth).max() for tile in ImageLatents.of(each, pixels, mask).tiles) < 32_767


@settings(max_examples=150)
@given(seeds)
def test_any_side_information_gives_a_picture_or_an_error(photo, seed):
    random, pixels = np.random.default_rng(seed), photo[:48, :40]
    header, _ = read_header(codec.encode(pixels, k=1, **options("both", pixels.shape)), codec.Limits())
    side = np.frombuffer(header.side, np.uint8).copy()
    side[random.integers(len(side), size=2)] = random.integers(256, size=2)
    side = side[: random.choice([len(side), random.integers(len(side))])].tobytes()
    try:
        assert codec.decode(replace(header, side=side).to_bytes()).size == (40, 48)
    except codec.DamagedStreamError as error:
        assert "damaged" in str(error)
