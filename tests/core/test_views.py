"""`reduce` and `box` for a model that knows nothing of them, and reading no more than is needed."""

import io
import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import codec
from codec import lanes
from codec.model import Analysis
from core.toys import PLANES, StripeLatents, Stripes


class RowLatents(StripeLatents):
    """A lane is a row. A reduced view needs only the first and the third channel, and only the third shows."""

    def __init__(self, shape, source=None):
        super().__init__(shape, source)
        self.lanes, self.wanted = shape[0], None

    def code(self, channel, lane, coder):
        bits = None if self.source is None else self.source[lane].ravel() >> PLANES - 1 - channel & 1
        bits = coder.code(np.ones((self.known[lane].size, 2), int), bits)
        self.known[lane].ravel()[: len(bits)] |= bits.astype(np.uint8) << PLANES - 1 - channel

    def narrow(self, view):
        self.wanted, self.view = view, view._replace(left=0, right=self.known.shape[1], reduce=1)

    def needed_lanes(self, channel):
        if self.view is None:
            return range(self.lanes)
        return range(self.view.top, self.view.bottom) if self.wanted.reduce == 1 or channel in (0, 2) else ()

    def shows(self, channel):
        return self.view is None or self.wanted.reduce == 1 or channel == 2

    def synthesise(self):
        return self.known[slice(*self.view[1:4:2]) if self.view else slice(None)].copy()


class Rows(Stripes):
    def analyse(self, source, request):
        sizes = [source.size / 8] * PLANES
        return Analysis(source.shape, RowLatents(source.shape, source), sizes, range(PLANES, 0, -1))

    def blank(self, header):
        return RowLatents(header.shape)


class Counted(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


class Trickle:
    """Like a socket, it cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 7))


@pytest.fixture(scope="module")
def small(photo):
    return photo[:37, :50]


@pytest.fixture(scope="module")
def rows(small):
    return codec.encode(small, model=Rows)


@pytest.fixture(scope="module")
def plain(small):
    return codec.encode(small, model=Stripes)


@given(st.integers(-60, 60), st.integers(-50, 50), st.integers(1, 90), st.integers(1, 90))
def test_a_box_is_pillows_crop_in_every_output(small, rows, left, top, width, height):
    box = left, top, left + width, top + height
    expected = Image.fromarray(small).crop(box)
    assert codec.decode(rows, box=box, model=Rows) == expected
    assert np.array_equal(codec.decode(rows, box=box, model=Rows, output="numpy"), expected)
    assert np.array_equal(codec.decode(rows, box=box, model=Rows, output="torch").permute(1, 2, 0), expected)


@pytest.mark.parametrize("reduce", [2, 4, 8, 16, 32])
@pytest.mark.parametrize("box", [None, (3, 5, 48, 36)])
def test_reducing_is_pillows(small, plain, reduce, box):
    expected = np.asarray(Image.fromarray(small).reduce(reduce, box), int)
    decoded = codec.decode(plain, reduce=reduce, box=box, model=Stripes, output="numpy")
    assert decoded.shape == expected.shape and abs(decoded - expected).max() <= 1


def test_padding_is_clear_even_where_alpha_is_not_stored(small):
    opaque = Image.fromarray(small).convert("RGBA")
    box = (-2, -2, 9, 9)
    assert codec.decode(codec.encode(opaque, model=Stripes), box=box, model=Stripes) == opaque.crop(box)


def test_a_box_may_be_any_four_numbers(small, plain):
    for box in ([1, 2, 9, 8], np.array([1, 2, 9, 8]), (0.6, 2.4, np.float32(9), np.uint8(8))):
        assert np.array_equal(codec.decode(plain, box=box, model=Stripes), small[2:8, 1:9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"reduce": reduce}, "reduce must be one of") for reduce in (0, -2, 3, 64, 2.0, True, "2", None)),
        *(({"box": box}, "four numbers") for box in (5, "1234", (1, 2, 3), (0, 0, 1, np.nan), (0, 0, 1, None))),
        *(({"box": box}, "is empty") for box in ((5, 5, 5, 9), (5, 9, 8, 2))),
        ({"box": (0, 0, 51, 8), "reduce": 2}, "inside the 50x37 picture"),
        ({"box": (0, 0, 10**6, 10**6)}, "over the limit"),
        ({"box": (0, 0, 10**400, 1)}, "over the limit"),
    ],
)
def test_wrong_views_are_refused(plain, options, message):
    with pytest.raises(codec.CodecError, match=message):
        codec.decode(plain, model=Stripes, **options)
    with pytest.raises(codec.CodecError, match=message):
        codec.Decoder(model=Stripes, **options).feed(plain)


def test_other_data_has_no_views(small):
    class Table(Rows):
        takes_pictures = False

    with pytest.raises(codec.CodecError, match="need a picture"):
        codec.decode(codec.encode(small, model=Table), reduce=2, model=Table)


@given(st.data())
def test_a_view_is_the_same_however_the_bytes_come(rows, data):
    options = {"model": Rows, "reduce": data.draw(st.sampled_from([1, 2])), "box": (4, 9, 30, 20)}
    decoder, start = codec.Decoder(**options), 0
    for end in sorted(data.draw(st.lists(st.integers(codec.inspect(rows).header_size, len(rows)), max_size=3))):
        decoder.feed(rows[start:end])
        start = end
        assert decoder.picture() == codec.decode(rows[:end], **options) == codec.decode(Trickle(rows[:end]), **options)


def test_frames_that_are_not_needed_are_not_read(small, rows):
    file, sizes = Counted(rows), [channel.size for channel in codec.inspect(rows).channels]
    decoded = codec.decode(file, reduce=2, model=Rows, output="numpy")
    assert abs(decoded - np.asarray(Image.fromarray(small & 0b1010_0000).reduce(2), int)).max() <= 1
    assert file.tell() == len(codec.truncate(rows, k=3)) and file.count < file.tell() - sizes[1] + 10


def test_a_decoder_says_when_it_has_enough(rows):
    for options, k in (({"reduce": 2}, 3), ({"k": 5}, 5), ({}, 8)):
        decoder, size = codec.Decoder(model=Rows, **options), len(codec.truncate(rows, k=k))
        decoder.feed(rows[: size - 1])
        assert not decoder.finished
        decoder.feed(rows[size - 1 :])
        assert decoder.finished and decoder.k == k


@pytest.mark.parametrize(
    "function",
    [
        lambda file: codec.decode(file, k=2, model=Rows),
        lambda file: codec.truncate(file, k=2),
        lambda file: codec.truncate(file, max_bytes=900),
    ],
)
def test_a_pipe_is_not_waited_on_for_bytes_that_are_not_needed(rows, function):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as sender:
        sender.write(codec.truncate(rows, k=2))
        assert function(pipe) == function(rows)


def test_damage_in_a_lane_outside_the_box_is_still_found(rows):
    damaged = bytearray(rows)
    damaged[len(codec.truncate(rows, k=4)) - 4] ^= 1
    options = {"box": (0, 0, 5, 5), "model": Rows}
    with pytest.raises(codec.DamagedStreamError):
        codec.decode(damaged, **options)
    assert codec.decode(damaged, salvage=True, **options) == codec.decode(rows, k=3, **options)


@given(st.lists(st.integers(0, 300_000), min_size=1, max_size=6), st.floats(0, 1), st.data())
def test_some_lanes_are_read_as_all_of_them_are(sizes, share, data):
    random = np.random.default_rng(0)
    parts, wanted = [random.bytes(size) for size in sizes], data.draw(st.sets(st.integers(0, len(sizes) - 1)))
    payload = lanes.weave(parts)
    whole = lanes.read_lanes(io.BytesIO(payload).read, len(payload), len(parts), wanted)
    assert whole == {index: lanes.Lane(parts[index], True) for index in wanted}
    cut = lanes.read_lanes(io.BytesIO(payload[: int(share * len(payload))]).read, len(payload), len(parts), wanted)
    assert all(parts[index].startswith(lane.data) for index, lane in cut.items())


def test_lanes_that_are_not_wanted_are_never_held():
    file = io.BytesIO(payload := lanes.weave([bytes(100_000)] * 100))
    tracemalloc.start()
    lanes.read_lanes(file.read, len(payload), 100, [99])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(payload) / 10
