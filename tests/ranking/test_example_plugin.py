"""plugins/example is a distribution of its own: installed elsewhere, it works with the core as it is."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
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
GUIDE = (ROOT / "docs/plugins.md").read_text()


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
    model = (EXAMPLE / "codec_example/__init__.py").read_text()
    assert len(model.splitlines()) < 60
    assert model in GUIDE
    assert (EXAMPLE / "pyproject.toml").read_text() in GUIDE


def guide_steps(heading):
    """The arguments of each `codec` command in the guide's console blocks, from `heading` to the next of its rank."""
    section = GUIDE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0].replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^\$ codec (.*)$", section, re.MULTILINE)]


def register(folder, name, target, monkeypatch):
    (folder / "mine-1.dist-info").mkdir()
    (folder / "mine-1.dist-info/entry_points.txt").write_text(f"[codec.models]\n{name} = {target}\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))


def run_steps(steps, folder):
    assert steps
    script = "import json, sys, codec.cli; sys.exit(any(map(codec.cli.main, json.loads(sys.argv[1]))))"
    subprocess.run([sys.executable, "-c", script, json.dumps(steps)], cwd=folder, check=True)


def test_the_guides_steps_work_in_a_new_folder(tmp_path, monkeypatch, photo):
    for folder in ("my-plugin/codec_example", "photos"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(EXAMPLE / "codec_example/__init__.py", tmp_path / "my-plugin/codec_example")
    register(tmp_path / "my-plugin", "example", "codec_example:ExampleModel", monkeypatch)
    for name in ("photo.png", "photos/a.png"):
        Image.fromarray(photo[:40, :48]).save(tmp_path / name)
    steps = guide_steps("A picture model in five steps")
    run_steps([["2" if word == "3000" else word for word in step] for step in steps], tmp_path)
    assert Image.open(tmp_path / "small.png").size == (48, 40)


def test_the_guides_model_for_other_data_decodes_to_a_npy_file(tmp_path, monkeypatch):
    module = next(block for block in GUIDE.split("```") if "class SpectraModel" in block).removeprefix("python")
    (tmp_path / "codec_spectra.py").write_text(module)
    register(tmp_path, "spectra", "codec_spectra:SpectraModel", monkeypatch)
    random = np.random.default_rng(0)
    np.save(tmp_path / "cube.npy", cube := random.random((10, 12, 3)) @ random.random((3, 30)))
    run_steps(guide_steps("A model for other data"), tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "restored.npy"), cube, atol=0.02)


def test_the_guide_lists_the_modules_that_the_linter_allows():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rules = next(contract["allowed_imports"] for contract in contracts if contract["type"] == "forbidden")
    rows = re.findall(r"^\| (`codec.*?) \|", GUIDE.partition("## What a plugin may import")[2], re.MULTILINE)
    assert {rule.partition("-> ")[2] for rule in rules} == set(re.findall(r"`(.*?)`", " ".join(rows)))
