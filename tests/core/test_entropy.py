import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec import CodecError, DamagedStreamError
from codec.entropy import CutLaneDecoder, LaneDecoder, LaneEncoder


@st.composite
def messages(draw, longest=200):
    """Batches of a prior and its symbols. The symbols follow the prior, or defy it."""
    random, batches = np.random.default_rng(draw(st.integers(0, 2**32))), []
    for count in draw(st.lists(st.integers(0, longest), max_size=4)):
        values = draw(st.sampled_from([2, 2, 3, 17]))
        shares = random.dirichlet(np.full(values, draw(st.sampled_from([0.02, 1, 50]))), count)
        prior = 1 + (shares * (65536 - values)).astype(np.int32)
        likely = (shares.cumsum(1)[:, :-1] < random.random((count, 1))).sum(1)
        batches.append((prior, draw(st.sampled_from([likely, likely, prior.argmin(1), 0 * likely + values - 1]))))
    return batches


def encoded(batches):
    encoder = LaneEncoder()
    for prior, symbols in batches:
        encoder.code(prior, symbols)
    return encoder.finish()


def decoded(decoder, batches):
    return [symbol for prior, _ in batches for symbol in decoder.code(prior, None).tolist()]


def flat(batches):
    return [symbol for _, symbols in batches for symbol in symbols.tolist()]


def information(batches):
    """Bits in each symbol."""
    return [-np.log2(row[symbol] / row.sum()) for batch in batches for row, symbol in zip(*batch, strict=True)]


@settings(max_examples=300)
@given(messages())
def test_a_lane_round_trips_within_a_byte_of_its_information(batches):
    data = encoded(batches)
    assert decoded(LaneDecoder(data), batches) == flat(batches)
    assert 8 * len(data) <= 1.001 * sum(information(batches)) + 9


@given(messages(longest=40))
def test_every_cut_gives_only_right_symbols_and_never_fewer(batches):
    data, symbols, count = encoded(batches), flat(batches), 0
    for size in range(len(data) + 1):
        settled = decoded(CutLaneDecoder(data[:size]), batches)
        assert len(settled) >= count and settled == symbols[: len(settled)]
        count = len(settled)


def test_a_cut_wastes_a_few_bits():
    random = np.random.default_rng(0)
    batches = [(np.tile([3, 1], (2000, 1)), (random.random(2000) < 0.25).astype(int))]
    data, bits = encoded(batches), np.cumsum(information(batches))
    wasted = [8 * size - bits[len(decoded(CutLaneDecoder(data[:size]), batches)) - 1] for size in range(4, len(data))]
    assert 0 <= np.mean(wasted) < 4


def test_bytes_that_no_encoder_writes_are_damage():
    with pytest.raises(DamagedStreamError):
        LaneDecoder(b"\xff" * 16).code(np.ones((100, 2), int), None)


def test_a_prior_of_floats_is_refused():
    with pytest.raises(CodecError, match="integers"):
        LaneEncoder().code(np.full((1, 2), 0.5), np.array([1]))
