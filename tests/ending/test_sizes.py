"""What is not in a picture costs next to nothing."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import codec
from codec_image.ending.estimates import estimate_hidden, estimate_layers
from ending.layers import encode, noisy_base, size


@pytest.fixture(scope="module")
def twelve_bits(photo):
    smooth = gaussian_filter(photo * 15.0, (1, 1, 0))
    return (smooth + 50 + np.random.default_rng(0).normal(0, 3, photo.shape)).astype(np.uint16)


@pytest.mark.parametrize(
    ("stored", "allowance"),
    [
        (lambda levels: levels << 4, 1.01),
        (lambda levels: levels.astype(np.float32), 1.01),
        (lambda levels: levels / 8.0 - 100, 1.01),
        (lambda levels: np.rint(levels * (65535 / 4095)).astype(np.uint16), 1.1),
        (lambda levels: (levels / 4095).astype(np.float32), 1.2),
    ],
)
def test_values_that_do_not_occur_are_not_paid_for(weights, twelve_bits, stored, allowance):
    base = noisy_base(twelve_bits, 16)
    plain = size(encode(weights, twelve_bits, base))
    assert size(encode(weights, stored(twelve_bits), stored(base))) < allowance * plain


def test_a_base_that_is_right_and_settled_samples_cost_nothing(weights, photo):
    assert size(encode(weights, photo, noisy_base(photo, 0))) == 0
    assert size(encode(weights, photo, noisy_base(photo, 9), settled=np.ones(photo.shape, bool))) == 0


def test_a_few_levels_far_apart_cost_little(weights, photo):
    truth = photo // 64 * 85
    assert size(encode(weights, truth, noisy_base(truth))) < truth.size / 400


def test_hidden_colour_comes_last_and_is_cheap_if_constant(weights, photo):
    clear = np.zeros((128, 128), bool)
    clear[30:] = True
    truth = np.dstack([photo[:128], 255 * ~clear]).astype(np.uint8)
    base, blank = noisy_base(truth), truth.copy()
    blank[clear, :3] = 7
    (real,), (constant,) = (encode(weights, each, base, hidden=clear) for each in (truth, blank))
    settled = np.dstack([clear, clear, clear, np.zeros_like(clear)])
    assert real[:2] == constant[:2]
    assert size([constant]) < size(encode(weights, truth, base, settled=settled)) + 16


def test_grey_costs_about_the_same_when_stored_as_colour(photo):
    grey = photo[..., 1]
    assert len(codec.encode(np.dstack([grey] * 3))) < 1.08 * len(codec.encode(grey))


def test_the_estimates_are_near_the_sizes(weights, photo):
    truth = np.dstack([photo[:128], np.zeros((128, 128), np.uint8)])
    base = noisy_base(truth)
    visible = encode(weights, truth, base)
    hidden = encode(weights, truth, base, hidden=np.ones((128, 128), bool))
    assert sum(estimate_layers(truth, 1.0)[0]) == pytest.approx(size(visible), rel=0.3)
    assert size(hidden) < estimate_hidden(truth) < 2 * size(hidden)
