import numpy as np
import pytest

import codec
from fuzz import mutations, samples
from pipeline.helpers import PROFILE, saved, with_disc


def flipped(stream, bit):
    return stream[: bit // 8] + bytes([stream[bit // 8] ^ 1 << bit % 8]) + stream[bit // 8 + 1 :]


@pytest.mark.parametrize("k", [12, None])
def test_every_flipped_bit_is_detected(photo, k):
    source = saved(with_disc(photo[:16, :16]), "PNG", icc_profile=PROFILE) if k else photo[:8, :8]
    stream = codec.encode(source, k=k)
    for bit in range(8 * len(stream)):
        for function in (codec.decode, codec.inspect):
            with pytest.raises(codec.CodecError):
                function(flipped(stream, bit))


def test_salvage_gives_the_channels_before_the_damage(stream):
    damaged = flipped(stream, 8 * len(codec.truncate(stream, k=12)) + 50)
    with pytest.raises(codec.DamagedStreamError):
        codec.decode(damaged)
    assert np.array_equal(codec.decode(damaged, salvage=True), codec.decode(stream, k=12))
    assert codec.truncate(damaged, k=12) == codec.truncate(stream, k=12)
    with pytest.raises(codec.DamagedStreamError):
        codec.decode(flipped(stream, 100), salvage=True)


def test_a_cut_is_no_damage_but_cannot_be_verified(stream):
    cut = codec.truncate(stream, k=20)[:-10]
    for data in (cut, flipped(cut, 8 * len(cut) - 20)):
        info = codec.inspect(data)
        assert info.partial and [channel.verified for channel in info.channels] == [True] * 19 + [False]
        assert codec.decode(data).size == (128, 160)


@pytest.mark.parametrize("name", ["pixels", "channels", "metadata"])
def test_each_limit_is_named(photo, name):
    source, limits = saved(photo[:16, :16], "PNG", icc_profile=PROFILE), codec.Limits(**{name: 10})
    for function, argument in [(codec.encode, source), (codec.decode, codec.encode(source))]:
        with pytest.raises(codec.LimitError, match=name):
            function(argument, limits=limits)


def test_embedded_weights_have_a_limit():
    with pytest.raises(codec.LimitError, match="weights"):
        codec.decode(samples.streams("material")[0], limits=codec.Limits(weights=100))


@pytest.mark.parametrize("model", samples.MODELS)
def test_mutated_streams_decode_or_raise_codec_error(model):
    streams = samples.streams(model)
    assert all(mutations.repair(stream) == stream for stream in streams)
    outcomes = {mutations.exercise(mutations.mutant(streams, seed), pixels=1 << 14) for seed in range(100)}
    assert {"decoded", "DamagedStreamError"} <= outcomes
