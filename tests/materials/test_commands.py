import json
import shlex
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import codec
from codec.cli import main
from materials.scenes import LIGHTS, photographs, psnr, shade, write_rti


@pytest.fixture
def run(tmp_path, monkeypatch, capfd, rti_stream, btf_stream):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # the command lifts it
    Path("dome.shc").write_bytes(rti_stream)
    Path("hdr.shc").write_bytes(btf_stream)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        return capfd.readouterr()

    return run


def test_encode_inspect_truncate_and_rank(run):
    write_rti(Path("coin"), photographs(LIGHTS[::4]), LIGHTS[::4])
    quick = "--model material --set effort=0.003 --set width=4 --set coverage=1"
    assert "kept k=4 of 4 channels" in run(f"encode coin {quick}").err
    run("truncate coin.shc -k 2 -o two.shc")
    facts = json.loads(run("inspect two.shc --json").out)
    assert (facts["model"], facts["shape"], facts["k"], facts["model_channels"]) == ("material", [24, 32, 3], 2, 4)
    ranking = codec.Ranking.from_json(run(f"rank coin {quick} --json").out)
    np.testing.assert_allclose(-np.diff(ranking.errors), ranking.values, rtol=1e-3, atol=1e-8)


def test_render_writes_a_picture(run):
    run("render dome.shc --light 0.6 0 0.8")
    run("render dome.shc --light 0.6 0 0.8 -k 1 -o rough.png")
    whole, rough = (
        psnr(np.asarray(Image.open(name)) / 255, shade((0.6, 0, 0.8))) for name in ("dome.png", "rough.png")
    )
    assert whole > 38 > rough


def test_an_hdr_file_keeps_the_sources_units(run, btf_stream):
    run("render hdr.shc --light -1 0 1 --view 0 1 2 -o out.hdr")
    wanted = codec.decode(btf_stream).render((-1, 0, 1), (0, 1, 2))
    np.testing.assert_allclose(imagecodecs.rgbe_decode(Path("out.hdr").read_bytes()), wanted, atol=wanted.max() / 128)


@pytest.mark.parametrize("suffix", ["webp", "gif", "png"])
def test_a_sweep_goes_round_anticlockwise(run, suffix):
    run(f"render dome.shc --light 0.6 0 0.8 --sweep 4 -o turn.{suffix}")
    with Image.open(f"turn.{suffix}") as animation:
        assert animation.n_frames == 4
        animation.seek(1)
        assert psnr(np.asarray(animation.convert("RGB")) / 255, shade((0, 0.6, 0.8))) > 30


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("render absent.shc", "cannot read absent.shc"),
        ("render dome.shc -o hdr.shc", "already exists"),
        ("view dome.shc -o dome.shc --overwrite", "is the source"),
        ("view picture.shc", "is not a material"),
        ("render dome.shc --light 0 0 0", "light is zero"),
        ("render dome.shc --sweep 4 -o a.jpg", "an animation is one of"),
        ("render dome.shc --sweep 99999", "may have 3600 frames"),
        ("decode dome.shc", "try `codec render`"),
        ("decode dome.shc -o dome.png", "try `codec render`"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(run, rti_stream, line, cause):
    Path("picture.shc").write_bytes(replace(codec.inspect(rti_stream).header, model="image").to_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(line, status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_what_is_drawn_is_as_private_as_the_stream(run):
    Path("dome.shc").chmod(0o600)
    run("render dome.shc")
    run("view dome.shc")
    assert [Path(name).stat().st_mode & 0o777 for name in ("dome.png", "dome.html")] == [0o600, 0o600]
    assert "may be the original" in run("render dome.shc", status=1).err
