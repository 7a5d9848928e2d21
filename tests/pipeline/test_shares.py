"""What `inspect` says of the channels' shares."""

import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import codec
from codec.frames import write_frame
from codec.header import Header


def stream_with(shares, kept=None):
    header = Header("any", b"", (1, 1, 1), 8, len(shares), 8)
    stream = header.to_bytes()
    for channel, share in enumerate(shares[:kept]):
        stream += write_frame(header, stream, channel, share, b"")
    return stream


@given(st.lists(st.floats(0, 30), min_size=1, max_size=40), st.none() | st.integers(0, 40))
@example([0, 5.7], None)
@example([1] * 31, None)
def test_shares_lie_in_ranges_that_hold_the_truth_and_never_pass_the_whole(octaves, kept):
    values = [2.0**-octave for octave in octaves]
    shares = [value / sum(values) for value in values]
    channels = codec.inspect(stream_with(shares, kept)).channels
    for channel, share in zip(channels, shares, strict=False):
        least, most = channel.share_range
        assert least - 1e-12 <= share <= most + 1e-12 and least <= channel.share <= most <= 1
        assert most <= 1.06 * least or most < 1e-6
    total = sum(channel.share for channel in channels)
    assert total <= 1 and (len(channels) < len(shares) or total == pytest.approx(1, abs=1e-4))


@pytest.mark.parametrize(("stored", "shown"), [([0, 0], [0, 0]), ([1, 1, 1, 1], [0.25] * 4)])
def test_shares_that_cannot_add_up(stored, shown):
    assert [channel.share for channel in codec.inspect(stream_with(stored)).channels] == pytest.approx(shown)


def test_the_command_prints_only_what_is_known(run):
    Path("a.shc").write_bytes(stream_with([0.9815, 0.017, 0.0015]))  # the first is stored as 100%
    rows = re.findall(r"([\d.]+)% +([\d.]+)%", run("inspect a.shc").out.decode())
    assert rows == [("98", "98"), ("1.6", "99.8"), ("0.14", "100.0")]
    assert sum(Decimal(share) for share, _ in rows) <= 100
    channels = json.loads(run("inspect a.shc --json").out)["channels"]
    assert sum(channel["share"] for channel in channels) <= 1
    assert channels[0]["share_range"] == pytest.approx([0.9815, 0.9815], abs=0.001)
