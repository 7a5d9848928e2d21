from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec import DamagedStreamError
from codec.lanes import Lane, unweave, weave

lane_sets = st.lists(st.binary(max_size=20) | st.binary(min_size=120, max_size=300), min_size=1, max_size=5)


@given(lane_sets)
def test_lanes_come_back_whole(lanes):
    payload = weave(lanes)
    assert unweave(payload, len(payload), len(lanes)) == [Lane(lane, True) for lane in lanes]


@given(lane_sets)
def test_every_cut_takes_the_same_share_of_each_lane(lanes):
    payload = weave(lanes)
    for size in range(len(payload)):
        pairs = list(zip(unweave(payload[:size], len(payload), len(lanes)), lanes, strict=True))
        assert all(lane.startswith(cut.data) and (cut.data == lane or not cut.whole) for cut, lane in pairs)
        shares = [len(cut.data) / len(lane) for cut, lane in pairs if len(lane) >= 120] or [0]
        assert max(shares) - min(shares) <= 1 / 16 + 2 / 120


def test_one_lane_and_empty_lanes_cost_nothing():
    assert weave([b"abc"]) == b"abc" and weave([b""] * 9) == b""


@pytest.mark.parametrize("payload", [b"\x09abc", b"\x80\x80", b"\xff" * 40])
def test_lengths_that_do_not_add_up_are_damage(payload):
    with pytest.raises(DamagedStreamError, match="lanes"):
        unweave(payload, len(payload), 2)


@given(st.binary(max_size=40), st.integers(0, 2**40), st.integers(1, 6))
def test_any_payload_gives_at_most_its_own_bytes(payload, missing, count):
    with suppress(DamagedStreamError):
        lanes = unweave(payload, len(payload) + missing, count)
        assert len(lanes) == count and sum(len(lane.data) for lane in lanes) <= len(payload)
