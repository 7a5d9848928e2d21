"""Faults that users of similar tools have reported, tried on the default model."""

import io
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps
from skimage import data

import codec
from benchmarks.image.formats import displayed
from pipeline.helpers import PROFILE, psnr, saved, with_disc

Y, X = np.mgrid[:64, :64]


def round_trip(source, **options):
    return codec.decode(codec.encode(source, **options), output="numpy")


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 1), (63, 65), (129, 127)])
def test_any_size(size):
    pixels = data.astronaut()[: size[0], : size[1]]
    back = round_trip(pixels)
    assert back.shape == pixels.shape and psnr(back, pixels) >= 40


def test_an_odd_size_pays_for_no_padding():
    even, odd = (len(codec.encode(data.astronaut()[100:, 150:][:size, :size])) for size in (128, 129))
    assert odd < 1.06 * even


@pytest.mark.parametrize(
    "pixels",
    [
        (X + Y) % 2 * 255,
        np.dstack([(X + Y) % 2, X % 2, Y % 2]) * 255,
        np.dstack([X // 3 % 2, 1 - X // 3 % 2, X // 5 % 2]) * 255,
        np.random.default_rng(0).integers(0, 256, (64, 64, 3)),
    ],
    ids=["checkerboard", "colour checkerboard", "saturated stripes", "noise"],
)
def test_fine_texture(pixels):
    assert psnr(round_trip(pixels.astype(np.uint8)), pixels) >= 40


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("k", [16, None])
def test_flat_stays_flat(level, k):
    back = round_trip(np.full((70, 90, 3), level, np.uint8), k=k).astype(int)
    assert np.ptp(back, axis=(0, 1)).max() <= 1 and np.abs(back - level).max() <= 1


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_line_art(mode):
    page = Image.new("RGB", (150, 90), "white")
    draw = ImageDraw.Draw(page)
    draw.text((4, 4), "if (a < b) {\n    return 0;\n}", "navy")
    draw.ellipse((70, 20, 140, 80), outline="red")
    page = page.convert(mode)
    assert psnr(codec.decode(codec.encode(page)).convert("RGB"), page.convert("RGB")) >= (100 if mode == "1" else 40)


def test_other_weights_are_refused(stream):
    info = codec.inspect(stream)
    with pytest.raises(codec.CodecError, match="other weights"):
        codec.decode(replace(info.header, fingerprint=b"else").to_bytes() + stream[info.header_size :])


def test_every_byte_of_a_tiny_picture_is_accounted_for(photo):
    stream = codec.encode(photo[:16, :16])
    info = codec.inspect(stream)
    assert info.header_size + sum(channel.size for channel in info.channels) == len(stream) < 16 * 16 * 3
    assert len(codec.encode(photo[:16, :16], bpp=4)) <= 128


def test_a_file_alone_decodes_in_a_new_process(stream, tmp_path):
    (tmp_path / "a.shc").write_bytes(stream)
    script = "import sys, codec_image, PIL.Image; sys.stdout.buffer.write(PIL.Image.open('a.shc').tobytes())"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout == codec.decode(stream).tobytes()


@pytest.mark.parametrize("transposed", [False, True])
def test_a_gradient_has_no_seams(transposed):
    ramp = np.linspace(0, 255, 4200)[None, :, None].repeat(96, 0).repeat(3, 2).round().astype(np.uint8)
    stream = codec.encode(ramp.swapaxes(0, 1) if transposed else ramp)
    for k in (8, 16, 32):
        back = codec.decode(stream, k=k, output="numpy").astype(int)
        assert np.abs(np.diff(back, axis=0 if transposed else 1)).max() <= 2


def test_a_cut_lowers_quality_evenly():
    half = np.tile(data.astronaut()[:, :256], (1, 2, 1))
    pixels = np.vstack([half, half])
    stream = codec.encode(pixels, bpp=1)
    info = codec.inspect(stream)
    largest = max(info.channels[:-1], key=lambda channel: channel.size)
    start = len(codec.truncate(stream, k=info.channels.index(largest)))
    for share in (0.25, 0.5, 0.75):
        back = codec.decode(stream[: start + int(share * largest.size)], output="numpy")
        for axis in (0, 1):
            first, second = map(psnr, np.split(back, 2, axis), np.split(pixels, 2, axis))
            assert abs(first - second) < 0.5


def test_every_prefix_of_a_picture_with_alpha_decodes(photo):
    stream = codec.encode(with_disc(photo[:12, :12]), k=20)
    for size in range(codec.inspect(stream).header_size, len(stream) + 1):
        image = codec.decode(stream[:size])
        assert (image.mode, image.size) == ("RGBA", (12, 12))


def test_a_tenth_of_the_bytes_already_has_colour_and_alpha(photo):
    pixels = with_disc(photo)
    stream = codec.encode(pixels)
    early = codec.decode(stream[: len(stream) // 10])
    assert psnr(early.getchannel("A"), pixels[..., 3]) > 25
    assert psnr(displayed(early, "white"), displayed(Image.fromarray(pixels), "white")) > 25


def test_targets_are_met_or_refused(photo):
    assert 990 <= len(codec.encode(photo, max_bytes=1000)) <= 1000
    assert 1270 <= len(codec.encode(photo, bpp=0.5)) <= 1280
    assert 33 <= psnr(round_trip(photo, psnr=33), photo) < 33.2
    for impossible in ({"max_bytes": 5}, {"bpp": 1e-4}, {"psnr": 99, "model": "cae"}):
        with pytest.raises(codec.CodecError, match="unreachable"):
            codec.encode(photo, **impossible)


@pytest.mark.parametrize("k", [0, 33, 2.5, True, "8"])
def test_a_bad_k_is_refused(photo, stream, k):
    for function, source in [(codec.encode, photo), (codec.decode, stream), (codec.truncate, stream)]:
        with pytest.raises(codec.CodecError, match="k must"):
            function(source, k=k)


@pytest.mark.parametrize(("mode", "decoded"), [("P", "RGBA"), ("LA",) * 2, ("1",) * 2, ("I;16",) * 2, ("CMYK",) * 2])
def test_modes(photo, mode, decoded):
    if mode == "I;16":
        image = Image.fromarray(photo[..., 1] * np.uint16(257))
    else:
        image = Image.fromarray(with_disc(photo) if mode == "LA" else photo).convert(mode)
    if mode == "P":
        image.info["transparency"] = image.getpixel((0, 0))
    back = codec.decode(codec.encode(image))
    assert back.mode == decoded
    for background in ("white", "black"):
        assert psnr(displayed(back, background), displayed(image, background)) >= 40


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_profile_survive_a_cut(photo, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    contents = saved(photo[:40, :64], "JPEG", exif=exif, icc_profile=PROFILE)
    back = codec.decode(codec.truncate(codec.encode(contents), k=22))
    assert back.info["icc_profile"] == PROFILE and not back.getexif()
    assert psnr(back, ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))) > 30


def test_a_huge_header_is_refused_before_the_model_is_loaded(stream):
    header = replace(codec.inspect(stream).header, shape=(65535, 65535, 3), model="not even installed").to_bytes()
    for function in (codec.decode, codec.inspect, codec.Decoder().feed):
        with pytest.raises(codec.LimitError, match="pixels"):
            function(header)
    assert codec.inspect(header, limits=codec.Limits(pixels=1 << 32)).shape == (65535, 65535, 3)


def test_memory_grows_slowly_enough_for_24_megapixels(monkeypatch):
    """Arrays are counted here, and `benchmarks.image.interfaces` measures whole processes."""

    def peak(rows):
        pixels = np.tile(data.astronaut(), (rows, 2, 1))
        tracemalloc.start()
        try:
            codec.decode(codec.encode(pixels, k=4))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setenv("CODEC_THREADS", "1")  # or a thread of the pool might get its working memory in a later run
    peak(3)  # kernels load, and this thread gets its working memory
    assert (peak(3) - peak(1)) / (4 * 512**2) * 24e6 < 1.3e9
