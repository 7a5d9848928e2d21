"""Each kind of bad input raises `CodecError`, and the message names the cause."""

import io
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import codec
from codec.frames import read_frames, write_frame
from codec.registry import model_class
from pipeline.helpers import saved

readers = pytest.mark.parametrize("reader", [codec.decode, codec.inspect, codec.truncate])


@readers
def test_what_is_no_stream(reader, photo, stream, tmp_path):
    causes = [
        (saved(photo, "PNG"), "not a shapley-codec stream"),
        (b"", "cut inside its header"),
        (stream[:9], "cut inside its header"),
        (stream[:-50] + bytes([stream[-50] ^ 4]) + stream[-49:], "checksum of frame"),
        (stream + b"\n", "follow its last channel"),
        (tmp_path / "missing.shc", "No such file"),
        (tmp_path, "directory"),
        (io.StringIO("text"), "binary file"),
        (None, "not NoneType"),
    ]
    for source, cause in causes:
        with pytest.raises(codec.CodecError, match=cause):
            reader(source)


@readers
def test_a_stream_may_be_any_bytes_or_file(reader, stream, tmp_path):
    path = tmp_path / "a.shc"
    path.write_bytes(stream)
    for source in (bytearray(stream), memoryview(stream), io.BytesIO(stream), path, str(path)):
        assert reader(source) == reader(stream)


@readers
def test_a_large_foreign_file_is_not_read_to_its_end(reader):
    file = io.BytesIO(bytes(10_000_000))
    with pytest.raises(codec.CodecError, match="signature"):
        reader(file)
    assert file.tell() < 100_000


def test_an_unknown_model(photo, stream):
    with pytest.raises(codec.CodecError, match=r"'nothing' is not installed; there are: .*image"):
        codec.encode(photo, model="nothing")
    header = replace(codec.inspect(stream).header, model="os:system").to_bytes()
    assert codec.inspect(header).model == "os:system"
    with pytest.raises(codec.CodecError, match="not installed"):
        codec.decode(header)


def test_other_weights(photo, stream, tmp_path):
    tensors, other = load_file(model_class("image").bundled_weights[0]), tmp_path / "other.safetensors"
    save_file(tensors | {"transform.steps": tensors["transform.steps"] + 1}, other)
    theirs = codec.encode(photo, weights=other)
    assert codec.decode(theirs, weights=other).size == (128, 160)
    for data, weights in [(theirs, None), (stream, other)]:
        with pytest.raises(codec.CodecError, match="other weights"):
            codec.decode(data, weights=weights)
    other.write_bytes(b"no tensors")
    with pytest.raises(codec.CodecError, match=r"other\.safetensors does not hold weights"):
        codec.decode(theirs, weights=other)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "ssim"}, "no metric 'ssim'"),
        ({"quality": 80}, "no setting 'quality'"),
        ({"metric": lambda original, decoded: np.nan}, "finite"),
    ],
)
def test_a_wrong_option(photo, options, cause):
    with pytest.raises(codec.CodecError, match=cause):
        codec.encode(photo[:8, :8], **options)


def test_a_channel_before_the_one_that_it_needs(stripes, photo):
    stream = codec.encode(photo[:4, :4], model="stripes")
    info = codec.inspect(stream)
    opening, (_, second, *_) = stream[: info.header_size], read_frames(info.header, stream, info.header_size, set())
    with pytest.raises(codec.DamagedStreamError, match="channel 1 comes before channel 0"):
        codec.decode(opening + write_frame(info.header, opening, second.channel, 0.5, second.payload))
