from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec import CodecError, CutHeaderError, DamagedStreamError, LimitError, Limits
from codec.header import Header, read_header

NO_LIMITS = Limits(pixels=1 << 62, channels=1 << 31)
PLAIN = Header("image", b"abcd", (512, 768, 3), 8, 32, 19)

counts = st.integers(1, 2**31 - 1)
blobs = st.binary(max_size=8) | st.binary(min_size=200, max_size=260)  # around the longest short length
kinds = st.tuples(st.tuples(counts, counts, st.integers(1, 4)), st.sampled_from([8, 16])) | st.tuples(
    st.lists(counts, min_size=1, max_size=8).map(tuple), st.just(0)
)
headers = st.builds(
    lambda name, fingerprint, kind, *rest: Header(name, fingerprint, *kind, *rest),
    *(st.text(max_size=12), st.binary(max_size=8), kinds, counts, st.integers(8, 48), blobs, blobs),
)


@given(headers, st.binary(max_size=9))
def test_a_header_round_trips_whatever_follows_it(header, rest):
    data = header.to_bytes()
    assert read_header(data + rest, NO_LIMITS) == (header, len(data))


@given(headers)
def test_every_cut_is_called_a_cut(header):
    data = header.to_bytes()
    for size in range(len(data)):
        with pytest.raises(CutHeaderError):
            read_header(data[:size], NO_LIMITS)


def test_no_flipped_bit_passes_for_a_cut():
    """Every length of header up to well past the escape, flipped wherever a flip changes where it seems to end."""
    for size in range(300):
        data = replace(PLAIN, side=bytes(size)).to_bytes()
        for bit in range(8 * (len(data) if size < 2 else 10)):
            with pytest.raises(CodecError) as caught:
                read_header((int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little"), NO_LIMITS)
            assert not isinstance(caught.value, CutHeaderError), (size, bit)


@pytest.mark.parametrize(
    "change",
    [{"channels": 0}, {"length_bits": 7}, {"length_bits": 49}]
    + [{"shape": shape} for shape in [(), (1,) * 9, (0, 4, 3), (4, 4), (4, 4, 5)]],
    ids=str,
)
def test_impossible_fields_are_refused_despite_a_right_checksum(change):
    with pytest.raises(DamagedStreamError, match="malformed"):
        read_header(replace(PLAIN, **change).to_bytes(), NO_LIMITS)


def test_a_later_format_is_named():
    data = PLAIN.to_bytes()
    with pytest.raises(CodecError, match="format version 2"):
        read_header(data[:3] + b"\2" + data[4:], NO_LIMITS)


def test_an_oversized_header_is_refused_before_it_has_arrived():
    opening = replace(PLAIN, side=bytes(9000)).to_bytes()[:16]
    with pytest.raises(LimitError, match="metadata and weights"):
        read_header(opening, Limits(metadata=100, weights=100))
