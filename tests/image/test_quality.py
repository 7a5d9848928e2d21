"""Floors that the bundled weights clear with room to spare. The real figures come from benchmarks/."""

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from skimage import data

import codec
from benchmarks.image.peers import ANCHOR, PEERS
from codec.encoding import analyse
from codec.pictures.quality import psnr

PHOTOGRAPHS = ["astronaut", "chelsea", "coffee"]


@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_k_means_a_quality(name):
    pixels = getattr(data, name)()
    stream = codec.encode(pixels)
    assert 35 < psnr(pixels, codec.decode(stream, k=22, output="numpy")) < 41
    assert psnr(pixels, codec.decode(stream, output="numpy")) > 46


@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_it_beats_jpeg_2000_at_equal_size(name):
    pixels, peer = getattr(data, name)(), PEERS["JPEG 2000"]
    file = peer.encode(pixels, 0.5)
    ours = codec.decode(codec.encode(pixels, max_bytes=len(file)), output="numpy")
    assert psnr(pixels, ours) > psnr(pixels, peer.decode(file)) + 0.7


def test_it_beats_avif_at_equal_size():
    pixels, peer = data.chelsea(), PEERS[ANCHOR]
    file = peer.encode(pixels, 60)
    ours = codec.decode(codec.encode(pixels, max_bytes=len(file)), output="numpy")
    assert psnr(pixels, ours) > psnr(pixels, peer.decode(file))


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_the_learned_synthesis_improves_on_the_plain_one(weights, tmp_path, name):
    pixels, plain = getattr(data, name)(), tmp_path / "plain.safetensors"
    save_file({key: tensor for key, tensor in weights.tensors.items() if "synthesis" not in key}, plain)
    stream = codec.encode(pixels, k=17)
    learned, linear = (psnr(pixels, codec.decode(stream, weights=file, output="numpy")) for file in (None, plain))
    assert learned > linear + 0.3


def test_without_gains_the_eye_wants_the_finest_level_later(weights, photo):
    finest, heights = np.flatnonzero(weights.channels[:, 0] == weights.groups[0, 1]), photo[..., 1] * np.float32(0.37)
    plain, perceptual = (np.argsort(analyse(heights, metric=metric).order)[finest] for metric in ("mse", "perceptual"))
    assert (perceptual >= plain).all()
    assert perceptual.mean() > plain.mean() + 1


def thumbnail_error(original, decoded):
    return np.square(np.subtract(original.reduce(4), decoded.reduce(4), dtype=float)).mean()


def test_a_metric_of_ones_own_is_served_better_than_by_the_default_order(photo):
    original, sizes = Image.fromarray(photo), (800, 1200, 1800, 2700, 4000)
    own, default = (
        [thumbnail_error(original, codec.decode(stream[:size])) for size in sizes]
        for stream in (codec.encode(photo, metric=metric) for metric in (thumbnail_error, "mse"))
    )
    assert np.log(np.divide(own, default)).mean() < np.log(0.8)


def test_a_metric_that_is_all_noise_strands_no_level(photo):
    random = np.random.default_rng(0)
    noisy, default = (codec.encode(photo, k=22, metric=metric) for metric in (lambda *_: random.random(), "mse"))
    assert psnr(photo, codec.decode(noisy, output="numpy")) > psnr(photo, codec.decode(default, output="numpy")) - 5
