import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import codec
import codec_image  # noqa: F401
from pictures import files
from pipeline.helpers import PROFILE, saved


@pytest.fixture(scope="module")
def stream(photo):
    return codec.encode(photo)


def test_save_and_open(photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "a.shc", k=22)
    assert (tmp_path / "a.shc").read_bytes() == codec.encode(photo, k=22)
    with Image.open(tmp_path / "a.shc") as image:
        file = image.fp
        assert (image.format, image.mode, image.size) == ("SHC", "RGB", (128, 160))
        assert np.array_equal(image, codec.decode(tmp_path / "a.shc")) and file.closed
        assert pickle.loads(pickle.dumps(image)).tobytes() == image.tobytes()
        image.putpixel((0, 0), (1, 2, 3))
        image.thumbnail((16, 16))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGBA", "CMYK", "I;16", "F"])
def test_the_header_tells_the_mode_and_profile(mode, photo):
    source = Image.fromarray(photo[:16, :16, 0]).convert(mode)
    image = Image.open(io.BytesIO(saved(source, "SHC", icc_profile=PROFILE)))
    assert (image.mode, image.info["icc_profile"]) == (mode, PROFILE)
    assert image.copy().mode == mode


def test_opening_reads_only_the_header(stream, tmp_path):
    (tmp_path / "a.shc").write_bytes(stream)
    script = (
        "import sys, codec_image, PIL.Image; image = PIL.Image.open('a.shc');"
        "print(image.size, image.fp.tell(), {'numpy', 'torch', 'numba'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == f"(128, 160) {codec.inspect(stream).header_size} set()\n"


def test_decode_options_and_cut_files(stream):
    image = Image.open(io.BytesIO(stream))
    image.decode_options["k"] = 5
    assert np.array_equal(image, codec.decode(stream, k=5))
    assert np.array_equal(Image.open(io.BytesIO(stream[:700])), codec.decode(stream[:700]))


def test_a_bad_file_raises_what_either_library_would(stream):
    for error in (OSError, codec.CodecError):
        with pytest.raises(error, match="cut inside its header"):
            Image.open(io.BytesIO(stream[:12]))
        for method in ("load", "verify"):
            with pytest.raises(error, match="damaged"):
                getattr(Image.open(io.BytesIO(stream[:-1] + bytes([stream[-1] ^ 1]))), method)()


def test_exif_is_written_only_when_passed_or_asked_for(photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    source = Image.open(io.BytesIO(saved(photo[:16, :16], "JPEG", exif=exif, xmp=b"<x/>")))
    for options, kept in [({}, set()), ({"exif": exif}, {"exif"}), ({"keep_metadata": True}, {"exif", "xmp"})]:
        assert Image.open(io.BytesIO(saved(source, "SHC", **options))).info.keys() == kept


def test_resolution_is_saved_and_may_be_replaced(photo):
    source = Image.open(io.BytesIO(saved(photo[:16, :16], "PNG", dpi=(300, 300))))
    for options, dpi in [({}, (300, 300)), ({"dpi": (72, 144)}, (72, 144)), ({"dpi": None}, None)]:
        assert Image.open(io.BytesIO(saved(source, "SHC", **options))).info.get("dpi") == dpi


def test_saving_with_options_still_heeds_the_sources_tags():
    negative = Image.open(io.BytesIO(files.tiff(np.zeros((8, 8), np.uint16), photometric="miniswhite")))
    assert codec.decode(saved(negative, "SHC", dpi=(72, 72)), output="numpy").min() > 65000
    hdr = Image.open(io.BytesIO(files.png(np.zeros((8, 8, 3), np.uint8), cICP=files.PQ)))
    assert Image.open(io.BytesIO(saved(hdr, "SHC", dpi=(72, 72)))).info["cicp"] == files.PQ


def test_saving_an_animation_takes_its_current_frame():
    frames = [Image.new("L", (8, 8), level) for level in (50, 200)]
    animation = Image.open(io.BytesIO(saved(frames[0], "PNG", save_all=True, append_images=frames[1:])))
    assert codec.decode(saved(animation, "SHC")).getpixel((4, 4)) == pytest.approx(50, abs=1)


def test_quality_is_not_silently_ignored(photo, tmp_path):
    with pytest.raises(codec.CodecError, match="no quality setting"):
        Image.fromarray(photo).save(tmp_path / "a.shc", quality=50)
    assert not any(tmp_path.iterdir())
