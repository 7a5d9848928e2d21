"""plugins/example is a distribution of its own: installed elsewhere, it works with the core as it is."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import codec
from codec.cli import main
from codec.pictures.quality import psnr
from codec.testing import check_model

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "plugins" / "example"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, scratch / "source")  # building writes beside the source
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", scratch / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    shutil.rmtree(source)
    return scratch / "site"


@pytest.fixture
def installed(site, monkeypatch, tmp_path, photo):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    Image.fromarray(photo).save("in/photo.png")


def test_the_commands_work_on_it(installed, capsys, photo):
    assert main(["models"]) == 0
    assert "Five bits a channel" in capsys.readouterr().out
    for line in ("encode in/photo.png --model example -o a.shc", "truncate a.shc -k 6 -o b.shc", "decode a.shc"):
        assert main(line.split()) == 0
    assert main(["decode", "b.shc"]) == 0
    whole, cut = (psnr(photo, np.asarray(Image.open(name))) for name in ("a.png", "b.png"))
    assert 20 < cut < whole
    assert main(["rank", "in", "--model", "example", "-o", "report"]) == 0
    assert "Ranking of 24 channels" in capsys.readouterr().out
    assert Path("report/ranking.png").exists()


def test_it_conforms(installed):
    check_model("example")


def test_the_rate_distortion_benchmark_measures_it(installed, site, tmp_path):
    arguments = [tmp_path / "in", "--model", "example", "--output", tmp_path, "--psnr-only", "--peers"]
    environment = {**os.environ, "PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "benchmarks.image.rate_distortion", *arguments]
    subprocess.run(command, check=True, cwd=ROOT, env=environment)
    assert json.loads(Path("rate-distortion-in-example.json").read_text())["channels"]["k=24"]["PSNR"] > 25


def test_without_it_decoding_names_the_missing_model(site, monkeypatch, photo):
    if "example" in codec.models():
        pytest.skip("the example is installed in this environment")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        stream = codec.encode(photo, model="example")
    assert codec.inspect(codec.truncate(stream, k=3)).k == 3
    with pytest.raises(codec.CodecError, match="the model 'example' is not installed"):
        codec.decode(stream)


def test_the_guide_shows_it_whole_and_it_is_short():
    model, guide = (EXAMPLE / "codec_example/__init__.py").read_text(), (ROOT / "docs/plugins.md").read_text()
    assert len(model.splitlines()) < 60
    assert model in guide
    assert (EXAMPLE / "pyproject.toml").read_text() in guide
