"""`psnr=` holds for the samples that come back, measured as a user would."""

import io

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from skimage import data

import codec
from pipeline.helpers import saved

PHOTO, GREY = data.astronaut()[40:168, 170:298], data.camera()[100:228, 200:328]
DISC = np.hypot(*np.mgrid[-64:64, -64:64]) < 20
FINE = (PHOTO + np.random.default_rng(0).uniform(0, 1, PHOTO.shape)).astype(np.float32) / 256


def decibels(error, peak):
    with np.errstate(divide="ignore"):
        return 10 * -np.log10(np.square(error / peak).mean())


def case(samples, source=None, peak=None):
    return samples, samples if source is None else source, peak or float(samples.max()) - float(samples.min())


def tiff_case(samples):
    tifffile.imwrite(file := io.BytesIO(), samples)
    return case(samples, file.getvalue())


CASES = {
    "signed bytes": tiff_case((GREY - 128).astype(np.int8)),
    "unsigned 32 bits": tiff_case(GREY * np.uint32(16_000_000)),
    "doubles": tiff_case(GREY * 1e-200),
    "1 bit": case((GREY > 100) * 255, Image.fromarray(GREY > 100)),
    "10 bits": case(GREY * np.uint16(4), peak=1023),
    "12 bits": case(PHOTO * np.uint16(16), peak=4095),
    "16 bits": case(PHOTO * np.uint16(257), peak=65535),
    "float": case(floats := GREY / np.float32(7) - 9, Image.fromarray(floats)),
    "narrow integers": case(narrow := GREY.astype(np.int32) // 8 - 5, Image.fromarray(narrow)),
    "wide integers": case(wide := GREY * np.int32(99_991), Image.fromarray(wide)),
    "float array": case(FINE),
    "float tensor": case(FINE, torch.from_numpy(FINE).permute(2, 0, 1)),
    "CMYK": case(inks := np.dstack([PHOTO, DISC * GREY]), Image.frombytes("CMYK", (128, 128), inks.tobytes()), 255),
    "opaque alpha": case(PHOTO, np.dstack([PHOTO, np.full_like(GREY, 255)]), 255),
}


@pytest.mark.parametrize("target", [20, 33, 45])
@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_sample_reaches_the_target_with_little_to_spare(name, target):
    samples, source, peak = CASES[name]
    samples = np.atleast_3d(samples).astype(float)

    def reached(stream):
        return decibels(np.atleast_3d(codec.decode(stream, output="numpy"))[..., : samples.shape[2]] - samples, peak)

    stream = codec.encode(source, psnr=target)
    assert reached(stream) >= target > reached(stream[: max(len(stream) * 9 // 10, codec.inspect(stream).header_size)])


@pytest.mark.parametrize("target", [28, 40])
@pytest.mark.parametrize("colour", [PHOTO, GREY], ids=["colour", "grey"])
def test_a_cut_out_reaches_the_target_where_it_is_visible(colour, target):
    pixels = np.dstack([colour, DISC * np.uint8(255)])
    error = codec.decode(codec.encode(saved(pixels, "PNG"), psnr=target), output="numpy")[DISC] - pixels[DISC] / 1
    assert target <= min(decibels(error[:, :-1], 255), decibels(error, 255)) < target + 3


def test_pictures_with_nothing_to_see_need_only_a_header():
    for source in (np.dstack([PHOTO, 0 * GREY]), Image.fromarray(np.full((9, 9), 2.5, np.float32))):
        assert codec.inspect(codec.encode(source, psnr=40)).channels == ()
