"""The ending gives back every sample, and whatever part of it has arrived does no harm."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import data

from codec.entropy import lane_decoder
from codec.errors import DamagedStreamError
from codec.lanes import Lane
from codec_image.ending.keys import from_keys, to_keys
from codec_image.ending.latents import LAYERS, Ending
from codec_image.ending.weights import EndingWeights
from ending.layers import decode, encode, noisy_base, size

TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 4))


def errors(samples, truth):
    return abs(samples.astype(float) - truth)


def deepened(photo, noise=40):
    return (photo * 250.0 + 200 + np.random.default_rng(0).normal(0, noise, photo.shape)).astype(np.uint16)


@pytest.mark.parametrize("dtype", TYPES)
@settings(max_examples=20)
@given(st.data(), SHAPES, st.sampled_from([0, 1, 1000]))
def test_every_sample_comes_back(weights, dtype, draws, shape, rms):
    truth = draws.draw(arrays(dtype, shape))
    settled, hidden = draws.draw(arrays(bool, shape)), draws.draw(arrays(bool, shape[:2]))
    base, masks = noisy_base(truth, rms), draws.draw(st.sampled_from([{}, {"settled": settled, "hidden": hidden}]))
    samples, coded = (
        decode(weights, truth, base, encode(weights, truth, base, **masks), **masks),
        ~settled | (not masks),
    )
    assert samples[coded].tobytes() == truth[coded].tobytes()


@pytest.mark.parametrize("dtype", TYPES[1:])
def test_random_bits_come_back_and_hardly_grow(weights, dtype):
    truth = np.random.default_rng(1).integers(0, 256, (130, 30, 2 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    base = np.zeros_like(noisy_base(truth))
    lanes = encode(weights, truth, base)
    assert decode(weights, truth, base, lanes).tobytes() == truth.tobytes()
    assert size(lanes) < 1.2 * truth.nbytes


@pytest.mark.parametrize("dtype", TYPES)
@given(st.data())
def test_keys_keep_the_order_and_the_bits(dtype, draws):
    samples = np.sort(draws.draw(arrays(dtype, 20)))
    keys = to_keys(samples)
    assert from_keys(keys, samples.dtype).tobytes() == samples.tobytes()
    assert (keys[1:] > keys[:-1])[samples[1:] > samples[:-1]].all()


@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("rms", [1, 2.2, 30])
@pytest.mark.parametrize("step", [1, 2, 17])
def test_the_layers_bound_the_error_of_bytes(weights, photo, components, rms, step):
    truth = np.dstack([photo, photo[::-1, :, 0]])[:140, :40, :components] // step * step
    base = noisy_base(truth, rms)
    lanes = encode(weights, truth, base)
    for layers, bound in enumerate([2, 1, 0], 1):
        assert errors(decode(weights, truth, base, lanes, layers), truth).max() <= bound


@pytest.mark.parametrize("step", [1, 3, 17])
def test_no_cut_makes_a_peeled_sample_worse(weights, photo, step):
    truth = photo[:64, :64] // step * step
    base = noisy_base(truth, 1.2)
    lanes = encode(weights, truth, base)
    cuts = [errors(decode(weights, truth, base, lanes, layers), truth) for layers in np.arange(13) / 4]
    assert (np.diff(cuts, axis=0) <= 0).all()
    assert cuts[0].sum() > cuts[4].sum()


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_deep_samples_improve_with_every_cut(weights, photo, dtype):
    truth = deepened(photo[:64, :64]).astype(dtype)
    base = noisy_base(truth, 250)
    lanes = encode(weights, truth, base)
    cuts = np.array([errors(decode(weights, truth, base, lanes, layers), truth) for layers in np.arange(7) / 2])
    assert (np.diff((cuts**2).sum((1, 2, 3))) < 0).all()
    assert cuts[0].max() > 4 * cuts[2].max() > 8 * cuts[4].max() > cuts[6].max() == 0


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_an_area_needs_only_its_own_lanes_and_window(weights, dtype):
    truth = data.astronaut()[:300, :270, 1:2].astype(dtype)
    base, ending, area = noisy_base(truth), Ending(weights, truth.shape, dtype), np.s_[130:140, 250:260]
    lanes, window = encode(weights, truth, base), ending.window_for(area)
    assert ending.lanes_for(area) == [4, 5]
    assert window == np.s_[126:258, 126:270]
    ending.start(base[window], area=area)
    for lane, parts in enumerate(lanes):
        ending.code_run(range(LAYERS), lane, [lane_decoder(Lane(part, True)) for part in parts])
    assert (ending.samples()[2:-2, 2:] == truth[128:256, 128:]).all()


@pytest.mark.parametrize("deep", [False, True])
def test_a_copy_goes_on_by_itself_as_a_decoder_would(weights, photo, deep):
    truth = deepened(photo) if deep else photo
    base, encoder = noisy_base(truth, 250 if deep else 1), Ending(weights, truth.shape, truth.dtype, truth)
    encoder.start(base)
    encoder.reveal(0)
    further = encoder.copy()
    further.reveal(1)
    lanes = encode(weights, truth, base)
    assert (encoder.samples() == decode(weights, truth, base, lanes, 1)).all()
    assert (further.samples() == decode(weights, truth, base, lanes, 2)).all()


def test_bytes_need_no_networks(photo):
    weights, base = EndingWeights({}), noisy_base(photo)
    assert (decode(weights, photo, base, encode(weights, photo, base)) == photo).all()


@pytest.mark.parametrize("dtype", TYPES)
@settings(max_examples=30)
@given(st.lists(st.binary(max_size=300), min_size=3, max_size=3), st.integers(128, 255), st.sampled_from([2.9, 3]))
def test_made_up_lanes_give_samples_or_a_clear_error(weights, dtype, parts, start, layers):
    like = np.zeros((9, 11, 4), dtype)
    lanes, hidden = [[bytes([start]) + parts[0], *parts[1:]]], np.eye(9, 11, dtype=bool)
    with contextlib.suppress(DamagedStreamError), np.errstate(all="raise"):
        samples = decode(weights, like, noisy_base(like, 100), lanes, layers, hidden=hidden)
        assert (samples.shape, samples.dtype) == (like.shape, like.dtype)
