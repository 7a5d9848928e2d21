import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import codec
from codec import CodecError
from codec_material.sources import open_capture
from codec_material.sources.lp import parse_lp
from materials.scenes import LIGHTS, photographs, read_all, write_rti

SOME = LIGHTS[::8]
IMAGES = photographs(SOME, height=6, width=7)

SPELLINGS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t").replace("shot\t", "shot "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": str.rstrip,
    "decimal commas": lambda text: text.replace(".", ",").replace(",png", ".png"),
    "Windows paths": lambda text: text.replace("shot", "C:\\Users\\Zoë\\My Coin\\jpeg-exports\\shot"),
    "POSIX paths": lambda text: text.replace("shot", "/home/someone/../shot"),
    "quotes": lambda text: text.replace("shot", '"shot').replace("png", 'png"'),
    "letter case": str.upper,
    "another suffix": lambda text: text.replace("png", "tif"),
}


@pytest.fixture
def folder(tmp_path):
    return write_rti(tmp_path / "coin", IMAGES, SOME)


def rewrite(folder, change, encoding="utf-8"):
    (folder / "lights.lp").write_bytes(change((folder / "lights.lp").read_text("utf-8")).encode(encoding))


def assert_is_the_capture(source):
    capture = open_capture(source)
    np.testing.assert_allclose(capture.lights, SOME, atol=2e-6)
    np.testing.assert_allclose(read_all(capture), IMAGES.reshape(len(SOME), -1, 3) / 255, atol=1e-6)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_capture(folder, spelling):
    rewrite(folder, SPELLINGS[spelling])
    assert_is_the_capture(folder)


def test_folders_in_a_windows_code_page(folder):
    rewrite(folder, SPELLINGS["Windows paths"], "cp1252")
    assert_is_the_capture(folder)


def test_a_photographs_name_in_a_code_page_is_refused_with_the_cause(tmp_path):
    assert_is_the_capture(write_rti(tmp_path, IMAGES, SOME, "pièce {}.png"))
    rewrite(tmp_path, str, "cp1252")
    with pytest.raises(CodecError, match="not UTF-8"):
        open_capture(tmp_path)


def test_the_lp_file_or_a_zip_may_be_named(folder, tmp_path):
    assert_is_the_capture(folder / "lights.lp")
    archive = shutil.make_archive(tmp_path / "coin", "zip", tmp_path, "coin")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/coin/._lights.lp", b"\0")
    assert_is_the_capture(archive)


def test_rtibuilders_project_layout(tmp_path):
    """The .lp file lies in one folder, and the photographs in its sibling."""
    exports = write_rti(tmp_path / "jpeg-exports", IMAGES, SOME)
    write_rti(tmp_path / "cropped-files", IMAGES[:, 1:], SOME).joinpath("lights.lp").unlink()
    rewrite(exports, SPELLINGS["Windows paths"])
    (tmp_path / "assembly-files").mkdir()
    lp = (exports / "lights.lp").rename(tmp_path / "assembly-files/coin.lp")
    assert_is_the_capture(tmp_path)
    with pytest.raises(CodecError, match=r"missing.*give the folder that holds both"):
        open_capture(lp)


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1), st.floats(0.01, 1)), min_size=1), st.sampled_from(".,"))
def test_numbers_are_read_exactly(lights, point):
    rows = [f"a b {index}.jpg " + " ".join(map(repr, light)).replace(".", point) for index, light in enumerate(lights)]
    names, read = parse_lp("\n".join([str(len(rows)), *rows]).encode())
    assert read == list(map(list, lights))
    assert [name.name for name in names] == [f"a b {index}.jpg" for index in range(len(rows))]


def test_rows_past_the_count_are_left_out_with_a_warning(folder):
    rewrite(folder, lambda text: text + "absent.png 0 0 1\n")
    with pytest.warns(UserWarning, match="announces 5 photographs"):
        assert_is_the_capture(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "starts with the number"),
        ("a.png 0 0 1", "starts with the number"),
        ("999999999\na.png 0 0 1", "announces 999999999 photographs but lists 1"),
        ("1\n\na.png 0 1", "line 3 .* not 'name x y z'"),
        ("1\na.png 0 0 0", "line 2 .* zero"),
        ("1\na.png 0 nan 1", "line 2 .* not finite"),
        ("1\na.png 0.1 0 -1", "line 2 .* behind the surface"),
        ("1\na.png 0 0 1".encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
)
def test_a_bad_lp_file_names_its_fault(text, cause):
    with pytest.raises(CodecError, match=cause):
        parse_lp(text.encode("latin-1"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), r"'shot 3.png', which lights.lp lists, is missing"),
        (lambda path: Image.new("RGB", (6, 7)).save(path), "differ in size: shot 0.png is 7x6 but shot 3.png is 6x7"),
        (lambda path: path.write_bytes(b"text"), "shot 3.png: it is not a picture"),
        (lambda path: path.write_bytes(path.read_bytes()[:70]), "cannot read .*shot 3.png"),
        (lambda path: shutil.copy(path.with_name("lights.lp"), path.with_name("other.lp")), "several .lp files"),
    ],
    ids=["missing", "size", "no picture", "cut", "two lists"],
)
def test_a_bad_photograph_is_named_before_any_fit(folder, spoil, cause):
    spoil(folder / "shot 3.png")
    with pytest.raises(CodecError, match=cause):
        codec.encode(folder, model="material", k=3, effort=100)


def test_a_name_cannot_lead_out_of_the_capture(folder):
    (folder / "shot 3.png").rename(folder.parent / "private.png")
    rewrite(folder, lambda text: text.replace("shot 3", "../private"))
    with pytest.raises(CodecError, match="missing"):
        open_capture(folder)


@pytest.mark.filterwarnings("ignore:the .lp file announces 47")
def test_real_captures_open(public_data):
    captures = [open_capture(folder) for folder in sorted(public_data.glob("rti/realrti_*"))]
    assert [len(capture.lights) for capture in captures] == [47, 47, 72, 49, 48, 48]
