"""Any start of a stream is a stream."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import codec
from codec.pictures.quality import mse, psnr


@st.composite
def pictures(draw):
    height, width = (draw(st.integers(1, 5) | st.integers(1, 70)) for _ in range(2))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    steps = random.normal(0, draw(st.sampled_from([0, 1, 30])), (height, width, draw(st.integers(1, 4))))
    pixels = (128 + steps.cumsum(0).cumsum(1)).clip(1, 254).astype(np.uint8)
    return pixels * np.uint16(257) if draw(st.booleans()) else pixels


@pytest.mark.parametrize("metric", ["mse", "perceptual"])
def test_encoding_at_each_k_gives_the_start_of_the_whole(photo, metric):
    whole = codec.encode(photo, metric=metric)
    for k in range(1, 33):
        cut = codec.encode(photo, k=k, metric=metric)
        assert cut == codec.truncate(whole, k=k) == whole[: len(cut)]
        assert (codec.inspect(cut).k, codec.inspect(cut).partial) == (k, False)
    assert cut == whole


@given(pictures(), st.integers(1, 32), st.floats(0, 1))
def test_any_picture_cut_anywhere(pixels, k, share):
    whole = codec.encode(pixels)
    assert codec.encode(pixels, k=k) == codec.truncate(whole, k=k)
    assert np.array_equal(codec.decode(whole, k=k), codec.decode(codec.truncate(whole, k=k)))
    start = codec.inspect(whole).header_size
    size = start + round(share * (len(whole) - start))
    assert codec.encode(pixels, max_bytes=size) == codec.truncate(whole, max_bytes=size) == whole[:size]
    cut, full = (np.atleast_3d(codec.decode(stream, output="numpy")) for stream in (whole[:size], whole))
    assert (cut.shape, cut.dtype) == (pixels.shape, pixels.dtype) and psnr(pixels, full) >= 40


def test_every_byte_of_several_lanes_adds_only_right_bits(stripes, photo):
    pixels = photo[:7, :9]
    stream, known = codec.encode(pixels, model="stripes"), np.zeros_like(pixels)
    for size in range(codec.inspect(stream).header_size, len(stream) + 1):
        before, known = known, codec.decode(stream[:size], output="numpy")
        assert not (known & ~pixels).any() and not (before & ~known).any()
    assert np.array_equal(known, pixels)


def test_every_byte_prefix_of_a_photograph_decodes(photo):
    stream = codec.encode(photo[:20, :24], k=24)
    sizes = range(codec.inspect(stream).header_size, len(stream) + 1)
    assert {codec.decode(stream[:size]).size for size in sizes} == {(24, 20)}


@pytest.mark.parametrize("name", ["astronaut", "camera", "coffee"])
def test_quality_does_not_fall_as_k_rises(name):
    pixels = getattr(data, name)()[100:260, 150:350]
    stream = codec.encode(pixels)
    qualities = [psnr(pixels, codec.decode(stream, k=k, output="numpy")) for k in range(1, 33)]
    assert all(later >= earlier - 0.01 for earlier, later in pairwise(qualities))


def test_a_partial_channel_counts(photo, stream):
    sizes = [channel.size for channel in codec.inspect(stream).channels]
    end = len(codec.truncate(stream, k=1 + sizes.index(max(sizes))))
    cuts = (stream[: end - quarters * max(sizes) // 4] for quarters in range(5))
    errors = [mse(photo, codec.decode(cut, output="numpy")) for cut in cuts]
    assert all(longer < shorter for longer, shorter in pairwise(errors))


def test_truncate_never_lengthens(stream):
    short = stream[:1000]
    assert codec.truncate(short, k=32) == codec.truncate(short, max_bytes=10**30) == short
    assert codec.truncate(short, bpp=1e308) == short


def test_cutting_and_inspecting_import_no_model_numpy_or_torch(stream):
    script = "import sys, codec; codec.inspect(codec.truncate(sys.stdin.buffer, k=5)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], input=stream).decode().split()
    assert "codec.stream" in loaded and not {"torch", "numpy", "codec_image"} & set(loaded)
