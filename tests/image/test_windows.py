"""Parts of the wavelet's picture, made from narrowed latents."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec.model import View
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.weights import Weights


@st.composite
def boxes(draw, height, width):
    left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
    return left, top, min(width, left + draw(st.integers(1, 150))), min(height, top + draw(st.integers(1, 150)))


@pytest.fixture(scope="module")
def revealed(weights, photo):
    """Latents of eight tiles with odd sides, and both of their reconstructions."""
    independent = Weights({**weights.tensors, "channels.independent": np.ones(1, np.int32)})
    latents = ImageLatents.of(independent, np.resize(photo[..., 1], (771, 1301, 1)))
    for channel in np.flatnonzero(independent.channels[:, 2] >= 7):
        latents.reveal(channel)
    return latents, latents.plain(), latents.synthesise()


@settings(max_examples=25)
@given(boxes(771, 1301), boxes(771, 1301))
def test_a_box_is_bit_for_bit_that_part_of_the_whole(revealed, shown, plain):
    latents, whole_plain, whole = revealed
    narrowed = latents.copy()
    narrowed.narrow(View(*shown), plain)
    assert np.array_equal(narrowed.synthesise(), whole[shown[1] : shown[3], shown[0] : shown[2]])
    assert np.array_equal(narrowed.plain(plain), whole_plain[plain[1] : plain[3], plain[0] : plain[2]])
