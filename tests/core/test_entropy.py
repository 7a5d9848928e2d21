from contextlib import suppress
from itertools import takewhile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec import CodecError, DamagedStreamError
from codec.entropy import LaneEncoder, lane_decoder
from codec.lanes import Lane


@st.composite
def messages(draw, longest=200):
    """Batches of a prior and its symbols. The symbols follow the prior, or defy it."""
    random, batches = np.random.default_rng(draw(st.integers(0, 2**32))), []
    for count in draw(st.lists(st.integers(0, longest), max_size=4)):
        values = draw(st.sampled_from([2, 2, 3, 17, 256]))
        shares = random.dirichlet(np.full(values, draw(st.sampled_from([0.02, 1, 50]))), count)
        prior = 1 + (shares * draw(st.sampled_from([65536 - values, 65536 - values, 1000, 7]))).astype(np.int32)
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
    assert decoded(lane_decoder(Lane(data, True)), batches) == flat(batches)
    assert 8 * len(data) <= 1.001 * sum(information(batches)) + 9


@given(messages(longest=40))
def test_every_cut_gives_only_right_symbols_and_never_fewer(batches):
    data, symbols, count = encoded(batches), flat(batches), 0
    for size in range(len(data) + 1):
        settled = decoded(lane_decoder(Lane(data[:size], False)), batches)
        assert len(settled) >= count and settled == symbols[: len(settled)]
        count = len(settled)


def test_a_cut_wastes_a_few_bits():
    random = np.random.default_rng(0)
    batches = [(np.tile([3, 1], (2000, 1)), (random.random(2000) < 0.25).astype(int))]
    data, bits = encoded(batches), np.cumsum(information(batches))
    wasted = [
        8 * size - bits[len(decoded(lane_decoder(Lane(data[:size], False)), batches)) - 1]
        for size in range(4, len(data))
    ]
    assert 0 <= np.mean(wasted) < 4


def test_bytes_that_no_encoder_writes_are_damage():
    with pytest.raises(DamagedStreamError):
        lane_decoder(Lane(b"\xff" * 16, True)).code(np.ones((100, 2), int), None)


def test_a_prior_of_floats_is_refused():
    with pytest.raises(CodecError, match="integers"):
        LaneEncoder().code(np.full((1, 2), 0.5), np.array([1]))


@pytest.mark.parametrize("row", [[0, 5], [-1, 5], [65535, 2], [65536, 1], [7]])
def test_a_prior_outside_the_contract_is_refused(row):
    with pytest.raises(CodecError, match="positive frequencies"):
        LaneEncoder().code(np.array([row]), np.array([0]))


@pytest.mark.parametrize("symbols", [[2], [-1], [0, 0], [[0]]])
def test_symbols_that_do_not_fit_the_prior_are_refused(symbols):
    with pytest.raises(CodecError, match="symbols from 0 to 1"):
        LaneEncoder().code(np.array([[1, 1]]), np.array(symbols))


def test_a_lane_outgrows_its_first_buffer():
    batches = [(np.ones((300_000, 16), int), np.random.default_rng(0).integers(16, size=300_000))] * 2
    assert decoded(lane_decoder(Lane(encoded(batches), True)), batches) == flat(batches)


# constriction wrote format 1's first streams, so it is the oracle. It has no wheel for some platforms.
def oracle():
    stream = pytest.importorskip("constriction").stream
    return stream.queue, stream.model.Categorical(lazy=True)


def read_by_oracle(data, padding, batches):
    """The symbols before the first for which the bytes stand for none."""
    queue, model = oracle()
    words = np.frombuffer(data + padding * (-len(data) % 4 + 4 * len(flat(batches)) + 8), ">u4")
    decoder, symbols = queue.RangeDecoder(words.astype(np.uint32)), []
    with suppress(AssertionError):
        for row in (row for prior, _ in batches for row in prior):
            symbols += decoder.decode(model, row[None].astype(np.float32)).tolist()
    return symbols


@settings(max_examples=200)
@given(messages())
def test_constriction_and_this_coder_read_each_other(batches):
    (queue, model), data = oracle(), encoded(batches)
    encoder = queue.RangeEncoder()
    for prior, symbols in batches:
        encoder.encode(symbols.astype(np.int32), model, prior.astype(np.float32))
    theirs = encoder.get_compressed().astype(">u4").tobytes()
    assert read_by_oracle(data, b"\0", batches) == flat(batches)
    assert decoded(lane_decoder(Lane(theirs, True)), batches) == flat(batches)
    # Each ends on a number of its own inside the last interval, ours on the shortest.
    assert len(data) <= len(theirs)


@settings(max_examples=60)
@given(messages(longest=20), st.binary(max_size=12) | st.none())
def test_every_cut_gives_what_constriction_reads_however_the_lane_goes_on(batches, noise):
    data = encoded(batches) if noise is None else noise
    for size in range(len(data) + 1):
        low, high = (read_by_oracle(data[:size], padding, batches) for padding in (b"\0", b"\xff"))
        settled = [first for first, _ in takewhile(lambda pair: pair[0] == pair[1], zip(low, high, strict=False))]
        assert decoded(lane_decoder(Lane(data[:size], False)), batches) == settled
