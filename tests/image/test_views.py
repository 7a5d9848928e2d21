"""`reduce` and `box` of the model `image`, as a caller sees them."""

import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load_file, save_file
from skimage import data

import codec
from codec.model import View
from codec.registry import load_model
from codec_image.wavelet.memory import view_memory
from codec_image.wavelet.model import ImageModel
from pipeline.helpers import psnr

FIRST = next(path for path in ImageModel.bundled_weights if path.stem == "image-1")


@pytest.fixture(scope="module")
def independent(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "independent.safetensors"
    save_file({**load_file(FIRST), "channels.independent": np.ones(1, np.int32)}, path)
    return path


@pytest.fixture(scope="module", params=["default", "first", "independent"])
def chosen(request, independent):
    return {"default": None, "first": FIRST, "independent": independent}[request.param]


@pytest.fixture(scope="module")
def original():
    """Two tiles."""
    return Image.fromarray(data.astronaut()[:288, 96:416])


@pytest.fixture(scope="module")
def stream(original, chosen):
    return codec.encode(original, weights=chosen)


@pytest.fixture(scope="module")
def wide(independent):
    """Twelve tiles in a row."""
    return codec.encode(np.tile(data.camera()[:256], 14), k=16, weights=independent)


@settings(max_examples=8)
@given(st.integers(0, 300), st.integers(0, 280), st.integers(1, 90), st.integers(1, 90), st.floats(6, 12))
def test_a_box_is_the_crop_at_any_cut(stream, chosen, left, top, width, height, log_size):
    cut, box = stream[: int(np.exp(log_size))], (left, top, left + width, top + height)
    assert codec.decode(cut, box=box, weights=chosen) == codec.decode(cut, weights=chosen).crop(box)


def test_a_box_among_many_tiles_is_the_crop(wide, independent):
    for cut in (wide, wide[: len(wide) // 3]):
        whole = codec.decode(cut, weights=independent)
        for left in (0, 1100, 3550, 7100):
            box = (left, 90, left + 68, 140)
            assert codec.decode(cut, box=box, weights=independent) == whole.crop(box)


@pytest.mark.parametrize("reduce", [2, 4, 8, 16, 32])
def test_a_thumbnail_is_near_lanczos(original, stream, chosen, reduce):
    size = (original.width // reduce, original.height // reduce)
    wanted = original.resize(size, Image.Resampling.LANCZOS)
    assert psnr(codec.decode(stream, reduce=reduce, weights=chosen), wanted) > 42
    start = stream[: max(400, size[0] * size[1] // 4)]
    resized = codec.decode(start, weights=chosen).resize(size, Image.Resampling.LANCZOS)
    assert psnr(codec.decode(start, reduce=reduce, weights=chosen), wanted) > psnr(resized, wanted) - 2


@pytest.mark.parametrize("reduce", [2, 8])
def test_a_reduced_box_starts_its_cells_at_its_corner(original, stream, chosen, reduce):
    box = (37, 51, 37 + 160, 51 + 96)
    wanted = original.resize((160 // reduce, 96 // reduce), Image.Resampling.LANCZOS, box)
    assert psnr(codec.decode(stream, reduce=reduce, box=box, weights=chosen), wanted) > 42
    on_the_grid = codec.decode(stream, reduce=reduce, box=(64, 32, 320, 160), weights=chosen)
    whole = codec.decode(stream, reduce=reduce, weights=chosen)
    assert on_the_grid == whole.crop([side // reduce for side in (64, 32, 320, 160)])


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 4), st.sampled_from([2, 4, 8, 16, 32]), st.booleans())
def test_a_flat_picture_of_any_shape_keeps_its_colour(height, width, components, reduce, is_deep):
    colour = np.array([50, 120, 230, 140][:components], np.uint16 if is_deep else np.uint8) * (257 if is_deep else 1)
    stream = codec.encode(np.tile(colour, (height, width, 1)))
    small = np.atleast_3d(codec.decode(stream, reduce=reduce, output="numpy"))
    assert small.shape == (-(-height // reduce), -(-width // reduce), components) and small.dtype == colour.dtype
    assert abs(small - colour.astype(int)).max() <= (257 if is_deep else 1)


def test_a_thumbnail_is_the_same_however_the_bytes_come(stream, chosen):
    decoder, start = codec.Decoder(reduce=4, weights=chosen), 0
    for end in np.geomspace(100, len(stream), 12).astype(int):
        decoder.feed(stream[start:end])
        start = end
        assert decoder.picture() == codec.decode(stream[:end], reduce=4, weights=chosen)


def test_a_thumbnail_stops_reading(stream, chosen):
    file = io.BytesIO(stream)
    small = codec.decode(file, reduce=16, weights=chosen)
    assert file.tell() < len(stream) / 3 and small == codec.decode(stream[: file.tell()], reduce=16, weights=chosen)


def test_a_thumbnail_does_not_look_at_the_fine_frames(original, independent):
    stream = codec.encode(original, weights=independent)
    info, groups = codec.inspect(stream), load_model("image", independent).weights.channels[:, 0]
    ends = info.header_size + np.cumsum([channel.size for channel in info.channels])
    spoilt = bytearray(stream)
    for channel, end in zip(info.channels, ends, strict=True):
        if groups[channel.id] == 0 and channel.size > 20:
            spoilt[end - 10] ^= 1
    assert codec.decode(spoilt, reduce=4, weights=independent) == codec.decode(stream, reduce=4, weights=independent)


def test_a_view_takes_a_part_of_the_memory(wide, independent):
    def peak(**view):
        codec.decode(wide, weights=independent, **view)  # a thread keeps its working memory
        tracemalloc.start()
        codec.decode(wide, weights=independent, **view)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    whole, weights, shape = peak(), load_model("image", independent).weights, codec.inspect(wide).shape
    for view in (View(3000, 0, 3100, 100), View(0, 0, shape[1], shape[0], 8)):
        most = peak(box=view.box, reduce=view.reduce)
        assert most < whole / 4 and most <= view_memory(weights, shape, view) < whole
