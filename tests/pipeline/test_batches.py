import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import distributed
import numpy as np
import pytest
from PIL import Image

import codec
from codec.support.files import unfinished_name
from pipeline.helpers import CODEC, TOYS, environment, outputs, saved, tree, wait_until

SLOWLY = ["encode", "in", "--model", "planes", "--set", "pause=0.05"]


def encoded(folder, **options):
    return {f"{name}.shc": codec.encode(contents, **options) for name, contents in tree(folder).items()}


def finished(folder):
    return {name: contents for name, contents in tree(folder).items() if name.endswith(".shc")}


def test_a_batch_gives_the_same_bytes_as_the_library(run, folder):
    summary = run("encode in -o out -k 22 --workers 2").err.splitlines()[-1]
    assert outputs("out") == encoded(folder, k=22)
    read, written = (sum(map(len, outputs(name).values())) for name in ("in", "out"))
    assert summary == f"out: 4 written ({read:,} bytes in, {written:,} bytes out)"


def test_a_tree_goes_through_all_three_commands(run, folder):
    for line in ("encode in -o all --model planes", "truncate all -o cut -k 4", "decode cut -o back"):
        assert run(line).status == 0
    names = {"a.png": "a.png", "a.jpg": "a.jpg.png", "deep/er/b.TIF": "deep/er/b.TIF.png"}
    assert set(outputs("back")) == {*names.values(), "deep/c é [1].webp.png"}
    for source, output in names.items():
        assert np.array_equal(Image.open(f"back/{output}"), np.asarray(Image.open(folder / source)) & 0xF0)


def test_decoded_names_never_collide(run, tmp_path):
    (tmp_path / "in").mkdir()
    for level, name in enumerate(["a.shc", "a.png.shc", "a.png.png.shc"]):
        (tmp_path / "in" / name).write_bytes(codec.encode(Image.new("L", (2, 2), level), model="planes"))
    run("decode in -o out")
    assert [Image.open(f"out/a{'.png' * count}").getpixel((0, 0)) for count in (1, 2, 3)] == [0, 1, 2]


def test_bad_files_are_reported_and_the_rest_go_on(run, folder, photo):
    expected = encoded(folder, model="planes")
    (folder / "0 crash.png").write_bytes(saved(photo[:, :13], "PNG"))
    (folder / "cut.png").write_bytes(saved(photo, "PNG")[:500])
    (folder / "link.png").symlink_to("nothing")
    (folder / "notes.txt").touch()
    (folder / "._a.png").touch()
    os.mkfifo(folder / "pipe.png")
    result = run("encode in -o out --model planes --set fatal-width=13 --workers 1")
    assert result.status == 1 and outputs("out") == expected
    crash, cut, link, summary = (line for line in result.err.splitlines() if " grew " not in line)
    assert "0 crash.png: its worker process died (SIGKILL)" in crash and "truncated" in cut and "No such file" in link
    assert summary.startswith("out: 4 written") and summary.endswith("3 failed, 1 of other kinds left out (.txt)")


def test_finished_files_are_kept_unless_overwritten(run, folder):
    run("encode in -o out --model planes -k 2")
    Path("out/a.png.shc").unlink()
    assert "bytes out), 3 already there" in run("encode in -o out --model planes -k 2").err
    assert outputs("out") == encoded(folder, model="planes", k=2)
    assert "4 written" in run("encode in -o out --model planes --overwrite").err
    assert outputs("out") == encoded(folder, model="planes")


def test_sources_are_never_outputs(run, folder):
    run("encode in -o in --model planes")
    before = tree(folder)
    for same in ("in/deep/..", "in/absent/..", f"file://{folder}"):
        assert "is a source" in run(f"truncate in -o {same} -k 1 --overwrite").err
    assert tree(folder) == before
    run("truncate in -o in/cut -k 1")
    assert "0 written, 4 already there" in run("truncate in -o in/cut -k 1").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("encode in --model planes", "must name a folder"),
        ("encode in -o in/a.png --model planes", "must name a folder"),
        ("encode in -o out --model nothing", "not installed"),
        ("encode in -o out --model planes --set size=1", "no setting"),
        ("decode in -o out", "no file that this command takes"),
        ("decode in -o out --quality 50", "--quality needs a format"),
        ("decode in -o out --format txt", "no picture format"),
        ("decode in -o out --weights absent", "No such file"),
    ],
)
def test_a_mistake_is_reported_once(run, folder, line, cause):
    result = run(line)
    assert result.status == 1 and cause in result.err and result.err.count("\n") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the device that is always full")
def test_a_full_disk_stops_the_batch(run, many):
    Path("out").mkdir()
    Path("out/0.png.shc").symlink_to("/dev/full")
    result = run("encode in -o out --model planes --overwrite --workers 1")
    assert result.status == 1 and "0.png.shc: No space left on device" in result.err
    assert len(finished(Path("out"))) < 19


def test_fsspec_urls(run, folder, tmp_path):
    with zipfile.ZipFile(shutil.make_archive("in", "zip", folder), "a") as archive:
        archive.writestr("../escaped.png", (folder / "a.png").read_bytes())
    assert run(f"encode zip://::{tmp_path}/in.zip -o file://{tmp_path}/out --model planes").status == 0
    assert outputs("out") == encoded(folder, model="planes") and not Path("escaped.png.shc").exists()
    assert run("truncate out/a.png.shc -k 3 -o memory://cuts[1]?/a.shc").status == 0
    assert b"3 of 8" in run("inspect memory://cuts[1]?/a.shc").out


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_batch_loses_nothing_and_resumes(run, many, ending):
    sources, expected, out = tree(many), encoded(many, model="planes"), Path("out")
    with subprocess.Popen(
        [*CODEC, *SLOWLY, "-o", "out", "-j", "2"],
        env=environment(),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    ) as batch:
        wait_until(lambda: any(out.glob("*.shc")))
        batch.send_signal(ending)
        assert b"Traceback" not in batch.stderr.read()  # this ends only when the workers have gone too
    assert finished(out).items() < expected.items()
    (out / unfinished_name()).write_bytes(b"what a kill during a write leaves")
    assert run("encode in -o out --model planes").status == 0
    assert outputs(out) == expected and tree(many) == sources


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, a worker ends when its current call returns")
def test_busy_workers_end_with_their_parent(many):
    diary = many.parent / "diary"
    with subprocess.Popen(
        [*CODEC, "encode", "in", "-o", "out", "--model", "planes", "-j", "2"],
        cwd=many.parent,
        env=environment(TOY_DIARY=str(diary), TOY_HANG="1"),
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as batch:
        try:
            wait_until(lambda: diary.exists() and len(diary.read_text().split()) == 2)
            batch.kill()
            assert batch.communicate(timeout=60)[1] == b""  # the pipe closes only when the workers have gone too
        finally:
            with suppress(ProcessLookupError):
                os.killpg(batch.pid, signal.SIGKILL)


def test_forked_workers_are_replaced_when_they_crash(folder):
    command = [*CODEC, "encode", "in", "-o", "out", "--model", "planes", "--set", "fatal-width=33", "-j", "1"]
    result = subprocess.run(command, cwd=folder.parent, env=environment(), capture_output=True, text=True)
    assert result.returncode == 1 and "a.jpg: its worker process died" in result.stderr
    assert outputs(folder.parent / "out").keys() == {f"{name}.shc" for name in tree(folder) if name != "a.jpg"}


def test_warnings_name_their_files_even_when_quiet(run, folder, photo):
    for name in ("one.png", "two.png"):
        (folder / name).write_bytes(saved(photo[:, :7], "PNG"))
    result = run("encode in -o out --model planes -q -j 1")
    assert result.status == 0
    assert result.err.splitlines() == [rf"codec: in/{name}.png: seven columns\nare unlucky" for name in ("one", "two")]


def test_a_file_of_another_model_suggests_that_model(run, folder):
    (folder / "dome.LP").touch()
    for line, status in [("encode in", 1), ("encode in -o out -q", 0)]:
        result = run(f"{line} --model planes")
        assert result.status == status and "--model material" in result.err and result.err.count("\n") == 1


def test_a_dask_cluster_finishes_a_batch_although_a_worker_is_killed(toys, many, tmp_path):
    sources, out = tree(many), tmp_path / "out"
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, env={"PYTHONPATH": str(TOYS)}, silence_logs=50, **options
    ) as cluster:
        command = [*CODEC, *SLOWLY, "-o", f"file://{out}", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as batch:
            wait_until(lambda: any(out.glob("*.shc")) or batch.poll() is not None)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            assert len(list(out.glob("*.shc"))) < 20
            assert b"20 written" in batch.stderr.read()
    assert batch.returncode == 0
    assert outputs(out) == encoded(many, model="planes") and tree(many) == sources
