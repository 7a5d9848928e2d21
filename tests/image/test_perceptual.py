"""What `metric="perceptual"` does to a picture, and to which pictures."""

import io
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from safetensors.numpy import save_file
from skimage import data

import codec
from benchmarks.image.peers import PEERS
from codec.pictures.quality import psnr
from codec_image.wavelet import opsin
from codec_image.wavelet.kernels.opsin import BIAS, BLACK, WHITE
from codec_image.wavelet.model import ImageModel
from codec_image.wavelet.opsin import Opsin
from codec_image.wavelet.side import Side
from codec_image.wavelet.training.perception import errors


def dissimilarity(original, decoded):
    pair = (Opsin.fit(pixels)[1].clip(BLACK, WHITE).astype(np.float32) for pixels in (original, decoded))
    found = errors(*(torch.from_numpy((each + BIAS) / (WHITE + BIAS)).permute(2, 0, 1)[None] for each in pair))
    return float(found.dissimilarity)


def cut(pixels, size, metric="perceptual", weights=None, **options):
    stream = codec.encode(pixels, max_bytes=size, metric=metric, weights=weights, **options)
    return codec.decode(stream, weights=weights, output="numpy")


def is_shaped(source):
    return Side.is_for_the_eye(codec.inspect(codec.encode(source, k=1, metric="perceptual")).header.side[1:])


@pytest.mark.parametrize("preset", [None, "fast"])
@pytest.mark.parametrize("name", ["chelsea", "coffee"])
def test_it_looks_better_than_squared_error_at_equal_size(name, preset):
    pixels = getattr(data, name)()
    plain, perceptual = (cut(pixels, pixels.size // 40, metric, preset=preset) for metric in ("mse", "perceptual"))
    assert dissimilarity(pixels, perceptual) < 0.92 * dissimilarity(pixels, plain)


def test_it_looks_better_than_avif_at_equal_size():
    pixels, peer = data.astronaut(), PEERS["AVIF"]
    file = peer.encode(pixels, 50)
    assert dissimilarity(pixels, cut(pixels, len(file))) < dissimilarity(pixels, peer.decode(file))


def test_the_synthesis_brings_the_picture_nearer_to_the_original(weights, tmp_path):
    """Detail that it made up would take it further away."""
    pixels, plain = data.chelsea(), tmp_path / "plain.safetensors"
    save_file({key: tensor for key, tensor in weights.tensors.items() if "synthesis" not in key}, plain)
    learned, linear = (cut(pixels, 6000, weights=file) for file in (None, plain))
    assert psnr(pixels, learned) > psnr(pixels, linear) + 0.15
    assert dissimilarity(pixels, learned) < 0.98 * dissimilarity(pixels, linear)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (200, 30, 60)])
def test_a_flat_picture_gains_no_pattern(colour):
    decoded = cut(np.full((96, 128, 3), colour, np.uint8), 400)
    assert abs(decoded - np.array(colour)).max() <= 1


@pytest.mark.parametrize("level", [0, 255])
def test_pure_white_and_black_stay_clean_around_a_photograph(photo, level):
    pixels, around = np.full((320, 320, 3), level, np.uint8), np.ones((320, 320), bool)
    pixels[80:240, 96:224], around[68:252, 84:236] = photo, False
    assert (cut(pixels, 5000)[around] != level).mean() < 0.01


@given(st.integers(0, 2**32), st.integers(3, 4), st.sampled_from([np.uint8, np.uint16]))
def test_the_cones_responses_lose_little_even_of_saturated_colours(seed, components, dtype):
    random, greatest = np.random.default_rng(seed), np.iinfo(dtype).max
    pixels = (random.integers(-greatest // 4, greatest * 5 // 4, (9, 7, components))).clip(0, greatest).astype(dtype)
    colour, responses = Opsin.fit(pixels)
    composed = np.empty_like(pixels)
    colour.compose(np.stack([colour.component(responses, index) for index in range(components)]), 0, 0, composed)
    assert abs(composed - pixels.astype(int)).max() <= 2 * greatest // 255


@given(*[st.tuples(*[st.sampled_from([0, 90, 255])] * 3)] * 2)
def test_a_picture_between_any_two_colours_keeps_them(photo, first, second):
    """Blue and black, or two colours of one brightness, give the steepest slopes."""
    share = photo[40:104, 30:94, 1:2] / 255
    pixels = np.rint(share * first + (1 - share) * second).astype(np.uint8)
    assert psnr(pixels, codec.decode(codec.encode(pixels, k=29, metric="perceptual"), output="numpy")) > 30


def test_every_machine_rounds_the_curves_alike(monkeypatch):
    monkeypatch.setattr(opsin, "_points", lambda values: values * 16)
    curves = [opsin._level_curve.__wrapped__(top) for top in (255, 65535)] + [opsin._response_curve.__wrapped__()]
    assert abs(np.concatenate(curves) % 1 - 0.5).min() > 1e-6


def png(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


def with_chunk(name, content):
    (info := PngImagePlugin.PngInfo()).add(name, content)
    return {"pnginfo": info}


def test_display_colours_are_shaped(photo):
    wide = {"icc_profile": imagecodecs.cms_profile("adobergb")}
    sources = [photo, photo[..., 0], photo * np.uint16(257), photo / np.float32(255), png(photo, **wide)]
    assert all(map(is_shaped, [*sources, png(photo, **with_chunk(b"gAMA", (45455).to_bytes(4)))]))


def test_other_samples_are_not(photo):
    image, linear = Image.fromarray(photo), imagecodecs.cms_profile("gray", gamma=1.0)
    tagged = [
        png(photo, **with_chunk(b"gAMA", (100_000).to_bytes(4))),
        png(photo, **with_chunk(b"cICP", bytes([9, 16, 0, 1]))),
        png(photo[..., 0], icc_profile=linear),
    ]
    for source in [
        image.convert("CMYK"),
        image.convert("LAB"),
        photo * np.float32(3.3),
        photo * np.uint16(16),
        *tagged,
    ]:
        plain, perceptual = (codec.inspect(codec.encode(source, k=1, metric=each)) for each in ("mse", "perceptual"))
        assert plain.header.side == perceptual.header.side


def test_colour_has_channels_of_its_own(weights, photo):
    colour = np.flatnonzero(weights.perceptual.channels[:, 0] == weights.perceptual.groups[1, -1])
    shares = [
        sum(channel.share for channel in codec.inspect(stream).channels if channel.id in colour)
        for stream in (codec.encode(each, k=29, metric="perceptual") for each in (photo, photo[..., [1, 1, 1]]))
    ]
    assert shares[0] > 0.005 > 100 * shares[1]


def test_weights_with_nothing_for_the_eye_refuse_a_stream_that_claims_it(photo):
    header = codec.inspect(codec.encode(photo, k=1, weights=ImageModel.bundled_weights[-1])).header
    side = header.side[:3] + bytes([header.side[3] | 0x20]) + header.side[4:]
    with pytest.raises(codec.DamagedStreamError, match="for the eye"):
        codec.decode(replace(header, side=side).to_bytes())
