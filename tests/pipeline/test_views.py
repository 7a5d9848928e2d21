"""Sizes and regions through the command, Pillow and the dataset, and how much of a file each of them reads."""

import io
import json
import runpy
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile
from PIL import Image
from skimage import data
from torch.utils.data import DataLoader

import codec
import codec_image  # noqa: F401
from benchmarks.image import cache, views
from pipeline.helpers import ROOT, outputs, psnr, saved


@pytest.fixture(scope="module")
def long_stream():
    return codec.encode(data.astronaut())


@pytest.fixture
def streams(tmp_path, photo):
    """`streams/`, with three pictures in two classes."""
    for name, pixels in {"cat/a.shc": photo, "cat/b.png.shc": photo[::-1], "dog/deep/c.SHC": photo[:20]}.items():
        (tmp_path / "streams" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "streams" / name).write_bytes(codec.encode(pixels, k=20))
    (tmp_path / "streams/notes.txt").write_text("no picture")
    return tmp_path / "streams"


@pytest.fixture
def fetched(long_stream):
    """The sizes of the ranges that are fetched of `metered://in/a.shc`, which has fsspec's usual blocks."""
    sizes = []

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            sizes.append(len(long_stream[start:end]))
            return long_stream[start:end]

    class Metered(MemoryFileSystem):
        protocol, store, pseudo_dirs = "metered", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("metered://"))

        def _open(self, path, mode="rb", block_size=None, **_):
            return File(self, path, mode, block_size, size=len(long_stream))

    fsspec.register_implementation("metered", Metered, clobber=True)
    Metered.store["/in/a.shc"] = MemoryFileSystem()._open("/metered", "wb", autocommit=False)
    return sizes


def test_the_command_reduces_and_crops_files_and_folders(run, streams):
    assert run("decode streams/cat/a.shc --reduce 4 --box 8,16,100,90 -o part.png").status == 0
    assert np.array_equal(Image.open("part.png"), codec.decode(streams / "cat/a.shc", reduce=4, box=(8, 16, 100, 90)))
    assert run("decode streams/cat/a.shc --box=-4,-4,8,8 -o corner.png").status == 0
    assert np.array_equal(Image.open("corner.png"), codec.decode(streams / "cat/a.shc").crop((-4, -4, 8, 8)))
    assert run("decode streams -o small --reduce 8 -j 1").status == 0
    assert np.array_equal(Image.open("small/cat/b.png"), codec.decode(streams / "cat/b.png.shc", reduce=8))
    assert "3 already there" in run("decode streams -o small --reduce 8 -j 1").err
    assert "3 stale" in run("decode streams -o small --reduce 4 -j 1").err


@pytest.mark.parametrize(("options", "status"), [("--reduce 3", 1), ("--box 1,2,3", 2), ("--box 9,9,9,20", 1)])
def test_a_wrong_view_is_refused_once(run, streams, options, status):
    result = run(f"decode streams -o out {options}")
    assert (result.status, result.err.count("\n")) == (status, 1) and not Path("out").exists()


@pytest.mark.parametrize("line", ["decode {} -k 4 -o a.png", "decode {} --reduce 32 -o a.png", "truncate {} -k 4 -o a"])
def test_the_command_fetches_only_the_start_of_a_remote_file(run, fetched, long_stream, line):
    assert run(line.format("metered://in/a.shc")).status == 0
    assert 0 < sum(fetched) < len(long_stream) / 2


def test_the_dataset_fetches_only_the_start_of_a_remote_file(fetched, long_stream):
    picture = codec.StreamDataset("metered://in", max_bytes=3000, output="pil")[0]
    assert picture == codec.decode(long_stream[:3000]) and sum(fetched) < len(long_stream) / 2


def test_a_batch_depends_only_on_the_bytes_that_it_needs(run, long_stream):
    Path("in").mkdir()
    Path("in/a.shc").write_bytes(long_stream)
    size = len(codec.truncate(long_stream, k=4))
    for line in ("decode in -o pictures -k 4 -j 1", "truncate in -o cuts -k 4 -j 1"):
        assert f"({size:,} bytes in" in run(line).err
    assert outputs("cuts") == {"a.shc": long_stream[:size]}


def test_a_web_server_need_not_honour_ranges(run, long_stream, tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            with suppress(ConnectionError):
                super().copyfile(source, output)

    (tmp_path / "a.shc").write_bytes(long_stream)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = run(f"decode http://127.0.0.1:{server.server_port}/a.shc --reduce 4 -o a.png")
        server.shutdown()
    assert result.status == 0 and np.array_equal(Image.open("a.png"), codec.decode(long_stream, reduce=4))


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "TIFF"])
def test_the_command_says_when_a_lossy_source_grows(run, photo, format):
    source = saved(photo, format, **{"compression": "jpeg"} if format == "TIFF" else {})
    Path("lossy").write_bytes(source)
    notice = run("encode lossy -o a.shc").err.splitlines()[0]
    assert f"grew from {len(source):,} to {Path('a.shc').stat().st_size:,} bytes" in notice
    assert "grew" not in run(f"encode lossy -o b.shc {notice.partition('such as ')[2]}").err
    assert len(source) / 2 < Path("b.shc").stat().st_size <= len(source)


def test_growth_is_told_once_for_a_batch_and_never_of_a_lossless_source(run, photo):
    Path("in").mkdir()
    chart = np.tile(np.eye(8, dtype=np.uint8) * 255, (9, 9))
    files = {"a.jpg": saved(photo, "JPEG"), "b.jpg": saved(photo[::2], "JPEG"), "c.png": saved(chart, "PNG")}
    for name, contents in {**files, "d.webp": saved(chart, "WEBP", lossless=True)}.items():
        Path("in", name).write_bytes(contents)
    notice, _ = run("encode in -o out -j 1").err.splitlines()
    assert "2 lossy sources grew" in notice and run("encode in/a.jpg -q").err == ""


def test_the_command_and_pillow_take_max_error_and_presets(run, photo):
    Image.fromarray(photo).save("a.png")
    assert run("encode a.png --max-error 20").status == 0
    assert Path("a.shc").read_bytes() == saved(photo, "SHC", max_error=20) == codec.encode(photo, max_error=20)
    assert "no preset 'slow'" in run("encode a.png --preset slow -o b.shc").err
    with pytest.raises(codec.CodecError, match="no preset 'slow'"):
        saved(photo, "SHC", preset="slow")


def test_draft_picks_the_smallest_size_that_is_large_enough(stream):
    with Image.open(io.BytesIO(stream[:5000])) as image:
        assert image.draft("RGB", (15, 30)) == ("RGB", (0, 0, 32, 40)) and image.size == (32, 40)
        assert image.draft(None, (4, 4)) is None
        assert np.array_equal(image, codec.decode(stream[:5000], reduce=4)) and image.size == (32, 40)
    with Image.open(io.BytesIO(stream)) as image:
        image.load()
        assert image.draft(None, (4, 4)) is None and image.size == (128, 160)


def test_a_thumbnail_reads_only_the_start(long_stream):
    file, wanted = io.BytesIO(long_stream), Image.fromarray(data.astronaut())
    with Image.open(file) as image:
        for picture in (image, wanted):
            picture.thumbnail((15, 15))
        assert image.size == (15, 15) and psnr(image, wanted) > 38 and file.tell() < len(long_stream) / 3


def test_pillow_sees_the_size_of_a_box_before_it_loads(stream):
    with Image.open(io.BytesIO(stream)) as image:
        image.decode_options = {"box": (10, 20, 75, 60)}
        assert image.size == (65, 40)
        image.draft(None, (30, 20))
        expected = codec.decode(stream, box=(10, 20, 75, 60), reduce=2).resize((9, 9))
        assert np.array_equal(image.resize((9, 9)), expected)


def test_the_dataset_gives_what_decode_does(streams):
    dataset = codec.StreamDataset(streams, max_bytes=900, reduce=2, labels=True, transform=torch.Tensor.float)
    assert (dataset.classes, [label for _, label in dataset]) == (["cat", "dog"], [0, 0, 1])
    expected = codec.decode((streams / "cat/a.shc").read_bytes()[:900], reduce=2, output="torch")
    assert torch.equal(dataset[0][0], expected.float())
    assert codec.StreamDataset(streams, k=3, output="pil")[-1] == codec.decode(streams / "dog/deep/c.SHC", k=3)


def test_crops_are_parts_of_the_picture_at_places_that_the_seed_decides(streams):
    dataset, whole = codec.StreamDataset(streams, crop=(24, 32)), codec.decode(streams / "cat/a.shc", output="torch")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        crops = [dataset[0] for _ in range(3)]
        torch.manual_seed(0)
        assert torch.equal(dataset[0], crops[0]) and not torch.equal(crops[0], crops[1])
    candidates = whole.unfold(1, 24, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4)
    assert all((candidates == crop).flatten(2).all(2).any() for crop in crops)
    assert dataset[2].shape == (3, 24, 32) and dataset[2][:, :20].any() and not dataset[2][:, 20:].any()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_batch_the_crops(streams, start):
    dataset = codec.StreamDataset(streams, reduce=4, crop=16, labels=True)
    ((pictures, labels),) = DataLoader(dataset, 3, num_workers=1, multiprocessing_context=start)
    assert pictures.shape == (3, 3, 16, 16) and labels.tolist() == [0, 0, 1]


def test_the_dataset_names_what_is_wrong(streams):
    (streams / "bad.shc").write_bytes(b"not a stream")
    (streams / "empty").mkdir()
    for folder, options, message in [
        (streams / "absent", {}, "is not a folder"),
        (streams / "empty", {}, "holds no .shc file"),
        (streams, {"labels": True}, "bad.shc has no label"),
        (streams, {"crop": (4, 0)}, "crop must be"),
        (streams, {"k": 2, "max_bytes": 900}, "one target at most"),
        (streams, {}, "bad.shc: this is not a shapley-codec stream"),
    ]:
        with pytest.raises(codec.CodecError, match=message):
            codec.StreamDataset(folder, **options)[0]


def test_the_example_trains(streams, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(streams), "--workers", "0"])
    runpy.run_path(str(ROOT / "examples/data_loader.py"), run_name="__main__")
    assert capsys.readouterr().out.count("3 pictures from at most") == 3


def test_the_benchmark_runs(tmp_path, photo, monkeypatch):
    Image.fromarray(photo).save(tmp_path / "a.png")
    line = ["", str(tmp_path), "--name", "a", "--output", str(tmp_path), "--large", "1"]
    changes = {"THUMBNAIL_SOURCE": (256, 128), "REGION_SOURCE": (96, 64), "REGION": 16, "REDUCTIONS": (1, 2)}
    for name, value in {**changes, "BITS": 8}.items():
        monkeypatch.setattr(views, name, value)
    monkeypatch.setattr(sys, "argv", line)
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")
    monkeypatch.setattr(views, "use_one_thread", lambda: None)
    views.main()
    assert json.loads((tmp_path / "views-a.json").read_text())["16x16 of 96x64"]["uncut"]["largest difference"] == 0
