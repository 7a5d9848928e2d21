import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codec


@given(st.data())
def test_the_picture_so_far_is_that_of_the_bytes_so_far(stream, data):
    decoder, start = codec.Decoder(), 0
    header_size = codec.inspect(stream).header_size
    for end in sorted(data.draw(st.lists(st.integers(0, 60) | st.integers(0, len(stream)), max_size=3))):
        decoder.feed(stream[start:end])
        start = end
        assert decoder.ready == (end >= header_size)
        if decoder.ready:
            assert np.array_equal(decoder.picture(), codec.decode(stream[:end]))
        else:
            with pytest.raises(codec.CutHeaderError):
                decoder.picture()


def test_a_picture_that_was_handed_out_does_not_change(stream):
    decoder = codec.Decoder()
    decoder.feed(stream[:500])
    early = decoder.picture("numpy")
    decoder.feed(stream[500:])
    decoder.picture()
    assert np.array_equal(early, codec.decode(stream[:500]))


def test_a_channel_counts_as_soon_as_its_frame_is_whole(stream):
    decoder = codec.Decoder()
    for start in range(0, len(stream), 100):
        decoder.feed(stream[start : start + 100])
        assert decoder.k == codec.inspect(stream[: start + 100]).k
    assert np.array_equal(decoder.picture(), codec.decode(stream))
