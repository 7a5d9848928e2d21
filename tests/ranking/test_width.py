import numpy as np
import pytest
import torch
from torch import nn

import codec
from ranking.networks import Lit, mlp, random


def low_rank(samples=256):
    """Twelve columns that three numbers explain."""
    return random(samples, 3) @ random(3, 12, seed=2)


def test_it_trains_wide_prunes_trains_on_and_writes_the_plots(tmp_path):
    encoder, decoder, data = mlp(12, 8), mlp(8, 12), low_rank()
    before = encoder[0].weight.clone()
    found = codec.find_width(encoder, decoder, data, steps=300, k=3, learning_rate=0.03, folder=tmp_path)
    assert found.encoder(data).shape == (256, 3)
    assert (found.decoder(found.encoder(data)) - data).square().mean() < 0.01 * data.var()
    assert found.ranking.errors[3] > 10 * found.losses[-1]  # the second half repaired the cut
    assert found.wide[0](data).shape == (256, 8)
    assert torch.equal(encoder[0].weight, before)
    assert {path.name for path in tmp_path.iterdir()} == {"ranking.json", "ranking.png", "training.png"}
    assert codec.Ranking.from_json((tmp_path / "ranking.json").read_text()).order.tolist() == [*found.ranking.order]


def test_coverage_chooses_k_with_targets_inputs_and_a_loss():
    inputs = {"light": random(256, 3, seed=3), "view": random(256, 3, seed=4)}
    options = {"inputs": inputs, "loss": nn.L1Loss(), "steps": 10, "coverage": 0.6, "tolerance": 0.2}
    found = codec.find_width(mlp(12, 6), Lit(6), low_rank(), low_rank()[:, :3], **options)
    assert found.k == found.ranking.k_for(0.6) == found.decoder.first.in_features - 3 < 6


def test_the_papers_game_can_rank():
    data = low_rank()
    found = codec.find_width(mlp(12, 4), mlp(4, 12), data, steps=2, k=2, game="output")
    expected = codec.rank(found.wide[1], found.wide[0](data), game="output", estimator="exact")
    np.testing.assert_allclose(found.ranking.values, expected.values, rtol=0.1)


def test_an_interrupted_run_goes_on_to_the_same_result(tmp_path):
    data, calls = low_rank(), []

    def draw(count, generator):
        calls.append(count)
        if len(calls) == 16:
            raise KeyboardInterrupt
        return data[generator.integers(len(data), size=count)]

    def find(folder):
        return codec.find_width(mlp(12, 8), mlp(8, 12), draw, steps=20, k=3, samples=32, folder=folder)

    with pytest.raises(KeyboardInterrupt):
        find(tmp_path)
    with pytest.raises(codec.CodecError, match="another run"):
        codec.find_width(mlp(12, 8), mlp(8, 12), 2 * data, steps=20, k=3, samples=32, folder=tmp_path)
    resumed, whole = find(tmp_path), find(None)
    assert np.isnan(resumed.losses[[0, 10]]).all()
    torch.testing.assert_close(resumed.decoder.state_dict(), whole.decoder.state_dict())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 3, "coverage": 0.9}, "not both"),
        ({"k": 9}, "from 1 to 8"),
        ({"coverage": 95}, "coverage"),
        ({"learning_rate": -1}, "learning rate"),
        ({"data": low_rank(0)}, "no samples"),
        ({"data": low_rank() / 0}, "NaN or infinity in the data"),
        ({"data": random(9, 11)}, r"no latents for a batch of shape \(8, 11\)"),
        ({"decoder": mlp(8, 5)}, r"output has the shape \(5,\)"),
        ({"decoder": nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 12))}, "cannot be pruned"),
    ],
)
def test_bad_input_is_refused_before_training(change, cause):
    with pytest.raises(codec.CodecError, match=cause):
        codec.find_width(**{"encoder": mlp(12, 8), "decoder": mlp(8, 12), "data": low_rank(), "steps": 10**9} | change)
