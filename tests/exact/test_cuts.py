"""Cuts of pictures with outliers, no-data and alpha."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codec
from codec.pictures.ranges import ordinary_range
from exact.pictures import (
    COAST,
    DISC,
    GREY,
    HEIGHTS,
    HOT,
    PHOTO,
    SCATTERED,
    SENSOR,
    SOFT_DISC,
    X,
    decoded,
    same_bits,
    spoilt,
)

FAULTS = {
    "NaN": (HEIGHTS, np.nan),
    "infinity": (HEIGHTS, -np.inf),
    "least float": (HEIGHTS, np.finfo("f4").min),
    "zero among heights": (HEIGHTS, 0),
    "float colour": (PHOTO / np.float32(256), np.nan),
    "signed": (HEIGHTS.astype("i2"), -32768),
    "32 bits": (SENSOR.astype("u4"), 2**32 - 1),
    "saturated sensor": (SENSOR, 65535),
    "just over 12 bits": (SENSOR, 4100),
    "black bytes": (GREY, 0),
    "white bytes": (GREY, 255),
}


def error_at_22(picture, places):
    return np.square(decoded(codec.encode(picture, k=22))[places].astype(float) - picture[places]).mean()


@pytest.mark.parametrize("places", [HOT, SCATTERED], ids=["one", "one in a hundred"])
@pytest.mark.parametrize("name", FAULTS)
def test_faults_cost_the_other_samples_under_a_decibel(name, places):
    clean, value = FAULTS[name]
    assert error_at_22(spoilt(clean, places, value), ~places) < 10**0.1 * error_at_22(clean, ~places)


def test_no_data_may_be_most_of_the_picture_and_have_several_values():
    source = spoilt(spoilt(spoilt(HEIGHTS, COAST, -9999), SCATTERED, np.nan), HOT | (X == 127), 1e30)
    source[0, 100:104] = np.inf, -np.inf, -32768, 1e20
    ordinary, cut = np.abs(source - 300) < 100, decoded(codec.encode(source, k=22))
    assert same_bits(cut[~ordinary], source[~ordinary]) and np.abs(cut[ordinary] - source[ordinary]).max() < 3


def test_many_hot_pixels_may_each_have_their_own_value():
    source = spoilt(SENSOR, SCATTERED, 20_000 + 97 * np.arange(SCATTERED.sum()))
    assert error_at_22(source, ~SCATTERED) < 10**0.1 * error_at_22(SENSOR, ~SCATTERED)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(21), 255], (0, 20)),
        (range(7), (0, 6)),
        ([-9999, -32768, *range(100), 200, 10**6], (0, 99)),
        ([*range(100), 110], (0, 110)),
        ([*range(100), *range(1000, 1100)], (0, 1099)),
        ([0] * 10_000 + [*range(300, 400)], (300, 399)),
        ([np.nan, np.inf, 1e305, 2, 3], (2, 3)),
        ([np.nan], None),
    ],
)
def test_what_sets_the_scale(values, expected):
    assert ordinary_range(np.array(values)) == expected


ALPHAS = {
    "binary": np.dstack([PHOTO, DISC]),
    "soft": np.dstack([PHOTO, SOFT_DISC]),
    "grey": np.dstack([GREY, SOFT_DISC]),
    "16 bits": np.dstack([PHOTO, SOFT_DISC]) * np.uint16(257),
    "floats": np.dstack([PHOTO * np.float32(0.9), SOFT_DISC]).astype("f4") / 255,
}


@pytest.mark.parametrize("k", [1, 12, 22, 30])
@pytest.mark.parametrize("name", ALPHAS)
def test_clear_opaque_and_partial_each_stay_so(name, k):
    alpha, cut = ALPHAS[name][..., -1], decoded(codec.encode(ALPHAS[name], k=k))[..., -1]
    assert np.array_equal(cut == 0, alpha == 0) and np.array_equal(cut >= alpha.max(), alpha == alpha.max())


def test_binary_alpha_costs_only_its_outline():
    flat = np.dstack([np.full_like(PHOTO, 77), DISC])
    assert len(codec.encode(flat)) < len(codec.encode(flat[..., :3])) + 120


def test_a_cut_inside_the_pins_gives_a_coarser_outline():
    stream = codec.encode(np.dstack([np.zeros_like(GREY), DISC]), k=1)
    start = codec.inspect(stream).header_size
    alphas = [decoded(stream[:size])[..., 1] for size in range(start, len(stream) + 1)]
    wrong = [np.mean(alpha != DISC) for alpha in alphas]
    assert np.isin(alphas, (0, 255)).all()
    assert max(wrong[len(wrong) // 2 :]) < 0.02 and wrong[-1] == 0


def test_no_cut_invents_a_value():
    source = spoilt(HEIGHTS, SCATTERED, 1e6 * (1 + np.arange(SCATTERED.sum()) % 5))[:48, :48]
    stream, ordinary = codec.encode(source, k=2), source[source < 1e6]
    for size in range(codec.inspect(stream).header_size, len(stream)):
        cut = decoded(stream[:size])
        assert (np.isin(cut, source) | ((cut >= ordinary.min()) & (cut <= ordinary.max()))).all()


WIDE = np.tile(spoilt(spoilt(HEIGHTS, COAST, np.nan), SCATTERED, 1e6 * (1 + np.arange(SCATTERED.sum()) % 5)), (2, 3))


@pytest.fixture(scope="module", params=[WIDE, np.tile(ALPHAS["soft"], (2, 3, 1))], ids=["no data", "alpha"])
def tiled(request):
    return request.param, codec.encode(request.param)


@settings(max_examples=12)
@given(st.integers(0, 383), st.integers(0, 255), st.integers(1, 150), st.integers(1, 150))
def test_a_box_of_the_whole_stream_is_exact(tiled, left, top, width, height):
    (source, stream), right, bottom = tiled, min(left + width, 384), min(top + height, 256)
    assert same_bits(decoded(stream, box=(left, top, right, bottom)), source[top:bottom, left:right])


def cells(plane, size):
    return plane.reshape(len(plane) // size, size, -1, size).swapaxes(1, 2).reshape(len(plane) // size, -1, size**2)


@pytest.mark.parametrize("reduce", [2, 8, 32])
@pytest.mark.parametrize("name", ALPHAS)
def test_a_reduced_picture_keeps_clear_and_opaque_areas(name, reduce):
    true = cells(ALPHAS[name][..., -1], reduce)
    alpha, opaque = decoded(codec.encode(ALPHAS[name], k=22), reduce=reduce)[..., -1], true.max()
    assert (alpha[true.max(2) == 0] == 0).all() and (alpha[true.min(2) == opaque] == opaque).all()
    assert np.abs(alpha - true.mean(2)).mean() < 0.05 * opaque


def test_a_reduced_picture_keeps_no_data_areas_and_loses_hot_pixels():
    small = decoded(codec.encode(WIDE, k=22), box=(3, 5, 379, 253), reduce=8)
    true = cells(WIDE[5:253, 3:379], 8)
    assert np.isnan(small[np.isnan(true).mean(2) > 0.5]).all()
    land = ~np.isnan(true).any(2)
    assert np.abs(small[land] - np.median(true[land], axis=1)).mean() < 3


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
def test_a_reduced_picture_averages_pinned_ink(gain):
    page = spoilt(GREY // 4 + 190, SCATTERED | ((X % 2 == 0) & COAST), 0) * gain
    page[::8, 101], page[4::8, 101], page[2::8, 101] = gain, 2 * gain, 3 * gain
    small = decoded(codec.encode(page, k=22), reduce=4)
    assert np.abs(small - cells(page, 4).mean(2)).mean() < 3 * int(gain)
