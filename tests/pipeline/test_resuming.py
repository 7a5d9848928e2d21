"""Running a batch again: what is kept, what is stale, and that no picture is lost."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import codec
from codec.batch.record import RECORD
from codec.registry import model_class
from pipeline.helpers import outputs, saved, tree

COMMANDS = {"encode": "encode in -o out --model planes", "decode": "decode in -o out", "truncate": "truncate in -o out"}


def flat(level, mode="L"):
    return codec.encode(Image.new(mode, (2, 2), level), model="planes")


def level_of(name):
    return Image.open(f"out/{name}").getpixel((0, 0))


@pytest.fixture
def batch(run):
    """Runs a command on one worker, with `in/` and `out/` there."""
    Path("in").mkdir()
    Path("out").mkdir()
    return lambda line: run(f"{line} -j 1")


def put(command, stem, level):
    """Write a source. If there was one, its time stays as it was."""
    path = Path(f"in/{stem}.bmp" if command == "encode" else f"in/{stem}.shc")
    path.write_bytes(saved(Image.new("L", (2, 2), level), "BMP") if command == "encode" else flat(level))
    os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_changed_source_or_target_makes_an_output_stale(batch, command):
    line = f"{COMMANDS[command]} -k"
    put(command, "a", 0b11111111)
    put(command, "b", 0b01111111)
    assert batch(f"{line} 4").status == 0
    before = outputs("out")
    put(command, "a", 0b00111111)

    result = batch(f"{line} 4 -q")
    stale, summary = result.err.splitlines()
    assert result.status == 1 and "out/a." in stale and "stale: the source has changed" in stale
    assert summary == "out: 0 written, 1 stale, 1 already there and up to date" and outputs("out") == before

    assert "1 written" in batch(f"{line} 4 --update").err
    assert len(outputs("out").items() - before.items()) == 1
    result = batch(f"{line} 5")
    assert result.status == 1 and result.err.count("stale: the target, options or weights have changed") == 2


def test_a_mask_counts_by_its_contents(batch, photo):
    Path("in/a.png").write_bytes(saved(photo[:32, :32], "PNG"))
    for rows, status in ((slice(0, 32), 0), (slice(0, 32), 0), (slice(32, 64), 1)):
        Path("mask.png").write_bytes(saved(photo[rows, :32, 0], "PNG"))
        assert batch("encode in -o out --importance mask.png").status == status


def test_weights_count_by_their_contents(batch, photo):
    Path("in/a.png").write_bytes(saved(photo[:32, :32], "PNG"))
    bundled = model_class("image").bundled_weights[0]
    shutil.copy(bundled, "mine.safetensors")
    assert batch("encode in -o out --weights mine.safetensors").status == 0
    tensors = load_file(bundled)
    name = max((name for name in tensors if "prior" in name), key=lambda name: tensors[name].size)
    tensors[name].flat[0] += 1
    with safe_open(bundled, "numpy") as file:
        save_file(tensors, "mine.safetensors", file.metadata())
    assert "weights have changed" in batch("encode in -o out --weights mine.safetensors").err


def test_copied_folders_resume_without_doing_the_work_again(batch, monkeypatch):
    put("encode", "a", 1)
    batch(COMMANDS["encode"])
    for name in ("in", "out"):
        shutil.copytree(name, f"copy/{name}", copy_function=shutil.copyfile)
    monkeypatch.chdir("copy")
    monkeypatch.setenv("TOY_DIARY", "analysed")
    assert batch(COMMANDS["encode"]).err == "out: 0 written, 1 already there and up to date\n"
    assert not Path("analysed").exists()


@pytest.mark.parametrize("record", [None, b"", b"[]", b'{"a.bmp.shc": [1]}'])
def test_outputs_without_a_record_are_compared(batch, record):
    for level, stem in enumerate("ab"):
        put("encode", stem, level)
        Path(f"out/{stem}.bmp.shc").write_bytes(codec.encode("in/a.bmp", model="planes"))
    if record is not None:
        Path("out", RECORD).write_bytes(record)
    result = batch(COMMANDS["encode"])
    assert result.status == 1 and "out/b.bmp.shc is stale" in result.err and "1 stale, 1 already there" in result.err


def test_a_picture_without_a_record_counts_by_its_samples(batch):
    for stem, level in [("same", 1), ("other", 2)]:
        put("decode", stem, 1)
        Image.new("L", (2, 2), level).save(f"out/{stem}.png", compress_level=0)
    result = batch("decode in -o out")
    assert "out/other.png is stale" in result.err and "1 stale, 1 already there" in result.err


def test_a_file_that_the_batch_did_not_write_is_not_updated_away(batch):
    put("decode", "edited", 1)
    batch("decode in -o out")
    put("decode", "original", 2)
    for stem in ("edited", "original"):
        Image.new("L", (2, 2), 99).save(f"out/{stem}.png")
    result = batch("decode in -o out --update")
    assert result.status == 1 and "2 stale" in result.err and "--" not in result.err
    assert level_of("edited.png") == level_of("original.png") == 99


@pytest.mark.parametrize(
    ("first", "added", "other_name"), [("a.png.shc", "a.shc", "a.shc.png"), ("a.shc", "a.png.shc", "a.png.png")]
)
def test_a_new_neighbour_takes_nobodys_name(batch, first, added, other_name):
    for level, name in enumerate([first, added]):
        Path("in", name).write_bytes(flat(level))
        assert batch("decode in -o out").status == 0
    assert batch("decode in -o out --overwrite").status == 0
    assert {name: level_of(name) for name in outputs("out")} == {"a.png": 0, other_name: 1}


def test_a_file_of_another_format_hides_no_picture(batch):
    Path("in/x.shc").write_bytes(flat(5))
    Path("in/ink.shc").write_bytes(flat((1, 2, 3, 4), "CMYK"))
    for name in ("x.tif", "ink.png"):
        Path("out", name).write_bytes(b"unrelated")
    assert batch("decode in -o out").status == 0
    assert level_of("x.png") == 5 and np.array_equal(level_of("ink.tif"), (1, 2, 3, 4))
    before = tree(Path("out"))
    assert "2 already there" in batch("decode in -o out").err and tree(Path("out")) == before
