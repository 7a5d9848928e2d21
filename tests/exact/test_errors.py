"""`max_error=`, presets, and side information that no encoder wrote."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codec
from codec import CodecError, DamagedStreamError
from codec_image.wavelet.model import ImageModel
from exact.pictures import DISC, HEIGHTS, PHOTO, SCATTERED, SENSOR, SOFT_DISC, decoded, same_bits, spoilt

LOSSY = ImageModel.bundled_weights[-1]
CASES = {
    "bytes": (PHOTO, [1, 2, 5, 40]),
    "hidden colour": (np.dstack([PHOTO, DISC]), [3]),
    "hot pixels": (spoilt(SENSOR, SCATTERED, 65535), [1, 100]),
    "no data": (spoilt(HEIGHTS, SCATTERED, np.nan), [0.001, 0.5, 1000]),
    "levels": (PHOTO / np.float32(255), [0.02]),
}


def worst(stream, source, **options):
    result = decoded(stream, **options).astype(float)
    return np.nanmax(np.abs(result - source)) if np.array_equal(np.isnan(result), np.isnan(source)) else math.inf


@pytest.mark.parametrize("name", CASES)
def test_no_sample_is_off_by_more_and_no_channel_is_spare(name):
    source, errors = CASES[name]
    whole = codec.encode(source)
    for error in errors:
        stream = codec.encode(source, max_error=error)
        assert whole.startswith(stream) and worst(stream, source) <= error
        info = codec.inspect(stream)
        assert worst(stream[: len(stream) - info.channels[-1].size], source) > error


@pytest.mark.parametrize("target", [{"max_error": 0}, {"psnr": math.inf}])
def test_no_error_means_every_bit(target):
    for source in (np.dstack([PHOTO, DISC]), spoilt(HEIGHTS - 300, SCATTERED, -0.0)):
        assert same_bits(decoded(codec.encode(source, **target)), source)


def test_a_psnr_beyond_the_wavelets_is_reached():
    stream = codec.encode(PHOTO, psnr=60)
    assert np.square(decoded(stream) - PHOTO.astype(float)).mean() <= 255**2 / 1e6
    assert len(stream) < len(codec.encode(PHOTO))


@pytest.mark.parametrize(("options", "error"), [({"weights": LOSSY}, 12), ({"model": "cae"}, 220)])
def test_a_lossy_model_reaches_what_it_can_and_refuses_the_rest(options, error):
    assert worst(codec.encode(PHOTO, max_error=error, **options), PHOTO) <= error
    with pytest.raises(CodecError, match=r"at most 0 is unreachable.*off by \d+"):
        codec.encode(PHOTO, max_error=0, **options)
    with pytest.raises(CodecError, match="inf dB is unreachable"):
        codec.encode(PHOTO, psnr=math.inf, **options)


def test_a_lossy_model_is_measured_against_the_true_samples():
    with pytest.raises(CodecError, match="unreachable"):
        codec.encode(np.dstack([PHOTO, DISC]), max_error=20, weights=LOSSY)


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, True, "1"])
def test_a_nonsensical_error_is_refused(value):
    with pytest.raises(CodecError, match="max_error must be"):
        codec.encode(PHOTO, max_error=value)


def test_a_preset_names_bundled_weights(monkeypatch):
    monkeypatch.setattr(ImageModel, "preset_weights", {"first": LOSSY})
    assert codec.encode(PHOTO, k=5, preset="first") == codec.encode(PHOTO, k=5, weights=LOSSY)
    with pytest.raises(CodecError, match="no preset 'slow'; its presets are: first"):
        codec.encode(PHOTO, preset="slow")
    with pytest.raises(CodecError, match="not both"):
        codec.encode(PHOTO, preset="first", weights=LOSSY)


@pytest.fixture(scope="module", params=["u1", "u2", "i8", "f2", "f8"])
def header(request):
    source = np.dstack([spoilt(PHOTO // 4, SCATTERED, 120), SOFT_DISC // 2])[20:40, 20:50].astype(request.param)
    return codec.inspect(codec.encode(source / 3 if request.param[0] == "f" else source, k=1)).header


@settings(max_examples=60)
@given(st.data())
def test_hostile_side_information_raises_only_codec_errors(header, data):
    side = bytearray(header.side)
    for _ in range(3):
        side[data.draw(st.integers(0, len(side) - 1))] = data.draw(st.sampled_from([0, 1, 7, 127, 128, 247, 255]))
    with suppress(CodecError):
        stream = replace(header, side=bytes(side)).to_bytes()
        assert decoded(stream).shape == header.shape and decoded(stream, reduce=4).shape == (5, 8, 4)


@pytest.mark.parametrize("weights", [None, LOSSY])
@pytest.mark.parametrize(("kind", "depth"), [("i", 8), ("f", 16), ("u", 32)])
def test_a_type_that_the_stream_does_not_describe_is_damage(weights, kind, depth):
    header = codec.inspect(codec.encode(PHOTO[:8, :8], weights=weights)).header
    with pytest.raises(DamagedStreamError):
        codec.decode(replace(header, sample_kind=kind, depth=depth).to_bytes())
