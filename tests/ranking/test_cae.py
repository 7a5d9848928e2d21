import json
import shlex

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import codec
from codec.adapter import networks
from codec.adapter.training import Binarise, Cut
from codec.cli import main
from codec.pictures.quality import psnr
from codec.registry import load_model
from codec_image.cae.model import CaeModel


@pytest.fixture(scope="module")
def stream(photo):
    return codec.encode(photo, model="cae")


@pytest.fixture
def folder(tmp_path, photo, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for number in range(2):
        Image.fromarray(photo[60 * number :][:32, 40:72]).save(f"in/{number}.png")
    return tmp_path / "in"


def test_quality_rises_with_k_and_the_coder_beats_raw_bits(photo, stream):
    qualities = [psnr(photo, codec.decode(stream, k=k, output="numpy")) for k in (1, 4, 8, 16, 22, 32)]
    assert (np.diff(qualities) > 0).all()
    assert qualities[4] > 26
    assert 8 * len(stream) / photo[..., 0].size < 1.8


def test_tiers_arrive_in_order(stream):
    assert [channel.id // 4 for channel in codec.inspect(stream).channels] == [place // 4 for place in range(32)]


def test_tiles_leave_no_seam(photo, stream, monkeypatch):
    whole, latents = codec.decode(stream, output="numpy"), load_model("cae").networks.encode(photo)
    monkeypatch.setattr(networks, "_TILE_PIXELS", 64)
    np.testing.assert_allclose(load_model("cae").networks.encode(photo), latents, atol=1e-4)
    np.testing.assert_allclose(codec.decode(stream, output="numpy"), whole, atol=1)


def test_the_papers_preset_has_its_size():
    with torch.device("meta"):
        pair = torch.nn.Sequential(*CaeModel.build(**CaeModel.presets["paper"]))
    assert round(sum(weight.numel() for weight in pair.parameters()) / 1e6, 2) == 2.24


def test_latents_are_random_and_cut_only_in_training():
    torch.manual_seed(0)
    layers, latents = torch.nn.Sequential(Binarise(CaeModel.binariser), Cut(4)), torch.full((2, 8, 9, 9), 0.2)
    draws = torch.stack([layers(latents) for _ in range(40)]).round()
    assert draws.unique().tolist() == [-1, 0, 1]
    present = draws[..., 0, 0] != 0
    assert (present[..., :4].all(2) | ~present[..., 4:].any(2)).all()
    assert layers.eval()(latents).round().unique().tolist() == [1]


def test_a_metric_of_the_users_ranks_the_same_channels(photo):
    def red_error(original, decoded):
        return np.square(np.asarray(original, float) - np.asarray(decoded))[..., 0].mean()

    streams = [codec.encode(photo[:16, :16], model="cae", metric=metric) for metric in ("mse", red_error)]
    assert streams[0] != streams[1]
    assert codec.decode(streams[0]) == codec.decode(streams[1])


@pytest.mark.parametrize(("options", "k"), [("--error 1", 1), ("--plain -k 7", 7)])
def test_width_command_takes_an_error_and_the_plain_method(folder, capsys, options, k):
    assert (
        main(f"width cae in {options} --steps 2 --samples 2 --set channels=8 --set width=4 --set crop=16".split()) == 0
    )
    assert f"{k} channels, which recovered" in capsys.readouterr().err


def test_width_command_writes_narrow_weights_that_encode(folder, capsys):
    command = shlex.split("width cae in -k 5 --steps 4 --samples 2 --set channels=8 --set width=4 --set crop=16")
    assert main(command) == 0
    stream = codec.encode("in/0.png", model="cae", weights="cae-width/weights.safetensors")
    assert codec.inspect(stream).k == 5
    with pytest.raises(codec.CodecError, match="other weights"):
        codec.decode(stream)
    assert main(command) == main(["width", "image", "in"]) == 1
    errors = capsys.readouterr().err
    assert "already exists" in errors
    assert "'image' cannot be pruned" in errors


@pytest.mark.parametrize("model", ["cae", "image"])
def test_rank_command_reports_on_a_folder(folder, capsys, model):
    assert main(["rank", "in", "--model", model, "--json"]) == 0
    ranking = codec.Ranking.from_json(capsys.readouterr().out)
    assert (ranking.samples, len(ranking)) == (2, 32)
    decoded = [codec.decode(codec.encode(path, model=model), output="numpy") for path in sorted(folder.iterdir())]
    errors = [np.square((np.asarray(Image.open(f"in/{n}.png"), float) - decoded[n]) / 255).mean() for n in range(2)]
    assert ranking.errors[-1] == pytest.approx(np.mean(errors), rel=0.01)


def test_rank_command_names_a_bad_picture(folder, capsys):
    (folder / "broken.png").write_bytes(b"text")
    assert main(["rank", "in"]) == 1
    assert "broken.png" in capsys.readouterr().err


def test_networks_of_another_architecture_are_not_exported():
    with pytest.raises(codec.CodecError, match="do not fit"):
        CaeModel.export(*CaeModel.build(8, 4, 1, 4), channels=8)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"colour": "1"}, "no setting 'colour'"),
        ({"preset": "huge"}, "no preset 'huge'"),
        ({"width": "2.5"}, "width must be a positive whole number"),
        ({"tier": "-1"}, "tier must be"),
        ({"preset": "paper"}, "train from scratch"),
    ],
)
def test_bad_training_settings(settings, cause):
    with pytest.raises(codec.CodecError, match=cause):
        CaeModel.trainee([], CaeModel.bundled_weights[0], settings)


def test_bad_weights_files(tmp_path):
    tensors = safetensors.torch.load_file(CaeModel.bundled_weights[0])

    def saved(tensors, **changes):
        description = {"architecture": {**CaeModel.architecture, **changes}, "tier": 4}
        return safetensors.torch.save(tensors, {"autoencoder": json.dumps(description)})

    files = {
        "header": b"text",
        "no autoencoder": safetensors.torch.save(tensors),
        "do not fit": saved(tensors, width=1024),
        "from 1 to 1024": saved(tensors, depth=10**9),
        "NaN": saved({name: tensor * torch.nan for name, tensor in tensors.items()}),
    }
    for cause, data in files.items():
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(codec.CodecError, match=f"not a weights file.*{cause}"):
            CaeModel(tmp_path / "bad")
