import sys

import pytest

import codec


@pytest.fixture(scope="session")
def stream(photo):
    return codec.encode(photo)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution of one module, whose object `Plugin` is registered as a model."""
    modules = []

    def install(distribution, model, source, more_entry_points=""):
        folder = tmp_path / distribution
        notes = folder / f"{distribution}-1.0.dist-info"
        notes.mkdir(parents=True)
        (notes / "entry_points.txt").write_text(f"[codec.models]\n{model} = {distribution}:Plugin\n{more_entry_points}")
        (notes / "METADATA").write_text(f"Name: {distribution}\n")
        (folder / f"{distribution}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        modules.append(distribution)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def stripes(install):
    install("stripes_plugin", "stripes", "from core.toys import Stripes as Plugin")
