import gc
import weakref
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import codec


@pytest.fixture
def pixels(photo, stripes):
    return photo[:12, :12]


@pytest.fixture
def planes(pixels):
    return codec.encode(pixels, model="stripes")


def test_single_bytes_give_what_each_start_of_the_stream_gives(planes, pixels):
    decoder = codec.Decoder()
    for size, byte in enumerate(planes, 1):
        decoder.feed(bytes([byte]))
        if decoder.ready:
            assert np.array_equal(decoder.picture(), codec.decode(planes[:size]))
    assert np.array_equal(decoder.picture(), pixels)


def test_channels_past_k_are_ignored_even_if_damaged(planes, pixels):
    decoder = codec.Decoder(k=3)
    decoder.feed(codec.truncate(planes, k=3) + bytes(range(99)))
    assert decoder.k == 3 and np.array_equal(decoder.picture(), pixels & 0xE0)


def test_damage_is_raised_again_until_the_decoder_is_dropped(planes):
    decoder = codec.Decoder()
    for call in (
        lambda: decoder.feed(planes[:-1] + bytes([planes[-1] ^ 1])),
        lambda: decoder.feed(b""),
        decoder.picture,
    ):
        with pytest.raises(codec.DamagedStreamError, match="frame 8"):
            call()


def test_salvage_outlives_any_flipped_bit_of_a_partial_frame(planes, pixels):
    start, end = (len(codec.truncate(planes, k=k)) for k in (3, 4))
    cut = int.from_bytes(planes[: end - 9], "little")
    for bit in range(8 * start, 8 * start + 100):
        damaged = (cut ^ 1 << bit).to_bytes(end - 9, "little")
        assert np.array_equal(codec.decode(damaged, salvage=True, output="numpy") & 0xE0, pixels & 0xE0)


def test_asking_for_a_picture_names_the_real_obstacle(planes):
    decoder = codec.Decoder()
    header = replace(codec.inspect(planes).header, model="nothing").to_bytes()
    for call in (lambda: decoder.feed(header), decoder.picture):
        with pytest.raises(codec.CodecError, match="'nothing' is not installed"):
            call()


def test_a_damaged_stream_frees_its_memory_without_the_garbage_collector(planes):
    decoder = codec.Decoder()
    alive = weakref.ref(decoder)
    gc.disable()
    try:
        with suppress(codec.DamagedStreamError):
            decoder.feed(planes + b"more")
        assert decoder.damage is not None
        del decoder
        assert alive() is None
    finally:
        gc.enable()
