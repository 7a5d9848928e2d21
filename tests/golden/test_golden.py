"""Streams of format 1. Every release must read them as recorded, so never change one whose weights are released."""

import json
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import codec
from codec_image.wavelet.model import ImageModel
from pipeline.helpers import psnr
from tests.golden.reading import pixels, symbols_hash

STREAMS = sorted(Path(__file__).parent.glob("*.shc"))
PHOTOGRAPHS = {
    "image-colour": data.astronaut()[70:165, 170:273],
    "image-alpha-16-bit": data.astronaut()[100:133, 200:241].astype(np.uint16) * 257,  # its colour
    "image-tiles-cut": np.tile(data.camera()[120:165], 2)[:, :701],
    "image-2-cut": data.astronaut()[70:165, 170:273],
    "image-2-fast-cut": data.coffee()[100:160, 200:290],
    "image-2-perceptual-cut": data.astronaut()[70:165, 170:273],
}


def test_every_bundled_model_has_a_stream():
    assert {codec.inspect(path.read_bytes()).model for path in STREAMS} == {"cae", "image", "material"}


streams = pytest.mark.parametrize("path", STREAMS, ids=lambda path: path.stem)


@streams
def test_the_symbols_are_the_recorded_ones(path):
    assert symbols_hash(path.read_bytes()) == json.loads(path.with_suffix(".json").read_text())["symbols"]


@streams
def test_the_weights_that_wrote_it_give_the_recorded_pixels(path):
    expected, record = np.load(path.with_suffix(".npy")), json.loads(path.with_suffix(".json").read_text())
    if codec.inspect(path).model == "image":  # it computes in integers; the others' networks round as the machine does
        weights = ImageModel.bundled_weights[0].with_stem(record.get("weights", "image-1"))
        decoded = codec.decode(path, weights=weights, output="numpy")
        assert decoded.tobytes() == expected.tobytes()
    else:
        decoded = pixels(path.read_bytes())
        assert np.abs(decoded.astype(float) - expected).max() <= record["tolerance"]
    assert (decoded.shape, decoded.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_the_newest_synthesis_is_no_further_from_the_photograph(name):
    path, original = Path(__file__).with_name(f"{name}.shc"), np.atleast_3d(PHOTOGRAPHS[name])
    now, then = (
        psnr(np.atleast_3d(decoded)[..., :3], original, np.iinfo(original.dtype).max)
        for decoded in (pixels(path.read_bytes()), np.load(path.with_suffix(".npy")))
    )
    assert now >= then - 0.1 and then > 30
