import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codec
from codec.pictures.quality import psnr
from codec_image.wavelet.model import ImageModel


@given(st.floats(0.05, 8))
def test_bpp_counts_every_byte(photo, stream, bpp):
    expected = stream[: int(bpp * 160 * 128 / 8)]
    assert codec.encode(photo, bpp=bpp) == codec.truncate(stream, bpp=bpp) == expected


def test_a_size_may_be_the_header_alone_but_no_less(photo, stream):
    size = codec.inspect(stream).header_size
    assert codec.decode(codec.encode(photo, max_bytes=size)).size == (128, 160)
    for function, source in [(codec.encode, photo), (codec.truncate, stream)]:
        with pytest.raises(codec.CodecError, match=f"unreachable: the header alone takes {size}"):
            function(source, max_bytes=size - 1)


@settings(max_examples=10)
@given(st.floats(22, 44))
def test_psnr_is_reached_by_the_real_decoder_with_little_to_spare(photo, stream, target):
    cut = codec.encode(photo, psnr=target)
    assert stream.startswith(cut) and psnr(photo, codec.decode(cut, output="numpy")) >= target
    assert psnr(photo, codec.decode(cut[: int(0.97 * len(cut)) - 8], output="numpy")) < target


def test_psnr_of_a_lossless_model_and_of_a_flat_picture(stripes, photo):
    pixels = photo[:16, :16]
    assert np.array_equal(codec.decode(codec.encode(pixels, model="stripes", psnr=200)), pixels)
    flat = codec.encode(np.zeros((9, 9), np.uint8), model="stripes", psnr=200)
    assert len(flat) == codec.inspect(flat).header_size


def test_an_unreachable_psnr_says_what_can_be_reached(photo):
    lossy = ImageModel.bundled_weights[-1]
    stream = codec.encode(photo, weights=lossy)
    with pytest.raises(codec.CodecError, match=f"{psnr(photo, codec.decode(stream, output='numpy')):.2f} dB"):
        codec.encode(photo, psnr=99, weights=lossy)


def test_numpy_numbers_are_numbers(photo):
    for name, value in {"k": np.uint8(9), "max_bytes": np.int16(900), "bpp": np.float16(4)}.items():
        assert codec.encode(photo, **{name: value}) == codec.encode(photo, **{name: value.item()})


@pytest.mark.parametrize("name", ["k", "max_bytes", "bpp", "psnr"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, True, "1", [1]])
def test_nonsense_is_refused_by_name(photo, name, value):
    value = -value if (name, value) == ("psnr", np.inf) else value
    with pytest.raises(codec.CodecError, match=f"{name} must be a positive"):
        codec.encode(photo, **{name: value})


def test_two_targets_are_refused(photo, stream):
    for function, source in [(codec.encode, photo), (codec.truncate, stream)]:
        with pytest.raises(codec.CodecError, match="not k and bpp"):
            function(source, k=3, bpp=1)
