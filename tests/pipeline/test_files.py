import os
import stat
import subprocess
import sys

import pytest

from codec import CodecError
from codec.support.files import write_atomically
from pipeline.helpers import tree


def test_a_file_is_replaced_only_on_request_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "new" / ("n" * 255)
    write_atomically(path, b"one")
    path.chmod(0o600)
    with pytest.raises(CodecError, match="already exists"):
        write_atomically(path, b"two")
    assert list(tree(tmp_path).values()) == [b"one"]
    write_atomically(path, b"two", overwrite=True)
    assert list(tree(tmp_path).values()) == [b"two"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"data")
    assert (tmp_path / "file").read_bytes() == b"data"
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"data")
        assert reader.read() == b"data"


def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    script = (
        "import resource; from codec.support.files import write_atomically;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_atomically('a', bytes(5000), overwrite=True)"
    )
    result = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "CodecError: cannot write a: File too large" in result.stderr
    assert tree(tmp_path) == {"a": b"old"}
