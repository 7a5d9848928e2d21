"""Reading and presenting pictures, with no model in between."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from codec import CodecError, DamagedStreamError, LimitError, Limits
from codec.pictures.folders import find_pictures
from codec.pictures.metadata import Metadata, pack_span
from codec.pictures.presenting import present
from codec.pictures.reading import read_picture
from codec.pictures.writing import picture_file
from pictures.files import through, tiff
from pipeline.helpers import PROFILE, saved, with_disc

DEEP = np.random.default_rng(0).integers(1, 65536, (9, 11, 4), np.uint16)


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Make: "Acme"})
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


def test_every_kind_of_source_gives_the_same_picture(photo, tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(photo).save(path)
    tensor = torch.tensor(photo).permute(2, 0, 1)
    files = [path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), Image.open(path)]
    for source in [*files, photo, np.asfortranarray(photo), photo / 255, tensor, (tensor / 255).requires_grad_()]:
        picture = read_picture(source)
        assert picture.metadata == b""
        assert picture.pixels.dtype == np.uint8 and picture.pixels.flags.c_contiguous
        assert np.array_equal(picture.pixels, photo)


@given(st.data(), st.sampled_from(["u1", "<u2", ">u2"]), st.integers(1, 4))
def test_visible_samples_survive_and_the_source_is_untouched(data, dtype, components):
    source = data.draw(arrays(dtype, (data.draw(st.integers(1, 6)), data.draw(st.integers(1, 6)), components)))
    before = source.copy()
    back = np.atleast_3d(through(source, "numpy"))
    visible = source[..., -1] > 0 if components in (2, 4) else ...
    assert back.shape == source.shape and back.itemsize == source.itemsize
    assert np.array_equal(back[visible], source[visible]) and np.array_equal(back[..., -1], source[..., -1])
    assert np.array_equal(source, before)
    assert np.array_equal(through(source, "torch").numpy(), np.moveaxis(back, -1, 0))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "LAB", "I;16"])
def test_a_mode_comes_back_as_it_was(mode, photo):
    image = Image.fromarray(DEEP[..., 0]) if mode == "I;16" else Image.fromarray(photo).convert(mode)
    back = through(image)
    assert (back.mode, back.tobytes()) == (mode, image.tobytes())


@pytest.mark.parametrize("mode", ["P", "PA", "YCbCr", "HSV", "RGBX", "RGBa", "La"])
def test_other_modes_become_grey_or_rgb(mode, photo):
    image = Image.fromarray(photo).convert({"La": "LA", "RGBa": "RGBA"}.get(mode, "RGB")).convert(mode)
    back = through(image)
    assert back.mode == {"PA": "RGBA", "RGBa": "RGBA", "La": "LA"}.get(mode, "RGB")
    assert back.tobytes() == image.convert(back.mode).tobytes()


@pytest.mark.parametrize("values", [DEEP[..., 0] / np.float32(7) - 900, DEEP[..., 0] * np.int32(-30_000)])
def test_32_bit_pictures_keep_their_range(values):
    back = through(saved(values, "TIFF"), "numpy")
    assert back.dtype == values.dtype
    assert np.abs(back - values).max() <= np.ptp(values) / 65535


def test_twelve_bit_data_fills_the_models_range():
    assert read_picture(DEEP[..., 0] >> 4).pixels.max() > 60_000


def test_hidden_colour_is_replaced_by_its_surroundings(photo):
    pixels = with_disc(np.full_like(photo, 200))
    pixels[..., :3][pixels[..., 3] == 0] = 7
    assert (read_picture(pixels).pixels[..., :3] == 200).all()


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (imagecodecs.png_encode(DEEP[..., :2].copy()), DEEP[..., :2]),
        (imagecodecs.png_encode(DEEP), DEEP),
        (tiff(DEEP[..., :3], byteorder=">", compression="lzw"), DEEP[..., :3]),
        (tiff(np.moveaxis(DEEP[..., :3], -1, 0), photometric="rgb", planarconfig="separate"), DEEP[..., :3]),
        (tiff(DEEP, photometric="separated"), DEEP),
        (tiff(DEEP[..., :3], extratags=[(274, "H", 1, 6, True)]), np.rot90(DEEP[..., :3], -1)),
        (b"P6 11 9 65535\n" + DEEP[..., :3].astype(">u2").tobytes(), DEEP[..., :3]),
        (b"P5 11 9 65535\n" + DEEP[..., 0].astype(">u2").tobytes(), DEEP[..., 0]),
        (imagecodecs.jpeg2k_encode(DEEP[..., :3].copy(), level=0), DEEP[..., :3]),
        (imagecodecs.avif_encode(DEEP[..., :3] >> 6, bitspersample=10), np.rint((DEEP[..., :3] >> 6) * (65535 / 1023))),
    ],
    ids=["png-la", "png", "tiff", "tiff-planar", "tiff-cmyk", "tiff-turned", "ppm", "pgm", "jpeg2000", "avif"],
)
def test_deep_files_keep_every_bit(contents, expected):
    assert np.array_equal(through(contents, "numpy"), expected)


@pytest.mark.parametrize("components", [1, 2, 3, 4])
def test_deep_pictures_are_presented_as_pillow_opens_them(components):
    contents = imagecodecs.png_encode(DEEP[..., :components].copy())
    ours, pillows = through(contents), Image.open(io.BytesIO(contents))
    assert (ours.mode, ours.tobytes()) == (pillows.mode, pillows.tobytes())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("samples", [DEEP, DEEP[..., :3], DEEP[..., 0], (DEEP >> 8 | 1).astype(np.uint8)])
def test_written_files_keep_depth_profile_and_xmp(samples, suffix):
    contents = picture_file(samples, Metadata(profile=PROFILE, xmp=b"<x/>"), suffix)
    assert np.array_equal(imagecodecs.imread(contents, codec=suffix[1:].replace("tif", "tiff")), samples)
    info = Image.open(io.BytesIO(contents)).info
    assert (info["icc_profile"], info["xmp"]) == (PROFILE, b"<x/>")


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp"])
def test_written_files_keep_exif(suffix, photo):
    exif = Image.open(io.BytesIO(picture_file(photo, Metadata(exif=camera_exif()[6:]), suffix))).getexif()
    assert exif[ExifTags.Base.Make] == "Acme" and exif.get_ifd(ExifTags.IFD.GPSInfo)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("keep", [False, True])
def test_orientation_is_applied_once_and_location_kept_only_on_request(format, keep, photo):
    xmp = b'<x tiff:Orientation="6" place="home"/>'
    contents = saved(photo[:20, :30], format, exif=camera_exif(6), xmp=xmp)
    back = through(contents, keep_metadata=keep)
    assert np.array_equal(back, ImageOps.exif_transpose(Image.open(io.BytesIO(contents))))
    assert ImageOps.exif_transpose(back).size == (20, 30)
    assert bool(back.getexif().get_ifd(ExifTags.IFD.GPSInfo)) == keep
    assert (b"home" in back.info.get("xmp", b"")) == (keep and format not in ("PNG", "TIFF"))  # Pillow wrote none


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("keep", [False, True])
def test_broken_exif_does_not_stop_a_picture(keep, photo):
    for exif in (b"Exif\0\0junk", camera_exif()[:20], camera_exif(9)):
        assert np.array_equal(through(saved(photo, "PNG", exif=exif), keep_metadata=keep), photo)


def test_an_unusual_png_gamma_is_kept(photo):
    for gamma, expected in [(100_000, 1.0), (45_455, None)]:
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", gamma.to_bytes(4))
        assert through(saved(photo, "PNG", pnginfo=chunks)).info.get("gamma") == expected


@pytest.mark.parametrize(("format", "kind"), [("GIF", "animation"), ("PNG", "animation"), ("TIFF", "multi-page")])
def test_several_frames_need_a_choice(format, kind):
    frames = [Image.new("RGB", (4, 4), (level, 0, 0)) for level in (10, 20, 30)]
    contents = saved(frames[0], format, save_all=True, append_images=frames[1:])
    with pytest.raises(CodecError, match=f"{format} {kind}.* 3 frames"):
        read_picture(contents)
    with pytest.raises(CodecError, match="no frame 3"):
        read_picture(contents, frame=3)
    image = Image.open(io.BytesIO(contents))
    image.seek(1)
    assert read_picture(contents, frame=2).pixels[0, 0, 0] == read_picture(image, frame=2).pixels[0, 0, 0] == 30
    assert read_picture(image).pixels[0, 0, 0] == 20


def test_previews_are_not_frames(photo):
    camera = saved(photo, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    scanner = io.BytesIO()
    with tifffile.TiffWriter(scanner) as writer:
        writer.write(photo)
        writer.write(photo[::8, ::8], subfiletype=1)
    assert read_picture(camera).pixels.shape == photo.shape
    assert np.array_equal(read_picture(scanner.getvalue()).pixels, photo)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"a shopping list", "not a picture"),
        (saved(DEEP[..., 0], "PNG")[:20], "Truncated"),
        (saved(DEEP[..., 0], "PNG")[:-40], "cannot read this PNG"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:-500], "truncated"),
        (saved(Image.new("RGB", (4, 4)), "EPS"), "PostScript"),
        ("no such file.png", "no such file.png: No such file"),
        ([[1, 2]], "not list"),
        (np.zeros((3, 8, 8), np.uint8), "height, width, colour"),
        (np.zeros((0, 8), np.uint8), "not empty"),
        (torch.zeros(8, 8, 3), "colour .*, height, width"),
        (np.zeros((8, 8), np.int64), "int64"),
        (np.full((8, 8), 255.0), "from 0 to 1"),
        (np.full((8, 8), np.nan), "nan"),
        (Image.new("F", (2, 2), float("inf")), "infinite"),
        (Image.new("RGB", (0, 5)), "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sources_are_refused_with_the_cause(source, cause):
    with pytest.raises(CodecError, match=cause):
        read_picture(source)


def test_limits_are_checked_before_the_pixels_are_read(photo):
    only_header = saved(photo, "PNG")[:60]
    for source in (only_header, photo):
        with pytest.raises(LimitError, match="pixels"):
            read_picture(source, limits=Limits(pixels=1000))
    with pytest.raises(LimitError, match="pixels"):
        read_picture(b"P6 65535 65535 255\n")
    with pytest.raises(LimitError, match="metadata"):
        read_picture(saved(photo, "PNG", icc_profile=PROFILE), limits=Limits(metadata=100))


def test_a_metadata_bomb_is_refused_from_its_stated_size():
    bomb = Metadata(profile=bytes(1 << 20)).pack(Limits())
    assert Metadata.unpack(bomb, 3, 8, Limits()).profile == bytes(1 << 20)
    with pytest.raises(LimitError, match="metadata"):
        Metadata.unpack(bomb, 3, 8, Limits(metadata=1 << 19))


@given(st.binary(), st.binary(), st.binary())
def test_metadata_round_trips(profile, exif, xmp):
    metadata = Metadata("CMYK", profile=profile, exif=exif, xmp=xmp)
    assert Metadata.unpack(metadata.pack(Limits()), 4, 8, Limits()) == metadata


def test_a_profiles_curves_compress_well():
    curve = (np.linspace(0, 1, 1024) ** 2.2 * 65535).astype(">u2").tobytes()
    assert len(Metadata(profile=curve).pack(Limits())) < len(curve) / 3


@pytest.mark.parametrize(
    "metadata",
    [Metadata("CMYK"), Metadata("F"), Metadata(gamma=b"1"), Metadata(span=pack_span(0, float("nan")))],
)
def test_metadata_that_contradicts_the_picture_is_damage(metadata):
    with pytest.raises(DamagedStreamError, match="metadata"):
        present(DEEP[..., :1], metadata.pack(Limits()))


def test_finding_pictures(tmp_path):
    folder = tmp_path / "in"
    (folder / "deep/er").mkdir(parents=True)
    for name in ("a.png", "a.jpg", "deep/er/b.TIF", "deep/c é [1].webp", "._a.png", "notes.txt", "paper.pdf", "a.shc"):
        (folder / name).touch()
    assert [path.name for path in find_pictures(folder)] == ["a.jpg", "a.png", "c é [1].webp", "b.TIF"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(CodecError, match="no pictures"):
        find_pictures(tmp_path / "empty")


def test_arrays_do_not_import_torch():
    script = "import sys, numpy, codec; codec.decode(codec.encode(numpy.eye(2)))"
    subprocess.run([sys.executable, "-c", script + "; assert 'torch' not in sys.modules"], check=True)
