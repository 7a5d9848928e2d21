"""The table: each format, crossed with its sample types, polarity, extra samples and colour tags.

Every reading is compared with the picture that was stored, and with a library other than the one that we read it with.
"""

import io
from itertools import product

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from codec.pictures.samples import read_samples
from pictures import files
from pictures.files import LINEAR_GREY, P3, noise, stored, tiff
from pipeline.helpers import saved


def by_pillow(data):
    image = Image.open(io.BytesIO(data))
    return np.atleast_3d(image.convert("RGB") if image.mode == "P" else image)


def by_libtiff(data, planar=False):
    values = imagecodecs.tiff_decode(data)
    return np.moveaxis(values, 0, -1) if planar and values.ndim == 3 else np.atleast_3d(values)


def scaled(values, white, dtype):
    return np.rint(values * (np.iinfo(dtype).max / white)).astype(dtype)


def assert_read_as(data, expected, tolerance=0):
    """Both the true samples, and what comes back from their preparation for coding."""
    values = read_samples(data).values
    assert values.dtype == expected.dtype
    np.testing.assert_allclose(values.astype(float), expected.astype(float), rtol=0, atol=tolerance)
    back = np.atleast_3d(stored(data)[0])
    assert back.dtype == expected.dtype
    visible = expected[..., -1] > 0 if expected.shape[2] in (2, 4) else ...
    step = 0 if expected.dtype in (np.uint8, np.uint16) else np.ptp(expected.astype(float)) / 65535
    step += np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(back[visible].astype(float), expected[visible], rtol=0, atol=tolerance + step)


LAYOUTS = {
    "strips": {},
    "big-endian deflate": {"byteorder": ">", "compression": "zlib"},
    "bigtiff tiles": {"bigtiff": True, "tile": (16, 16), "compression": "lzw"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"])
def test_grey_tiff(dtype, photometric, layout):
    numbers = noise(dtype)
    data = tiff(numbers, photometric=photometric, **LAYOUTS[layout])
    assert np.array_equal(by_libtiff(data), numbers)
    ends = 1 if dtype[0] == "f" else np.iinfo(dtype).min + np.iinfo(dtype).max
    light = numbers if photometric == "minisblack" else ends - numbers
    assert_read_as(data, light)
    if layout == "strips" and dtype in (("u1", "u2", "f4") if photometric == "miniswhite" else ("i1", "i2", "u4")):
        assert_read_as(Image.open(io.BytesIO(data)), light)  # Pillow opens these, and misreads most


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("bits", [1, 2, 4, 6, 10, 12, 14])
def test_packed_grey_tiff(bits, photometric):
    numbers, white = noise("u1" if bits < 8 else "u2", bits=bits), 2**bits - 1
    data = tiff(numbers.astype(bool) if bits == 1 else numbers, photometric=photometric, bitspersample=bits)
    light = numbers if photometric == "minisblack" else white - numbers
    assert_read_as(data, scaled(light, white, np.uint8) if bits < 8 else light)
    samples = read_samples(data)
    assert np.array_equal(samples.full_range(), scaled(light, white, numbers.dtype))
    if bits in (1, 2, 4):
        assert np.array_equal(samples.values[..., 0], Image.open(io.BytesIO(data)).convert("L"))
    if (bits, photometric) == (12, "minisblack"):
        assert np.array_equal(samples.values, by_pillow(data))
        assert read_samples(Image.open(io.BytesIO(data))).metadata == samples.metadata


@pytest.mark.parametrize("profiled", [False, True])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("alpha", ["unassalpha", "assocalpha", "padding"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_tiff_with_an_extra_sample(dtype, photometric, alpha, planar, profiled):
    if alpha == "padding" and photometric != "rgb":
        alpha = "unassalpha"  # a second grey band is a frame
    light, white = noise(dtype, 4 if photometric == "rgb" else 2), np.iinfo(dtype).max
    light[..., -1] |= white if alpha == "padding" else white // 2 + 1
    numbers = light.copy()
    if photometric == "miniswhite":
        numbers[..., 0] = white - numbers[..., 0]
    if alpha == "assocalpha":
        numbers[..., :-1] = np.rint(numbers[..., :-1] * (numbers[..., -1:] / white))
    profile = (P3 if photometric == "rgb" else LINEAR_GREY) if profiled else None
    data = tiff(
        np.moveaxis(numbers, -1, 0) if planar else numbers,
        photometric=photometric,
        planarconfig="separate" if planar else "contig",
        extrasamples=["unspecified" if alpha == "padding" else alpha],
        iccprofile=profile,
    )
    assert np.array_equal(by_libtiff(data, planar), numbers)
    assert_read_as(data, light[..., :3] if alpha == "padding" else light, tolerance=int(alpha == "assocalpha"))
    assert stored(data)[1].profile == (profile or b"")
    if (dtype, photometric, planar) == ("u1", "rgb", False):
        np.testing.assert_allclose(read_samples(data).values, by_pillow(data).astype(int), atol=1)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("photometric", "mode"), [("rgb", ""), ("separated", "CMYK"), ("cielab", "LAB")])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_colour_tiff(dtype, photometric, mode, planar):
    expected = noise(dtype, 4 if mode == "CMYK" else 3)
    numbers = expected.copy()
    if mode == "LAB":
        numbers[..., 1:] -= np.iinfo(dtype).max // 2 + 1
    layout = "separate" if planar else "contig"
    data = tiff(np.moveaxis(numbers, -1, 0) if planar else numbers, photometric=photometric, planarconfig=layout)
    assert np.array_equal(read_samples(data).values, expected) and stored(data)[1].mode == mode
    assert np.array_equal(tifffile.imread(io.BytesIO(files.converted(data, ".tif"))), numbers)
    if (dtype, planar) == ("u1", False):
        assert np.array_equal(np.dstack(Image.open(io.BytesIO(data)).split()), expected)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_rgb_tiff(bits):
    numbers = noise("u2", 3, bits)
    data = tiff(numbers, photometric="rgb", bitspersample=bits)
    assert_read_as(data, numbers)
    np.testing.assert_allclose(files.through(data), scaled(numbers, 2**bits - 1, np.uint8).astype(int), atol=1)


@pytest.mark.parametrize("bits", [1, 4, 8, 16])
def test_palette_tiff(bits):
    indices, table = noise("u2" if bits == 16 else "u1", bits=bits), noise("u2", 3, shape=(2**bits, 2))[:, 1]
    data = tiff(indices, photometric="palette", colormap=np.resize(table, (max(256, 2**bits), 3)).T, bitspersample=bits)
    data = files.with_tag(data, 320, tuple(map(int, table.T.ravel())))
    assert_read_as(data, table[indices[..., 0]] if bits == 16 else by_pillow(data))


@pytest.mark.parametrize("turn", [1, 3, 6])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *product(["YCbCr"], ["raw", "tiff_lzw", "jpeg"]),
        *product(["1"], ["group3", "group4", "tiff_ccitt", "packbits"]),
        *product(["L", "RGB", "CMYK"], ["jpeg", "tiff_adobe_deflate"]),
    ],
)
def test_tiff_as_libtiff_writes_it(mode, compression, turn, photo):
    image = Image.fromarray(photo[:32, :48]).convert(mode)
    data = saved(image, "TIFF", compression=compression, tiffinfo={274: turn})
    expected = Image.open(io.BytesIO(data)).convert({"1": "L", "YCbCr": "RGB"}.get(mode, mode))
    np.testing.assert_allclose(stored(data)[0], np.asarray(expected, int), atol=2)


def test_subsampled_jpeg_tiff(photo):
    data = tiff(photo, photometric="rgb", compression="jpeg", subsampling=(2, 2), tile=(64, 64))
    assert_read_as(data, by_pillow(data), tolerance=2)


PNG_TAGS = {
    "none": ({}, {}),
    "sRGB code points": ({"cICP": bytes([1, 13, 0, 1]), "gAMA": (100_000).to_bytes(4)}, {}),
    "gamma": ({"gAMA": (100_000).to_bytes(4)}, {"gamma": (100_000).to_bytes(4)}),
    "wide": ({"cICP": files.DISPLAY_P3}, {"cicp": files.DISPLAY_P3}),
    "narrow range": ({"cICP": bytes([9, 18, 0, 0])}, {"cicp": bytes([9, 18, 0, 0])}),
    "HDR": (
        {"cICP": files.PQ, "mDCV": files.MASTERING, "cLLI": files.LIGHT_LEVEL},
        {"cicp": files.PQ, "mastering": files.MASTERING, "light_level": files.LIGHT_LEVEL},
    ),
}


def colour_parts(metadata):
    names = "profile", "gamma", "primaries", "cicp", "mastering", "light_level"
    return {name: getattr(metadata, name) for name in names if getattr(metadata, name)}


@pytest.mark.parametrize("tags", PNG_TAGS)
@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_png(dtype, components, tags):
    numbers, (chunks, parts) = noise(dtype, components), PNG_TAGS[tags]
    data = files.png(numbers, **chunks)
    assert_read_as(data, numbers)
    if dtype == "u1":
        assert np.array_equal(np.atleast_3d(imagecodecs.png_decode(data)), numbers)
    elif components > 2:
        assert np.array_equal(by_pillow(data), numbers >> 8)
    assert colour_parts(stored(data)[1]) == colour_parts(stored(Image.open(io.BytesIO(data)))[1]) == parts
    written = files.converted(data, ".png")
    assert colour_parts(stored(written)[1]) == parts
    assert not parts or all(name.encode() + body in written for name, body in chunks.items())


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("bits", [4, 8, 10, 16])
def test_netpbm(bits, components, text):
    numbers, white = noise("u2", components, bits), 2**bits - 1
    data = files.netpbm(numbers, white, text)
    assert_read_as(data, scaled(numbers, white, np.uint16 if bits > 8 else np.uint8))
    ours, pillows = read_samples(data).values, by_pillow(data).astype(int)
    np.testing.assert_allclose(ours / (257 if bits > 8 and components == 3 else 1), pillows, atol=1)


@pytest.mark.parametrize("order", "<>")
def test_pfm(order):
    numbers = noise("f4") * 300 - 20
    assert_read_as(
        b"Pf\n13 10\n%d\n" % (-1 if order == "<" else 1) + numbers[::-1].astype(order + "f4").tobytes(), numbers
    )


@pytest.mark.parametrize("container", ["j2k", "jp2", "profiled"])
@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [4, 8, 12, 16])
def test_jpeg2000(bits, components, container):
    numbers = noise("u2" if bits > 8 else "u1", components, bits)
    options = {
        "codecformat": "j2k" if container == "j2k" else "jp2",
        "colorspace": "SRGB" if components > 2 else "GRAY",
    }
    data = bytes(imagecodecs.jpeg2k_encode(numbers, level=0, bitspersample=bits, **options))
    profile = (P3 if components > 2 else LINEAR_GREY) if container == "profiled" else b""
    data = files.with_jp2_colour(data, b"\2\0\0" + profile) if profile else data
    assert_read_as(data, scaled(numbers, 2**bits - 1, numbers.dtype))
    assert stored(data)[1].profile == stored(Image.open(io.BytesIO(data)))[1].profile == profile
    if bits == 8:
        assert np.array_equal(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), numbers) or profile
    elif bits > 8 and components == 1:
        assert np.array_equal(by_pillow(data) >> 16 - bits, numbers)


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_signed_jpeg2000(dtype):
    numbers = noise(dtype)
    data = bytes(imagecodecs.jpeg2k_encode(numbers, level=0))
    assert_read_as(data, numbers)
    assert np.array_equal(by_pillow(data).astype(int) + np.iinfo(dtype).min, numbers)


@pytest.mark.parametrize("cicp", [b"", files.PQ, files.DISPLAY_P3])
@pytest.mark.parametrize("components", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_avif(bits, components, cicp):
    numbers = noise("u2" if bits > 8 else "u1", components, bits)
    codes = {"primaries": cicp[0], "transfer": cicp[1]} if cicp else {}
    data = bytes(imagecodecs.avif_encode(numbers, 100, speed=10, bitspersample=bits, numthreads=1, **codes))
    ours = read_samples(data).values
    expected = scaled(numbers, 2**bits - 1, numbers.dtype)
    assert_read_as(data, expected[..., [0, 0, 0, 1]] if (components, ours.shape[2]) == (2, 4) else expected)
    assert stored(data)[1].cicp == stored(Image.open(io.BytesIO(data)))[1].cicp == cicp
    second = np.atleast_3d(imagecodecs.avif_decode(data)) if bits == 8 else by_pillow(data)
    np.testing.assert_allclose(ours[..., [0, -1]] / (1 if bits == 8 else 257), second[..., [0, -1]], atol=1)


@pytest.mark.parametrize("tags", ["none", "profile", "HDR"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "I;16", "RGB;16", "RGBA;16"])
def test_heic(mode, tags):
    components, is_deep = len(mode.partition(";")[0]), "16" in mode
    numbers = noise("u2" if is_deep else "u1", components, shape=(64, 64))
    numbers |= 64 * is_deep * np.ones_like(numbers)  # no alpha rounds to 0
    options = {
        "none": {},
        "profile": {"icc_profile": P3},
        "HDR": {"color_primaries": 9, "transfer_characteristics": 16, "full_range_flag": 1},
    }[tags]
    file = io.BytesIO()
    pillow_heif.encode(
        mode, (64, 64), numbers.tobytes(), file, quality=-1, chroma=444, matrix_coefficients=0, **options
    )
    assert_read_as(file.getvalue(), numbers, tolerance=64 if is_deep else 0)  # it is stored with 10 bits
    parts = {"none": {}, "profile": {"profile": P3}, "HDR": {"cicp": files.PQ}}[tags]
    assert colour_parts(stored(file.getvalue())[1]) == parts


@pytest.mark.parametrize(
    ("kept", "cards", "expected"),
    [
        *((dtype, {}, lambda numbers: numbers) for dtype in ("u1", "i2", "i4", "f4", "f8")),
        ("i2", {"BZERO": 32768, "BSCALE": 1}, lambda numbers: (numbers.astype(int) + 32768).astype("u2")),
        ("i4", {"BZERO": 2**31}, lambda numbers: (numbers.astype(int) + 2**31).astype("u4")),
        ("u1", {"BZERO": -128}, lambda numbers: (numbers.astype(int) - 128).astype("i1")),
        ("i2", {"BZERO": "1.0D2", "BSCALE": 0.5}, lambda numbers: (100 + numbers / 2).astype("f4")),
    ],
)
def test_fits(kept, cards, expected):
    numbers = noise(kept)
    data = files.fits(numbers[..., 0], **cards)
    assert_read_as(data, expected(numbers))
    if kept == "u1":
        assert np.array_equal(by_pillow(data), numbers)


@pytest.mark.parametrize(
    ("header", "gain"),
    [
        (b"", 1),
        (b"EXPOSURE=4\nEXPOSURE= 5.0e-01\n", 2),
        (b"old.hdr:\n\tEXPOSURE=4\n", 1),
        (b"EXPOSURE=2\nCOLORCORR=1 2 4\n", np.array([2, 4, 8])),
    ],
)
@pytest.mark.parametrize("axes", ["-Y +X", "+Y +X", "-Y -X", "+Y -X", "+X -Y", "+X +Y", "-X -Y", "-X +Y"])
def test_radiance(axes, header, gain):
    numbers, (first, second) = noise("f4", 3) * 50, axes.split()
    held = imagecodecs.rgbe_decode(files.radiance(numbers))
    values = read_samples(files.radiance(numbers, header, f"{first} 10 {second} 13".encode())).values
    values = values[:: -1 if "+Y" in axes else 1, :: -1 if "-X" in axes else 1]
    np.testing.assert_allclose((values.swapaxes(0, 1) if "X" in first else values) * gain, held, rtol=1e-6)


@pytest.mark.parametrize(
    ("format", "mode", "second"),
    [
        *(("JPEG", mode, imagecodecs.jpeg8_decode) for mode in ("L", "RGB")),
        *(("WEBP", mode, imagecodecs.webp_decode) for mode in ("RGB", "RGBA")),
        *(("BMP", mode, imagecodecs.bmp_decode) for mode in ("L", "RGB")),
        *(("QOI", mode, imagecodecs.qoi_decode) for mode in ("RGB", "RGBA")),
        ("GIF", "RGB", imagecodecs.gif_decode),
        *((format, mode, None) for format in ("TGA", "SGI", "DDS") for mode in ("L", "RGB", "RGBA")),
        ("PCX", "L", None),
    ],
)
def test_formats_of_eight_bits(format, mode, second):
    numbers = noise("u1", len(mode), shape=(10, 14))
    data = saved(numbers[..., 0] if mode == "L" else numbers, format, icc_profile=P3)
    assert_read_as(data, np.atleast_3d(second(data)) if second else numbers, tolerance=int(format == "JPEG"))
    assert stored(data)[1].profile == (P3 if format in ("JPEG", "WEBP") else b"")


def test_a_profile_in_a_bmp_file():
    old = saved(noise("u1", 3), "BMP")
    header = ((124).to_bytes(4, "little") + old[18:54] + bytes(16) + b"DEBM").ljust(112, b"\0")
    header += np.array([124 + len(old) - 54, len(P3), 0], "<u4").tobytes()
    data = old[:10] + (138).to_bytes(4, "little") + header + old[54:] + P3
    assert_read_as(data, noise("u1", 3))
    assert stored(data)[1].profile == P3


def test_what_tifffile_reads_of_our_tiff_is_what_was_stored():
    for dtype in ("u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"):
        back, _ = stored(tiff(noise(dtype)))
        written = tifffile.imread(io.BytesIO(files.converted(tiff(noise(dtype)), ".tif")))
        assert written.dtype == dtype and np.array_equal(written, back)
