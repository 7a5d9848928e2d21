import io
import json
import ntpath
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import codec
from codec.batch.locations import Local
from codec.cli.outputs import output_for
from pipeline.helpers import CODEC, PROFILE, environment, psnr, saved, tree


@pytest.fixture
def files(tmp_path, photo, stream):
    (tmp_path / "photo.png").write_bytes(saved(photo, "PNG"))
    (tmp_path / "whole.shc").write_bytes(stream)
    (tmp_path / "damaged.shc").write_bytes(stream[:-1] + bytes([stream[-1] ^ 1]))
    return tree(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        ("-k 9", {"k": 9}),
        ("--max-bytes 999", {"max_bytes": 999}),
        ("--bpp 0.5 --metric perceptual", {"bpp": 0.5, "metric": "perceptual"}),
        ("-k 9 --importance photo.png", {"k": 9, "importance": "photo.png"}),
        ("--psnr 30", {"psnr": 30}),
    ],
)
def test_encode_writes_what_the_library_returns(run, files, photo, arguments, options):
    assert run(f"encode photo.png {arguments}").status == 0
    assert Path("photo.shc").read_bytes() == codec.encode(photo, **options)


def test_truncate_and_decode(run, files, stream):
    assert run("truncate whole.shc -k 8 -o cut.shc").status == 0
    assert Path("cut.shc").read_bytes() == codec.truncate(stream, k=8)
    assert run("decode cut.shc").status == run("decode whole.shc -k 8 -o pictures/").status == 0
    assert run("decode cut.shc -o cut.bmp").status == 0
    for name, format in [("cut.png", "PNG"), ("pictures/whole.png", "PNG"), ("cut.bmp", "BMP")]:
        with Image.open(name) as image:
            assert image.format == format and np.array_equal(image, codec.decode(stream, k=8))


def test_sixteen_bits_and_cmyk_reach_the_output(run, photo):
    deep = photo[:16, :16] * np.uint16(251)
    Path("deep.png").write_bytes(imagecodecs.png_encode(deep))
    Image.fromarray(photo).convert("CMYK").save("ink.jpg", icc_profile=PROFILE)
    for line in ["encode deep.png --model planes", "encode ink.jpg --model planes", "decode ink.shc"]:
        assert run(line).status == 0
    for name in ("out.png", "out.tiff"):
        run(f"decode deep.shc -o {name}")
        assert np.array_equal(imagecodecs.imread(name), deep)
    with Image.open("ink.tif") as ink:
        assert (ink.mode, ink.info["icc_profile"]) == ("CMYK", PROFILE)
    assert "write a .tif" in run("decode ink.shc -o ink.png").err


def test_inspect_describes_a_cut_stream(run, stream):
    cut = stream[: len(codec.truncate(stream, k=20)) - 5]
    Path("cut.shc").write_bytes(cut)
    facts = json.loads(run("inspect cut.shc --json").out)
    assert (facts["model"], facts["shape"], facts["k"], facts["partial"]) == ("image", [160, 128, 3], 19, True)
    assert facts["header_size"] + sum(channel["size"] for channel in facts["channels"]) == len(cut)
    report = run("inspect cut.shc").out.decode()
    assert "128x160 RGB" in report and "19 of 32, and a partial frame, which cannot be verified" in report


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("encode missing.png", 1, "missing.png: No such file"),
        ("encode whole.shc -o again.shc", 1, "stream already"),
        ("encode photo.png -o whole.shc", 1, "--overwrite"),
        ("encode photo.png -o ./photo.png --overwrite", 1, "is the source"),
        ("encode photo.png -o photo.png/a.shc", 1, "cannot write"),
        ("encode photo.png -k 0", 1, "positive"),
        ("encode photo.png -k 33", 1, "from 1 to 32"),
        ("encode photo.png -k 2.5", 2, "invalid int"),
        ("encode photo.png -k 2 --bpp 1", 2, "not allowed with"),
        ("encode photo.png --max-bytes 3", 1, "unreachable"),
        ("encode photo.png --max-pixels 15000", 1, "pixels"),
        ("encode photo.png --model nothing", 1, "'nothing' is not installed"),
        ("encode photo.png --weights missing.safetensors", 1, "weights"),
        ("encode photo.png --model planes --set k=1", 1, "it has: pause"),
        ("encode photo.png --model planes --set pause=long", 1, "'long' is no value"),
        ("encode nowhere://photo.png", 1, "nowhere"),
        ("decode photo.png -o out.png", 1, "not a shapley-codec stream"),
        ("decode damaged.shc", 1, "damaged"),
        ("decode whole.shc -o out.txt", 1, "no picture format"),
        ("decode whole.shc -o photo.png", 1, "--overwrite"),
        ("decode whole.shc --quality 50", 1, "--quality needs a format"),
        ("decode whole.shc -o out.png --quality 50", 1, "no quality setting"),
        ("decode whole.shc -o out.jpg --quality 101", 1, "0 to 100"),
        ("decode whole.shc --update", 1, "for a batch"),
        ("inspect damaged.shc", 1, "damaged"),
        ("inspect .", 1, "Is a directory"),
        ("truncate whole.shc -o cut.shc", 2, "required"),
        ("truncate whole.shc -k 3 -o whole.shc --overwrite", 1, "is the source"),
        ("train planes .", 1, "cannot be trained"),
        ("absent", 1, "failed to import"),
        ("compress", 2, "invalid choice"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(run, files, tmp_path, line, status, cause):
    result = run(line)
    assert (result.status, result.out) == (status, b"")
    assert cause in result.err and result.err.count("\n") == 1
    assert tree(tmp_path) == files


@pytest.mark.parametrize("line", ["photo.shc", "photo.png.shc", "photo.shc -o .", "photo.shc -o photo.png"])
def test_replacing_an_original_is_never_advised(run, files, stream, line):
    Path(line.split()[0]).write_bytes(stream)
    result = run(f"decode {line}")
    assert result.status == 1 and "may be the original" in result.err and "--overwrite" not in result.err
    assert Path("photo.png").read_bytes() == files["photo.png"]


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_quality_trades_bytes_for_error(run, files, stream, suffix):
    rough, fine = (run(f"decode whole.shc -o - --format {suffix} --quality {quality}").out for quality in (20, 90))
    assert 2 * len(rough) < len(fine)
    decoded = codec.decode(stream)
    assert psnr(Image.open(io.BytesIO(rough)), decoded) + 2 < psnr(Image.open(io.BytesIO(fine)), decoded)


def test_a_picture_can_be_decoded_to_an_array(run, files, stream):
    assert run("decode whole.shc -o whole.npy").status == 0
    assert np.array_equal(np.load("whole.npy"), codec.decode(stream))


def test_a_warning_is_one_line_that_names_the_file(run, photo):
    Path("narrow.png").write_bytes(saved(photo[:, :7], "PNG"))
    result = run("encode narrow.png --model planes -q")
    assert (result.status, result.err) == (0, "codec: narrow.png: seven columns\\nare unlucky\n")


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        (r"C:\trip\a.png", None, r"C:\trip\a.shc"),
        (r"C:\trip.2020\coin\\", None, r"C:\trip.2020\coin.shc"),
        (r"..\trip\a.png", "D:\\streams\\", r"D:\streams\a.shc"),
        ("C:a.png", None, "C:a.shc"),
    ],
)
def test_outputs_are_named_by_the_rules_of_windows_too(monkeypatch, source, given, expected):
    monkeypatch.setattr(Local, "syntax", ntpath)
    output = output_for(Local(source, source), given and Local(given, given), ".shc")
    assert (output.name, output.path) == (expected, expected)


def test_overwrite_replaces(run, files, photo):
    assert run("encode photo.png -k 3 -o whole.shc --overwrite -q").err == ""
    assert Path("whole.shc").read_bytes() == codec.encode(photo, k=3)


def test_salvage_decodes_up_to_the_damage_and_says_so(run, files, stream):
    result = run("decode damaged.shc --salvage -q -o -")
    assert result.status == 0 and "damaged" in result.err
    assert np.array_equal(Image.open(io.BytesIO(result.out)), codec.decode(stream, k=31))


def test_names_cannot_control_the_terminal(run, stream):
    Path("a.shc").write_bytes(replace(codec.inspect(stream).header, model="\x1b[2J\nx").to_bytes())
    assert rb"\x1b[2J\nx" in run("inspect a.shc").out
    assert r"\x1b[2J.png" in run("encode '\x1b[2J.png'").err


def test_plugins_add_commands_and_a_broken_one_breaks_only_itself(run):
    assert run("greet you").out == b"hello you\n"
    usage, models = run("--help").out.decode(), run("models").out.decode()
    assert "Say hello, 100% sincerely." in usage and "unavailable" in usage
    assert "Lossless bit planes. Settings: pause, fatal_width." in models and "unavailable" in models


@pytest.mark.parametrize("command", ["encode", "decode", "truncate", "inspect", "models", "train", "rank", "render"])
def test_every_command_has_help(run, command):
    result = run(f"{command} --help")
    assert result.status == 0 and result.out.startswith(f"usage: codec {command}".encode())


def test_a_folder_is_one_source_for_a_model_that_takes_no_pictures(run, folder):
    assert run("encode in/ --model listing").status == 0
    assert codec.inspect("in.shc").shape == (3, 1, 1)
    assert run("decode in.shc").status == 0
    assert np.array_equal(np.load("in.npy"), codec.decode("in.shc")) and np.load("in.npy").shape == (3, 1, 1)
    assert "not a picture" in run("decode in.shc -o in.png").err
    assert run("decode . -o arrays").status == 0 and Path("arrays/in.npy").read_bytes() == Path("in.npy").read_bytes()


def test_commands_work_in_a_pipe(photo):
    data = saved(photo, "PNG")
    for arguments in ("encode - --model planes", "truncate - -k 4 -o -", "decode - --format ppm"):
        command = [*CODEC, *arguments.split()]
        data = subprocess.run(command, input=data, env=environment(), capture_output=True, check=True).stdout
    assert np.array_equal(Image.open(io.BytesIO(data), formats=["PPM"]), photo & 0xF0)


@pytest.mark.parametrize("arguments", ["inspect whole.shc", "truncate whole.shc -k 4 -o -"])
def test_a_closed_pipe_ends_quietly(files, tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*CODEC, *arguments.split()], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("arguments", ["--help", "inspect whole.shc", "truncate whole.shc -k 4 -o cut.shc"])
def test_quick_commands_import_nothing_heavy(files, tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", *CODEC[1:], *arguments.split()]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "argparse" in imported and not imported & {"numpy", "torch", "numba", "rich", "fsspec", "matplotlib"}
