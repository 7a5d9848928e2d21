"""The side information, as docs/format-material.md states it and as an attacker may write it."""

import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import codec
from codec import CodecError, DamagedStreamError, LimitError, Limits
from codec_material import rice
from codec_material.side import Side

FIELDS = 22


def with_header(stream, **changes):
    """A header whose checksums are right."""
    return replace(codec.inspect(stream).header, **changes).to_bytes()


def patched(stream, offset, data):
    side = codec.inspect(stream).header.side
    return with_header(stream, side=side[:offset] + data + side[offset + len(data) :])


def test_rice_codes_bit_by_bit():
    # Folded, the row is 6, 9, 0. Its parameter is 2, its low bits are 10 01 00, and the rest is 1, 2, 0 in unary.
    assert rice.pack([np.array([[3, -5, 0]])]) == bytes([0b0010_1001, 0b00_01_001_1])


@given(
    st.lists(arrays(np.int16, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-32767, 32767)), min_size=1)
)
def test_rice_codes_are_lossless(matrices):
    unpacked = rice.unpack(rice.pack(matrices), [matrix.shape for matrix in matrices])
    assert [matrix.tolist() for matrix in unpacked] == [matrix.tolist() for matrix in matrices]


def test_side_information_round_trips(stream):
    header = codec.inspect(stream).header
    assert Side.from_bytes(header.side, header.channels).to_bytes() == header.side


def test_weights_are_held_to_the_callers_limit(stream):
    with pytest.raises(LimitError, match="weights"):
        codec.decode(stream, limits=Limits(weights=len(codec.inspect(stream).header.side) - 1))


def test_weights_that_are_only_claimed_are_not_allocated():
    fields = struct.pack("<B3f7BH", 1, 1, 0, 1, 1, 192, 3, 192, 4, 64, 64, 0)
    side = fields + bytes(64) + np.ones(64 + 64 + 13, "<f4").tobytes() + b"\xff" * 1000
    tracemalloc.start()
    with pytest.raises(DamagedStreamError, match=r"1,000 bytes cannot be 3\d\d,\d\d\d weights"):
        Side.from_bytes(side, 64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize("number", [np.nan, np.inf, -3, 1e35])
def test_no_float_may_be_absurd(rti_stream, number):
    side = Side.from_bytes(codec.inspect(rti_stream).header.side, 5)
    count = 5 + len(side.gains) + len(side.weights) + 6 + 4 * len(side.knots.lights)
    for offset in [1, 5, 9, *range(FIELDS + 5, FIELDS + 5 + 4 * count, 4)]:
        with pytest.raises(DamagedStreamError, match="malformed"):
            codec.decode(patched(rti_stream, offset, struct.pack("<f", number)))


@pytest.mark.parametrize(
    ("offset", "byte", "cause"),
    [
        (0, 2, "format version 2"),
        (13, 1, "either knots or direction layers"),
        (14, 255, "texel_width is 255"),
        (15, 0, "texel_depth is 0"),
        (20, 0, "either knots or direction layers"),
        (21, 200, "knots is 51240"),
    ],
)
def test_sizes_are_checked(rti_stream, offset, byte, cause):
    with pytest.raises(CodecError, match=cause):
        codec.decode(patched(rti_stream, offset, bytes([byte])))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": (24, 32)}, "no material has the shape"),
        ({"channels": 65}, "channels is 65"),
        ({"shape": (16384, 16384, 3)}, r"limit of 2\^30 samples"),
    ],
)
def test_the_header_must_be_a_materials(rti_stream, changes, cause):
    with pytest.raises(CodecError, match=cause):
        codec.decode(with_header(rti_stream, **changes))


def test_side_information_of_another_length_is_refused(stream):
    side = codec.inspect(stream).header.side
    for other in (b"", side[:10], side[:100], side[:2000], side[:-1], side + b"\0", side + b"\1", side * 9):
        with pytest.raises(DamagedStreamError):
            codec.decode(with_header(stream, side=other))


@pytest.mark.filterwarnings("error")
@given(st.booleans(), st.integers(0, 1200), st.binary(min_size=1, max_size=4))
def test_any_damage_gives_a_finite_render_or_a_codec_error(rti_stream, btf_stream, is_rti, offset, damage):
    try:
        material = codec.decode(patched(rti_stream if is_rti else btf_stream, offset, damage))
    except CodecError:
        return
    assert np.isfinite(material.render((0.3, 0.2, 0.9))).all()


@pytest.mark.filterwarnings("error")
def test_a_decoder_that_overflows_still_renders_finite_values(stream):
    header = codec.inspect(stream).header
    side = Side.from_bytes(header.side, header.channels)
    huge = replace(side, weight_steps=np.full_like(side.weight_steps, 1e11))
    material = codec.decode(with_header(stream, side=huge.to_bytes()))
    assert np.isfinite(material.render((0, 0, 1))).all()
    assert np.isfinite(material.sample((0.5, 0.5), (0, 0, 1))).all()
