from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec import CodecError, DamagedStreamError
from codec.frames import read_frames, write_frame
from codec.header import Header

HEADER = Header("toy", b"", (4, 4, 1), 8, 6, 13)
START = len(HEADER.to_bytes())

payloads = st.binary(max_size=30) | st.integers(2046, 2049).map(bytes)  # the checksum grows at 2,048 bytes
contents = st.lists(
    st.tuples(st.integers(0, 5), st.floats(1e-6, 1), payloads), min_size=1, unique_by=lambda frame: frame[0]
)


def written(frames, header=HEADER):
    """The header's bytes, then each frame's."""
    parts = [header.to_bytes()]
    for frame in frames:
        parts.append(write_frame(header, b"".join(parts), *frame))
    return parts


def read(stream, header=HEADER):
    return list(read_frames(header, stream, len(header.to_bytes()), set()))


@given(contents)
def test_frames_round_trip(frames):
    found = read(b"".join(written(frames)))
    assert [(frame.channel, frame.payload) for frame in found] == [(channel, data) for channel, _, data in frames]
    assert [frame.share for frame in found] == pytest.approx([share for _, share, _ in frames], rel=0.03)
    assert all(frame.verified for frame in found)


@given(contents, st.data())
def test_a_cut_keeps_whole_frames_and_the_start_of_the_next(frames, data):
    parts = written(frames)
    stream, ends = b"".join(parts), list(accumulate(map(len, parts)))
    size = min(max(data.draw(st.sampled_from(ends)) + data.draw(st.integers(-40, 8)), START), len(stream))
    found = read(stream[:size])
    assert [frame.end for frame in found if frame.verified] == [end for end in ends[1:] if end <= size]
    for frame, (_, _, payload), end in zip(found, frames, ends[1:], strict=False):
        assert payload.startswith(frame.payload) and (frame.payload_size, frame.end + frame.missing) == (
            len(payload),
            end,
        )


@pytest.mark.parametrize("channels", [1, 32, 1024, 2**31 - 1])
def test_the_check_on_a_head_catches_every_flipped_bit_by_itself(channels):
    """The stream ends after the head, so nothing else could. The check is linear: what the head holds cannot matter."""
    for length_bits in range(8, 49):
        header = Header("toy", b"", (1,), 0, channels, length_bits)
        opening, frame = written([(channels - 1, 0.3, b"")], header)
        head = frame[:-2]
        assert len(read(opening + head, header)) == 1
        for bit in range(8 * len(head)):
            with pytest.raises(DamagedStreamError):
                read(opening + (int.from_bytes(head) ^ 1 << bit).to_bytes(len(head)), header)


def test_frames_cannot_be_dropped_swapped_repeated_or_followed():
    opening, *frames = written([(channel, 0.1, bytes([channel]) * 5) for channel in range(6)])
    twice = written([(0, 0.1, b"a"), (0, 0.1, b"b")])[1:]
    for wrong in (frames[1:], [frames[0], frames[2], frames[1]], twice, [*frames, b"\0"]):
        with pytest.raises(DamagedStreamError):
            read(b"".join([opening, *wrong]))


@pytest.mark.parametrize("share", [0, -0.5, 1e-30])
def test_a_worthless_channel_has_no_share(share):
    assert read(b"".join(written([(0, share, b"")])))[0].share == 0


def test_a_payload_too_long_for_the_length_field_is_refused():
    with pytest.raises(CodecError, match="estimate"):
        written([(0, 1, bytes(1 << 13))])
