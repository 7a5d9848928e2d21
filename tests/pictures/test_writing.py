"""What is written shows what was stored."""

import io
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image, ImageCms

from codec import CodecError, CodecWarning, DamagedStreamError, Limits
from codec.pictures.formats import png
from codec.pictures.metadata import Metadata, pack_density, pack_span, unpack_density
from codec.pictures.reading import read_picture
from codec.pictures.writing import picture_file
from pictures import files
from pictures.files import LINEAR_GREY, P3, converted, noise, stored, tiff
from pipeline.helpers import psnr, saved, with_disc

RAMP = np.tile(np.linspace(0, 1, 64), (16, 1))
COLOURS = (
    np.array([[(200, 90, 60), (120, 160, 110), (90, 90, 200), (128, 128, 128)]], np.uint8).repeat(32, 0).repeat(32, 1)
)
EIGHT_BITS = [".jpg", ".webp", ".avif", ".gif", ".bmp", ".jp2", ".j2k", ".ppm", ".tga", ".qoi"]


def opened(data):
    return Image.open(io.BytesIO(data))


def on_screen(data):
    """As a viewer that heeds the profile shows a file, at the centre of each patch of COLOURS."""
    image = opened(data)
    profile = image.info.get("icc_profile") or stored(data)[1].profile
    if profile:
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
    return np.asarray(image.convert("RGB"), int)[16, 16::32]


def srgb(linear):
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear.clip(0) ** (1 / 2.4) - 0.055)


@pytest.mark.filterwarnings("ignore::codec.CodecWarning")
@pytest.mark.parametrize("suffix", EIGHT_BITS)
@pytest.mark.parametrize(
    "source",
    [
        tiff(RAMP.astype("f4")),
        tiff(RAMP * 80 + 260),
        tiff((RAMP * 200 - 100).astype("i1")),
        tiff((RAMP * 4e9).astype("u4")),
        tiff((RAMP * 16383).astype("u2"), bitspersample=14),
        (RAMP * 1023).astype("u2"),
        np.dstack([RAMP * 4095] * 3).astype("u2"),
        (RAMP * 65535).astype("u2"),
    ],
    ids=["float", "heights", "signed", "uint32", "14 bits", "10 in 16", "12 in 16", "16"],
)
def test_deep_pictures_run_from_black_to_white(source, suffix):
    assert psnr(opened(converted(source, suffix)).convert("L"), RAMP * 255) > 40


def test_a_chosen_range_is_named_and_an_ambiguous_one_refused():
    with pytest.warns(CodecWarning, match="260 to 340"):
        converted(tiff(RAMP * 80 + 260), ".jpg")
    with pytest.raises(CodecError, match="14 of its 16 bits"):
        converted((RAMP * 16000).astype("u2"), ".jpg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "source",
    [
        tiff((RAMP / 5).astype("f4")),
        files.png((RAMP * 13107).astype("u2"), sRGB=b"\0"),
        files.netpbm((RAMP[..., None] * 204.6).round().astype("u2"), 1023),
        tiff((RAMP * 819).astype("u2"), bitspersample=12),
    ],
    ids=["float", "sRGB", "PGM", "12 bits"],
)
def test_a_dark_picture_stays_dark_where_its_file_says_what_white_is(source):
    assert psnr(opened(converted(source, ".bmp")), RAMP * 51) > 45


def test_twelve_bits_keep_their_numbers_in_tiff_and_their_look_in_png():
    numbers = noise("u2", bits=12)[..., 0]
    source = tiff(numbers, bitspersample=12)
    with tifffile.TiffFile(io.BytesIO(converted(source, ".tif"))) as written:
        assert written.pages[0].bitspersample == 12 and np.array_equal(written.asarray(), numbers)
    written = converted(source, ".png")
    assert b"sBIT\x0c" in written and np.array_equal(imagecodecs.png_decode(written) >> 4, numbers)


P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
SIGNAL = COLOURS[16, 16::32] / 255
P3_CHUNK = np.rint(np.array([0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06]) * 1e5).astype(">u4").tobytes()
NARROW = np.rint(COLOURS * (219 / 255) + 16).astype(np.uint8)
LOOKS = {
    "profile": (saved(COLOURS, "PNG", icc_profile=P3), srgb(SIGNAL**2.2 @ P3_TO_SRGB.T)),
    "cICP": (files.png(COLOURS, cICP=files.DISPLAY_P3), srgb(((SIGNAL + 0.055) / 1.055) ** 2.4 @ P3_TO_SRGB.T)),
    "cHRM": (files.png(COLOURS, gAMA=(50_000).to_bytes(4), cHRM=P3_CHUNK), srgb(SIGNAL**2 @ P3_TO_SRGB.T)),
    "narrow": (files.png(NARROW, cICP=bytes([1, 13, 0, 0])), SIGNAL * 255),
    "grey gamma": (files.png(COLOURS[..., 0], gAMA=(100_000).to_bytes(4)), srgb(SIGNAL[:, [0, 0, 0]])),
    "grey profile": (saved(COLOURS[..., 0], "PNG", icc_profile=LINEAR_GREY), srgb(SIGNAL[:, [0, 0, 0]])),
    "CMYK": (saved(Image.fromarray(COLOURS).convert("CMYK"), "TIFF"), SIGNAL * 255),
    "Lab": (saved(Image.fromarray(COLOURS).convert("LAB"), "TIFF"), SIGNAL * 255),
}


@pytest.mark.parametrize("suffix", [*EIGHT_BITS, ".tif"])
@pytest.mark.parametrize("name", LOOKS)
def test_colours_look_the_same_in_every_format(name, suffix):
    source, expected = LOOKS[name]
    written = converted(source, suffix)
    if (name, suffix) == ("cICP", ".avif"):
        assert b"nclx\0\x0c\0\x0d" in written
        expected = SIGNAL * 255
    np.testing.assert_allclose(on_screen(written), expected, atol=3)


def cmyk_profile():
    """The smallest printer's profile: each ink darkens the paper by a part of its own, and none has a hue."""
    corners = np.indices((2,) * 4).reshape(4, -1).T
    lab = np.column_stack([255 - corners @ (20, 40, 60, 120), np.full((16, 2), 128)]).astype(np.uint8)
    straight, identity = bytes(range(256)), (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + straight * 4 + lab.tobytes() + straight * 3
    header = (144 + len(table)).to_bytes(4) + bytes(4) + b"\2\x10\0\0prtrCMYKLab " + bytes(12) + b"acsp"
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("suffix", [*EIGHT_BITS, ".tif"])
def test_cmyk_keeps_its_profile_or_is_converted_through_it(suffix, dtype):
    inks = np.dstack([COLOURS, COLOURS[..., 0] // 2])
    options = {"photometric": "separated", "iccprofile": cmyk_profile()}
    written = converted(tiff(inks.astype(dtype) * (np.iinfo(dtype).max // 255), **options), suffix)
    is_kept = suffix in (".jpg", ".tif")
    assert (opened(written).mode == "CMYK") == bool(stored(written)[1].profile) == is_kept
    np.testing.assert_allclose(on_screen(written), on_screen(tiff(inks, **options)), atol=3)


HDR = {"cICP": files.PQ, "mDCV": files.MASTERING, "cLLI": files.LIGHT_LEVEL}


@pytest.mark.parametrize("further", [{}, {"pHYs": struct.pack(">IIB", 11811, 11811, 1)}], ids=["10 bits", "with EXIF"])
@pytest.mark.parametrize("alpha", [False, True])
def test_hdr_reaches_avif(alpha, further):
    numbers = (with_disc(COLOURS) if alpha else COLOURS).astype("u2") * 257
    source = files.png(numbers, **HDR, **further)
    written = converted(source, ".avif")
    back, metadata = stored(written)
    assert metadata == stored(source)[1] and back.dtype == ("u1" if further else "u2")
    assert b"nclx\0\x09\0\x10" in written and b"clli" + struct.pack(">HH", 1000, 400) in written
    assert b"mdcv" + struct.pack(">2H", 8500, 39850) in written  # green comes first there
    np.testing.assert_allclose(np.asarray(opened(written), int)[16, 48:96:32], numbers[16, 48:96:32] >> 8, atol=3)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".gif", ".tif", ".jp2"])
def test_hdr_is_refused_where_it_would_show_as_srgb(suffix):
    with pytest.raises(CodecError, match=r"HDR \(PQ\).*\.png or \.avif"):
        converted(files.png(COLOURS, **HDR), suffix)


def test_a_pil_image_carries_its_colour_to_pillows_writers_and_back_to_us():
    source, expected = LOOKS["cICP"]
    np.testing.assert_allclose(on_screen(saved(files.through(source), "PNG")), expected, atol=2)
    hdr = files.png(COLOURS, **HDR)
    assert stored(files.through(hdr))[1] == stored(hdr)[1]


def test_adobe_rgb_that_only_exif_names_travels():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    written = converted(saved(COLOURS, "JPEG", exif=exif, quality=100), ".bmp")
    expected = on_screen(saved(COLOURS, "PNG", icc_profile=imagecodecs.cms_profile("adobergb")))
    np.testing.assert_allclose(on_screen(written), expected, atol=3)


@pytest.mark.parametrize("dpi", [(300, 300), (204, 98)])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp", ".avif", ".jp2", ".bmp", ".pcx"])
def test_resolution_reaches_every_format_that_holds_it_and_is_read_from_it(suffix, dpi):
    written = converted(saved(COLOURS, "PNG", dpi=dpi), suffix)
    exif = opened(written).getexif()
    assert (opened(written).info.get("dpi") or (exif[282], exif[283])) == pytest.approx(dpi, abs=0.02)
    assert files.through(written).info["dpi"] == pytest.approx(dpi, abs=0.02)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp"])
def test_pixels_that_are_not_square_stay_so(suffix):
    across, down = files.through(converted(files.png(COLOURS, pHYs=struct.pack(">IIB", 10, 11, 0)), suffix)).info[
        "aspect"
    ]
    assert across / down == pytest.approx(10 / 11)


def test_resolution_costs_six_bytes_and_none_is_made_up():
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    assert read_picture(saved(COLOURS, "PNG", dpi=(300, 300))).metadata == b"\0\xff\x06\x02\x01\x2c"
    plain = [saved(COLOURS, format, exif=exif) for format in ("PNG", "JPEG", "TIFF", "WEBP", "AVIF", "JPEG2000")]
    assert not any(read_picture(source).metadata for source in [*plain, tiff(COLOURS), tiff(noise("u2", 3))])


def test_resolution_in_centimetres_in_exif_and_in_psd():
    assert files.through(tiff(COLOURS, resolution=(100, 50), resolutionunit="centimeter")).info["dpi"] == (254, 127)
    exif = Image.Exif()
    exif.update({282: 240, 283: 120, 296: 2})
    assert files.through(saved(COLOURS, "JPEG", exif=exif)).info["dpi"] == (240, 120)
    resource = b"8BIM" + struct.pack(">H2xII4xI4x", 1005, 16, 300 << 16, 300 << 16)
    assert files.through(files.psd(COLOURS, 3, resources=resource)).info["dpi"] == (300, 300)


@pytest.mark.parametrize("samples", [noise("u2", 3), noise("u2", 4), noise("u2"), noise("f4"), noise("u1", 3)])
def test_kept_exif_reaches_tiff_and_is_read_from_it(samples):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ISOSpeedRatings: 200, ExifTags.IFD.Interop: {1: "R98"}}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    first = picture_file(samples, Metadata("F" * (samples.dtype == "f4"), exif=exif.tobytes()[6:]), ".tif")
    for written in (first, converted(first, ".tif", keep_metadata=True)):
        with tifffile.TiffFile(io.BytesIO(written)) as file:
            tags = file.pages[0].tags
            assert file.asarray().dtype == samples.dtype and tags["Make"].value == "Acme"
            assert tags["ExifTag"].value["ISOSpeedRatings"] == 200 and tags["GPSTag"].value["GPSLatitudeRef"] == "N"
        assert opened(written).getexif().get_ifd(ExifTags.IFD.Interop) == {1: "R98"}
    assert b"Acme" not in converted(first, ".tif")


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("suffix", [*EIGHT_BITS, ".ico", ".tif"])
def test_alpha_is_kept_or_refused(suffix, grey):
    pixels = with_disc(COLOURS[..., :1] if grey else COLOURS)
    if suffix in (".jpg", ".bmp", ".ppm"):
        with pytest.raises(CodecError, match="no alpha"):
            converted(pixels, suffix)
        pixels[..., -1] = 255
    alpha = opened(converted(pixels, suffix)).convert("RGBA").getchannel("A")
    assert psnr(alpha, 255 * (pixels[..., -1] > 127) if suffix == ".gif" else pixels[..., -1]) > 40


@pytest.mark.parametrize("suffix", [*EIGHT_BITS, ".png", ".tif", ".xbm"])
def test_one_bit(suffix):
    page = COLOURS[:, :125, 0] > 100
    assert np.array_equal(np.asarray(opened(converted(page, suffix)).convert("L")) > 127, page)


def test_a_stacks_description_does_not_follow_one_slice():
    stack = tiff(np.moveaxis(noise("u2", 5), -1, 0), imagej=True)
    assert tifffile.imread(io.BytesIO(written := converted(stack, ".tif", frame=0, keep_metadata=True))).ndim == 2
    assert stored(written)[0].ndim == 2


def test_avif_holds_code_points_beside_a_profile():
    metadata = Metadata(profile=P3, cicp=files.PQ, light_level=files.LIGHT_LEVEL, xmp=b"<x/>")
    assert stored(picture_file(COLOURS, metadata, ".avif"), keep_metadata=True)[1] == metadata


def test_an_icon_is_never_shrunk():
    with pytest.raises(CodecError, match="256"):
        converted(np.zeros((8, 300), np.uint8), ".ico")


def test_quality(photo):
    for suffix in (".jpg", ".webp", ".avif"):
        assert len(converted(photo, suffix, 20)) < len(converted(photo, suffix)) / 2
    for suffix, quality, cause in [
        (".png", 50, "PNG has no quality"),
        (".tif", 0, "TIFF has no"),
        (".jpg", 101, "100"),
    ]:
        with pytest.raises(CodecError, match=cause):
            converted(photo, suffix, quality)


@given(arrays(st.sampled_from(["u1", "u2"]), st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))))
def test_libpng_reads_our_png(samples):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(png, "_BAND_BYTES", 40)
        written = picture_file(samples[:, ::-1], Metadata(), ".png")
    assert np.array_equal(np.atleast_3d(imagecodecs.png_decode(written)), samples[:, ::-1])


@pytest.mark.parametrize(
    ("work", "unneeded"),
    [
        ("from codec.pictures import presenting, writing as w; w.picture_file(grey, w.Metadata(), '.png')", "PIL"),
        ("from codec.pictures.reading import read_picture; read_picture('a.png'); read_picture('a.jpg')", "torch"),
    ],
    ids=["writing", "reading"],
)
def test_the_common_paths_import_little(work, unneeded, tmp_path):
    for name in ("a.png", "a.jpg"):
        Image.fromarray(COLOURS).save(tmp_path / name)
    script = f"import sys, numpy; grey = numpy.eye(3, dtype='u1'); {work}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {unneeded, "imagecodecs", "tifffile", "pillow_heif"} & set(loaded.stdout.split())


@given(st.floats(1e-3, 1e9), st.floats(1e-3, 1e9), st.binary(max_size=200))
def test_the_newer_parts_round_trip(across, down, xmp):
    metadata = Metadata(resolution=pack_density(across, down), cicp=files.PQ, xmp=xmp)
    assert Metadata.unpack(metadata.pack(Limits()), 3, 8, Limits()) == metadata
    assert unpack_density(metadata.resolution) == pytest.approx((across, down), rel=1e-3)


@pytest.mark.parametrize(
    "metadata",
    [
        Metadata(resolution=bytes(2)),
        Metadata(aspect=b"\xff" * 8),
        Metadata(cicp=b"1"),
        Metadata(bits=b"\x11"),
        Metadata(number_type=b"u4"),
        Metadata("I", pack_span(0, 1), number_type=b"O"),
        Metadata("I", pack_span(0, 300), number_type=b"i1"),
    ],
)
def test_impossible_newer_parts_are_damage(metadata):
    with pytest.raises(DamagedStreamError, match="metadata"):
        Metadata.unpack(metadata.pack(Limits()), 1, 16, Limits())
