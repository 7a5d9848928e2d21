"""Ranking, pruning, saving and reloading the autoencoders that people have."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import codec
from codec.networks.outputs import decoded_in, latents_in
from ranking import models
from ranking.networks import conv_decoder, masked, mlp, random

pytestmark = pytest.mark.filterwarnings("error::codec.CodecWarning")

OWN = ["TwoHeads", "Sampling", "AlwaysSampling", "Distributions", "OneHead", "Interleaved", "SideBySide", "Transformer"]
RELOAD = """
import sys, pathlib, torch, diffusers, models
from safetensors.torch import load_file, save_file

sys.modules["codec"] = None
for folder in pathlib.Path(sys.argv[1]).iterdir():
    pictures = load_file(folder / "input")["data"]
    if folder.name.startswith("Autoencoder"):
        model = getattr(diffusers, folder.name).from_pretrained(folder, low_cpu_mem_usage=False)
        code = model.encode(pictures)[0]
        latents = code.mode() if folder.name == "AutoencoderKL" else code
        decoded = model.decode(latents).sample
    else:
        model = getattr(models, folder.name)(latent=3).eval()
        model.load_state_dict(load_file(folder / "weights"))
        latents = model.encode(pictures)[0] if folder.name == "TwoHeads" else model.encode(pictures)
        decoded = model.decode(latents) if folder.name == "TwoHeads" else model.decode(latents)[0]
    save_file({"latents": latents.contiguous(), "decoded": decoded.contiguous()}, folder / "output")
"""


def built(name):
    """A model, data for it, and the axis of its channels."""
    torch.manual_seed(0)
    if name == "Transformer":
        return models.Transformer().eval(), random(16, 10, 12), -1
    if name in OWN:
        return getattr(models, name)().eval(), random(16, 12), 1
    diffusers = pytest.importorskip("diffusers")
    if name == "AutoencoderKL":
        blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
        scales = {"latents_mean": [0.0, 0.1, 0.2, 0.3], "latents_std": [1.0, 2.0, 3.0, 4.0]}
        model = diffusers.AutoencoderKL(block_out_channels=(4, 8), norm_num_groups=2, **blocks, **scales)
    else:
        sizes = {"encoder_block_out_channels": (8, 8), "decoder_block_out_channels": (8, 8)}
        model = diffusers.AutoencoderTiny(num_encoder_blocks=(1, 1), num_decoder_blocks=(1, 1), **sizes)
    return model.eval(), random(4, 3, 20, 20), 1


def encoded(model, data):
    latents = latents_in(model.encode(data)).detach()
    return latents.chunk(2, 1)[0] if isinstance(model, models.SideBySide) else latents


def masked_original(model, latents, ranking, k, axis):
    """The kept latents, and what the wide model makes of them with the others at the baseline."""
    bottleneck, kept = ranking.bottleneck, ranking.kept(k)
    rotation = torch.eye(len(ranking)) if bottleneck.rotation is None else torch.tensor(bottleneck.rotation).float()
    rotated = latents.movedim(axis, -1) @ rotation.T
    levels = torch.tensor(bottleneck.baseline).float().flatten().expand_as(rotated).clone()
    levels[..., kept] = rotated[..., kept]
    decoded = decoded_in(model.decode((levels @ rotation).movedim(-1, axis).contiguous()))
    return rotated[..., kept].movedim(-1, axis), decoded.detach()


def ranked(name, **options):
    model, data, axis = built(name)
    latents = encoded(model, data)
    ranking = codec.rank(model.decode, latents, data, axis=axis, max_orders=16, measured=16, **options)
    return model, data, ranking, masked_original(model, latents, ranking, 3, axis)


@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize("name", OWN)
def test_methods_come_back_as_those_of_one_narrower_copy(name, rotate):
    model, data, ranking, (latents, decoded) = ranked(name, rotate=rotate)
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    encode, decode = codec.prune(model.encode, model.decode, codec.Ranking.from_json(ranking.to_json()), k=3)
    narrow = decode.__self__
    assert encode.__self__ is narrow is not model and encode.__func__ is type(model).encode
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    rebuilt = type(model)(latent=3).eval()
    rebuilt.load_state_dict(narrow.state_dict())
    for each in (narrow, rebuilt):
        torch.testing.assert_close(encoded(each, data), latents)
        torch.testing.assert_close(decoded_in(each.decode(latents)), decoded)
    assert encoded(narrow.train(), data).shape == latents.shape


def test_pruned_models_reload_in_a_process_without_this_package(tmp_path):
    expected = {}
    for name in ("AutoencoderKL", "AutoencoderTiny", "TwoHeads", "Transformer"):
        model, data, ranking, expected[name] = ranked(name, baseline="neutral" if name == "AutoencoderKL" else None)
        narrow = codec.prune(model.encode, model.decode, ranking, k=3)[1].__self__
        (folder := tmp_path / name).mkdir()
        save_file({"data": data}, folder / "input")
        narrow.save_pretrained(folder) if hasattr(narrow, "config") else save_file(
            narrow.state_dict(), folder / "weights"
        )
    subprocess.run([sys.executable, "-c", RELOAD, tmp_path], cwd=Path(__file__).parent, check=True)
    for name, (latents, decoded) in expected.items():
        found = load_file(tmp_path / name / "output")
        torch.testing.assert_close(found, {"latents": latents, "decoded": decoded}, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rotate", [False, True])
def test_a_vae_of_diffusers_is_exact_at_any_baseline_and_says_when_that_takes_a_hook(rotate):
    model, data, ranking, (latents, decoded) = ranked("AutoencoderKL", rotate=rotate)
    with pytest.warns(codec.CodecWarning, match="decoder.conv_in.*hook.*neutral.*hook=False"):
        narrow = codec.prune(model.encode, model.decode, ranking, k=3)[1].__self__
    torch.testing.assert_close(narrow.encode(data).latent_dist.mode(), latents)
    torch.testing.assert_close(narrow.decode(latents).sample, decoded, rtol=1e-4, atol=1e-4)
    type(model).from_config(narrow.config).load_state_dict(narrow.state_dict())
    assert model.config.latent_channels == 4
    if not rotate:
        assert narrow.config.latents_std == [channel + 1.0 for channel in ranking.kept(3)]


def test_without_a_hook_only_the_border_differs():
    decoder, latents = conv_decoder(6), random(4, 6, 12, 12)
    ranking = codec.rank(decoder, latents, baseline=0.5, max_orders=8)
    narrow = codec.prune(None, decoder, ranking, k=3, hook=False)[1]
    (rebuilt := conv_decoder(3)).load_state_dict(narrow.state_dict())
    difference = rebuilt(latents[:, ranking.kept(3)]) - decoder(masked(latents, ranking.kept(3), 0.5))
    assert not narrow[0]._forward_hooks
    assert difference[..., 6:-6, 6:-6].abs().max() < 1e-6 < difference.abs().max()


def test_the_neutral_baseline_is_zero_where_no_other_helps():
    decoder = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Unflatten(1, (8, 2, 2)), nn.Conv2d(8, 3, 3, padding=1))
    assert not codec.rank(decoder, random(4, 4), baseline="neutral", max_orders=8).bottleneck.baseline.any()


def test_all_channels_of_two_heads_can_be_rotated():
    model, data, ranking, _ = ranked("SideBySide", rotate=True)
    narrow = codec.prune(model.encode, model.decode, ranking, k=6)[1].__self__
    torch.testing.assert_close(narrow.decode(encoded(narrow, data)), model.decode(encoded(model, data)))


def test_an_encoder_of_one_size_goes_with_a_decoder_of_any():
    model, data, _ = built("Transformer")
    decoder, latents = mlp(6, 12), model.encode(data)
    ranking = codec.rank(decoder, latents, axis=-1, max_orders=8)
    encode, _ = codec.prune(model.encode, decoder, ranking, k=2)
    torch.testing.assert_close(encode(data), latents[..., ranking.kept(2)])


def test_a_number_for_each_channel_is_cut_with_them():
    class Scaled(models.TwoHeads):
        def __init__(self, latent=6):
            super().__init__(latent)
            self.register_buffer("scale", torch.linspace(1, 2, latent))

        def decode(self, z):
            return super().decode(z * self.scale)

    model, latents = Scaled(), random(8, 6)
    ranking = codec.rank(model.decode, latents)
    decode = codec.prune(model.encode, model.decode, ranking, k=2)[1]
    torch.testing.assert_close(decode(latents[:, ranking.kept(2)]), model.decode(masked(latents, ranking.kept(2))))
    Scaled(2).load_state_dict(decode.__self__.state_dict())


@pytest.mark.parametrize("estimator", ["sampler", "exact", "dasp"])
def test_any_axis_gives_the_same_ranking(estimator):
    decoder, latents, levels = mlp(5, 8, 3), random(6, 4, 5), [0.0, 1, 2, 3, 4]
    options = {"estimator": estimator, "baseline": levels, "max_orders": 40}
    last = codec.rank(decoder, latents, axis=-1, **options)
    first = codec.rank(lambda z: decoder(z.mT), latents.mT, **options)
    np.testing.assert_allclose(last.values, first.values, rtol=1e-4)
    np.testing.assert_allclose(last.errors, first.errors, atol=1e-6)


def test_channels_last_are_noticed_when_no_axis_is_given():
    decoder = mlp(12, 16, 5)
    with pytest.warns(codec.CodecWarning, match="axis=-1"):
        ranking = codec.rank(decoder, random(8, 7, 12))
    with pytest.raises(codec.CodecError, match="axis=-1"):
        codec.prune(None, decoder, ranking, 3)


def test_what_an_encoder_returns_serves_as_latents():
    model, data, _ = built("OneHead")
    whole, means = (codec.rank(model.decode, each, data) for each in (model.encode(data), model.encode(data)["mu"]))
    assert whole.to_json() == means.to_json()


def test_a_module_behind_a_method_is_ranked_in_evaluation_mode():
    model, data, _ = built("Transformer")
    latents = model.encode(data)
    expected = codec.rank(model.decode, latents, axis=2, max_orders=8).values
    assert codec.rank(model.train().decode, latents, axis=2, max_orders=8).values.tolist() == expected.tolist()
    assert model.training


def test_rotating_finds_the_rank_of_a_pair_that_is_already_trained():
    data, spread = random(200, 3) @ random(3, 12, seed=2) + 5, torch.linalg.qr(random(12, 12, seed=3)).Q
    encoder, decoder = nn.Linear(12, 12, bias=False), nn.Linear(12, 12)
    encoder.weight.data, decoder.weight.data, decoder.bias.data = spread, spread.T, torch.zeros(12)
    assert codec.rank(decoder, encoder(data), data, baseline="mean").k_for(0.99) > 8
    ranking = codec.rank(decoder, encoder(data), data, rotate=True)
    pair = nn.Sequential(*codec.prune(encoder, decoder, ranking, coverage=0.99))
    assert pair[0].out_features == 3
    torch.testing.assert_close(pair(data), data, rtol=0, atol=1e-4)
    whole = nn.Sequential(*codec.prune(encoder, decoder, ranking, k=12))
    assert whole[0](data).std(0)[3:].max() < 1e-4


@pytest.mark.parametrize("side", [0, 1])
def test_latents_that_pass_an_activation_cannot_be_rotated(side):
    pair = [mlp(12, 6), mlp(6, 12)]
    pair[side].insert(1 - side, nn.Tanh())
    with pytest.raises(codec.CodecError, match=r"rotating needs latents that.*Tanh"):
        codec.prune(*pair, codec.rank(pair[1], random(20, 6), rotate=True), k=2)
