import io
import zipfile

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from codec import CodecError, LimitError
from codec_material.sources import capture as capture_module
from codec_material.sources import open_capture
from materials.scenes import LIGHTS, photographs, read_all, write_rti
from pictures import files as picture_files

ANGLES = np.array([(0, 0, 0, 0), (15, 60, 30, 90), (45, 180, 0, 0), (75, 345, 60, 18)])
SOME = LIGHTS[::10]
IMAGES = photographs(SOME, height=9, width=10)
VALUES = IMAGES.reshape(len(IMAGES), -1, 3) / 255


def write_set(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def assert_has_the_angles(capture):
    np.testing.assert_allclose(capture.lights[1:3], [(0.1294, 0.2241, 0.9659), (-0.7071, 0, 0.7071)], atol=1e-4)
    np.testing.assert_allclose(capture.views[1:3], [(0, 0.5, 0.866), (0, 0, 1)], atol=1e-4)


@pytest.mark.parametrize("container", ["set", "set.zip"])
@pytest.mark.parametrize(
    "pattern",
    [
        "MANYFILES/tv{2:03}_pv{3:03}/00008 tl{0:03} pl{1:03} tv{2:03} pv{3:03}.jpg",
        "WoolPKNT256_00084_tl{0:03}_pl{1:03}_tv{2:03}_pv{3:03}.JPG",
        "img_tv{2}_pv{3}_tl{0}_pl{1}.jpeg",
    ],
)
def test_ubo2003(tmp_path, container, pattern):
    files = {pattern.format(*row): imagecodecs.jpeg_encode(image) for row, image in zip(ANGLES, IMAGES, strict=True)}
    wanted = np.stack([Image.open(io.BytesIO(data)) for data in files.values()]) / 255
    capture = open_capture(write_set(tmp_path / container, {"readme.txt": b"", **dict(reversed(files.items()))}))
    assert_has_the_angles(capture)
    np.testing.assert_allclose(read_all(capture), wanted.reshape(VALUES.shape), atol=1e-6)


@pytest.mark.parametrize("atrium", [False, True])
def test_radiance_files(tmp_path, atrium):
    radiance = 50 * IMAGES.astype(np.float32) + 1
    files = {}
    for row, image in zip(ANGLES, radiance, strict=True):
        data = bytes(imagecodecs.rgbe_encode(image[::-1].copy() if atrium else image))
        files["tl{} pl{} tv{} pv{}.hdr".format(*row)] = data.replace(b"-Y 9 +X 10", b"+X 10 -Y 9") if atrium else data
    capture = open_capture(write_set(tmp_path / "set.zip", files))
    assert capture.radiance
    np.testing.assert_allclose(read_all(capture), radiance.reshape(VALUES.shape), atol=radiance.max() / 128)


def test_radiance_files_of_different_exposures_give_the_same_light(tmp_path):
    light = IMAGES[0] + np.float32(1)
    files = {
        f"tl{gain} pl0 tv0 pv0.hdr": picture_files.radiance(light * gain, b"EXPOSURE=%d\n" % gain) for gain in (1, 8)
    }
    first, second = read_all(open_capture(write_set(tmp_path / "set", files)))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, light.reshape(-1, 3), atol=2)


GREY = IMAGES[1, ..., :1]


@pytest.mark.parametrize(
    "data",
    [
        picture_files.tiff(~GREY, photometric="miniswhite"),
        picture_files.tiff(~(GREY * np.uint16(257)), photometric="miniswhite"),
        picture_files.tiff(1 - GREY / np.float32(255), photometric="miniswhite"),
        picture_files.tiff(np.rint(GREY * (4095 / 255)).astype(np.uint16), bitspersample=12),
        picture_files.tiff(np.stack([GREY[..., 0]] * 3) / 255, photometric="rgb", planarconfig="separate"),
        picture_files.tiff(np.dstack([0 * GREY] * 3 + [~GREY]), photometric="separated"),
        picture_files.tiff_pages((GREY[::2, ::2, 0], {"subfiletype": 1, "subifds": 1}), (GREY[..., 0], {})),
    ],
    ids=["white is 0", "16 bits", "float", "12 bits", "float planes", "CMYK", "thumbnail first"],
)
def test_photographs_mean_what_their_tags_say(tmp_path, data):
    (write_rti(tmp_path, IMAGES, SOME, "{}.tif") / "1.tif").write_bytes(data)
    np.testing.assert_allclose(read_all(open_capture(tmp_path))[1], VALUES[1][:, [0, 0, 0]], atol=2e-4)


def test_a_photograph_that_cannot_be_taken_is_named_with_the_cause(tmp_path):
    xyze = picture_files.radiance(IMAGES[0]).replace(b"rle_rgbe", b"rle_xyze")
    with pytest.raises(CodecError, match=r"pv0\.hdr: .* XYZE"):
        open_capture(write_set(tmp_path / "set", {"tl0 pl0 tv0 pv0.hdr": xyze}))


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
def test_sixteen_bits_are_kept_and_may_mix_with_eight(tmp_path, encode):
    deep = IMAGES[1].astype(np.uint16) * 256 + 77
    (write_rti(tmp_path, IMAGES, SOME) / "shot 1.png").write_bytes(encode(deep))
    values = read_all(open_capture(tmp_path))
    np.testing.assert_allclose(values[1], deep.reshape(-1, 3) / 65535, atol=1e-6)
    np.testing.assert_allclose(values[2], VALUES[2], atol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "1"])
def test_other_modes_become_rgb(tmp_path, mode, suffix):
    picture = Image.fromarray(IMAGES[0]).convert(mode)
    picture.save(write_rti(tmp_path, IMAGES, SOME, f"{{}}.{suffix}") / f"0.{suffix}")
    wanted = np.asarray(picture.convert("RGB")).reshape(-1, 3) / 255
    np.testing.assert_allclose(read_all(open_capture(tmp_path))[0], wanted, atol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_exif_orientation_is_ignored(tmp_path, suffix):
    wanted = read_all(open_capture(write_rti(tmp_path, IMAGES, SOME, f"{{}}.{suffix}")))
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(IMAGES[1]).save(tmp_path / f"1.{suffix}", exif=exif)
    np.testing.assert_array_equal(read_all(open_capture(tmp_path)), wanted)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("name", "order"), [("a.npz", [0, 1, 2]), ("a.btf.npz", [2, 1, 0])])
def test_npz(tmp_path, save, name, order):
    save(tmp_path / name, images=np.ascontiguousarray(IMAGES[..., order]), angles=np.asfortranarray(ANGLES))
    capture = open_capture(tmp_path / name)
    assert_has_the_angles(capture)
    np.testing.assert_allclose(read_all(capture), VALUES, atol=1e-6)


@pytest.mark.parametrize(
    "source",
    [
        (IMAGES, 2 * SOME),
        (list(IMAGES), SOME.tolist(), (0, 0, 1)),
        ([Image.fromarray(image) for image in IMAGES], SOME),
        {"images": IMAGES / 255, "lights": SOME},
        {"images": IMAGES.astype(np.uint16) * 257, "lights": SOME},
    ],
)
def test_arrays(source):
    capture = open_capture(source)
    np.testing.assert_allclose(capture.lights, SOME, atol=1e-6)
    np.testing.assert_allclose(read_all(capture), VALUES, atol=1e-6)


def test_blocks_stay_small_and_cover_everything(monkeypatch):
    monkeypatch.setattr(capture_module, "BLOCK_BYTES", 20)
    capture, texels = open_capture((IMAGES, SOME)), np.array([1, 5, 70])
    assert [block.values.nbytes for block in capture.blocks(texels)] == [18, 18]
    np.testing.assert_allclose(read_all(capture, texels), VALUES[:, texels], atol=1e-6)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (IMAGES, "a material is a folder"),
        ("absent.btf", "cannot read absent.btf"),
        (__file__, "none of these"),
        ({"images": IMAGES}, "'angles' or 'lights'"),
        ((IMAGES, SOME[:3]), "4 images but 3 lights"),
        ((IMAGES, SOME, SOME[:3]), "4 lights but 3 views"),
        ((IMAGES, SOME[:, :2]), "three numbers"),
        ((IMAGES, SOME * (1, 1, -1)), "behind the surface"),
        ((IMAGES.astype(int), SOME), "uint8, uint16 or floats"),
        ((IMAGES.transpose(0, 3, 1, 2), SOME), "count, height, width, colour"),
        (([IMAGES[0], IMAGES[1, 1:]], SOME[:2]), "differ in size"),
        ((IMAGES[:, :0], SOME), "empty"),
        ((IMAGES * np.nan, SOME), "NaN"),
        ((None, SOME), "images must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sources(source, cause):
    with pytest.raises(CodecError, match=cause):
        read_all(open_capture(source))


@pytest.mark.parametrize(("name", "member"), [("bomb.zip", "tl0 pl0 tv0 pv0.jpg"), ("bomb.npz", "images.npy")])
def test_a_zip_bomb_is_refused_unread(tmp_path, name, member):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, bytes(1 << 20))
        archive.getinfo(member).file_size = 1 << 40
    with pytest.raises(LimitError, match="zip bomb"):
        open_capture(tmp_path / name)


def test_an_npz_is_never_unpickled_nor_believed(tmp_path):
    np.savez(tmp_path / "objects.npz", images=np.array([{}]), lights=SOME)
    with pytest.raises(CodecError, match="not numbers"):
        open_capture(tmp_path / "objects.npz")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (4, 9999, 9999, 3)})
    write_set(tmp_path / "lying.zip", {"images.npy": header.getvalue()}).rename(tmp_path / "lying.npz")
    with pytest.raises(CodecError, match="cannot hold the shape"):
        open_capture(tmp_path / "lying.npz")


def test_bad_image_sets(tmp_path):
    picture = imagecodecs.png_encode(IMAGES[0])
    with pytest.raises(CodecError, match=r"no \.lp file, and no picture named like"):
        open_capture(write_set(tmp_path / "plain", {"a.png": picture}))
    with pytest.raises(CodecError, match="same angles"):
        open_capture(write_set(tmp_path / "two", {f"{name}/tl0 pl0 tv0 pv0.png": picture for name in "ab"}))
    archive = write_set(tmp_path / "cut.zip", {"tl0 pl0 tv0 pv0.png": picture})
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(CodecError, match=r"cannot read .*cut\.zip"):
        open_capture(archive)
