"""An output is never more widely readable than its source."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from codec.support.files import write_atomically
from codec.support.readers import Readers
from pipeline.helpers import CODEC, saved, tree


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("source", "output"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o604, 0o600), (0o777, 0o644)]
)
def test_each_command_hands_its_sources_permissions_on(run, photo, source, output):
    Path("a.png").write_bytes(saved(photo[:8, :8], "PNG"))
    Path("a.png").chmod(source)
    Path("c.png").touch()
    for line in ("encode a.png --model planes", "truncate a.shc -k 1 -o b.shc", "decode b.shc -o c.png --overwrite"):
        assert run(line).status == 0
    assert [mode(name) for name in ("a.shc", "b.shc", "c.png")] == [output] * 3


def test_a_batch_heeds_files_and_the_folders_that_guard_them(run, folder, tmp_path):
    (folder / "a.png").chmod(0o600)
    (folder / "deep").chmod(0o750)
    assert run(f"encode in -o file://{tmp_path}/out --model planes -j 1").status == 0
    assert {name: mode(f"out/{name}") for name in tree(Path("out"))} == {
        ".codec-batch.json": 0o600,
        "a.png.shc": 0o600,
        "a.jpg.shc": 0o644,
        "deep/er/b.TIF.shc": 0o640,
        "deep/c é [1].webp.shc": 0o640,
    }


def test_a_folder_taken_whole_is_as_private_as_its_most_private_file(run, folder):
    run("encode in --model listing -o open.shc")
    (folder / "deep/er/b.TIF").chmod(0o600)
    run("encode in --model listing -o closed.shc")
    assert (mode("open.shc"), mode("closed.shc")) == (0o644, 0o600)


def test_archives_and_redirected_files_are_sources_too(run, stream):
    Path("in").mkdir()
    Path("in/a.shc").write_bytes(stream)
    for private in (shutil.make_archive("in", "zip", "in"), "in/a.shc"):
        Path(private).chmod(0o600)
    assert run("truncate zip://a.shc::in.zip -k 1 -o unpacked.shc").status == 0
    with Path("in/a.shc").open("rb") as file:
        subprocess.run([*CODEC, "truncate", "-", "-k", "1", "-o", "redirected.shc", "-q"], stdin=file, check=True)
    assert mode("unpacked.shc") == mode("redirected.shc") == 0o600


def test_another_group_gains_no_access(tmp_path):
    write_atomically(tmp_path / "a", b"secret", readers=Readers(group=os.getegid() + 1))
    assert mode(tmp_path / "a") == 0o600


@pytest.mark.parametrize("replacing", [False, True])
def test_an_unfinished_file_is_private_too(tmp_path, replacing):
    if replacing:
        (tmp_path / "a").touch()
    script = (
        "import resource, signal; from codec.support.files import Readers, write_atomically;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3, 3));"
        "write_atomically('a', b'secret', overwrite=True, readers=Readers())"
    )
    subprocess.run([CODEC[0], "-B", "-c", script], cwd=tmp_path)  # it is killed in the middle of the write
    (unfinished,) = tmp_path.glob(".codec-*")
    assert (unfinished.read_bytes(), mode(unfinished)) == (b"sec", 0o600)
