import shlex
from types import SimpleNamespace

import pytest
from PIL import Image

import codec
from codec.cli import main
from pipeline.helpers import TOYS


@pytest.fixture
def toys(monkeypatch):
    """Install the models `planes` and `listing` and the command `greet`."""
    monkeypatch.syspath_prepend(TOYS)


@pytest.fixture
def run(capfdbinary, monkeypatch, tmp_path, toys):
    """Runs a command line in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        out, err = capfdbinary.readouterr()
        return SimpleNamespace(status=status, out=out, err=err.decode())

    return run


@pytest.fixture
def folder(tmp_path, photo):
    """`in/`, with four different pictures in a tree."""
    for index, name in enumerate(["a.png", "a.jpg", "deep/er/b.TIF", "deep/c é [1].webp"]):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo[10 * index :][:40, : 32 + index]).save(path)
    return tmp_path / "in"


@pytest.fixture
def many(tmp_path, photo):
    """`in/`, with twenty pictures."""
    (tmp_path / "in").mkdir()
    for index in range(20):
        Image.fromarray(photo[index:][:24, :24]).save(tmp_path / f"in/{index}.png")
    return tmp_path / "in"


@pytest.fixture(scope="session")
def stream(photo):
    return codec.encode(photo)
