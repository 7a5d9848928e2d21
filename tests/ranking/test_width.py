from itertools import cycle

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, SubsetRandomSampler, TensorDataset

import codec
from ranking import models
from ranking.networks import Lit, mlp, random


def low_rank(samples=256):
    """Twelve columns that three numbers explain."""
    return random(samples, 3) @ random(3, 12, seed=2)


def test_it_trains_wide_prunes_trains_on_and_writes_the_plots(tmp_path):
    encoder, decoder, data = mlp(12, 8), mlp(8, 12), low_rank()
    before = encoder[0].weight.clone()
    found = codec.find_width(
        encoder, decoder, data, steps=300, k=3, learning_rate=0.03, concentrate=False, folder=tmp_path
    )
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
    found = codec.find_width(mlp(12, 4), mlp(4, 12), data, steps=2, k=2, game="output", concentrate=False)
    expected = codec.rank(found.wide[1], found.wide[0](data), game="output", estimator="exact")
    np.testing.assert_allclose(found.ranking.values, expected.values, rtol=0.1)


def test_an_interrupted_run_goes_on_to_the_same_result(tmp_path):
    data, calls = low_rank(), []

    def draw(count, generator):
        calls.append(count)
        if len(calls) == 18:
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
        ({"k": 3, "coverage": 0.9}, "only one of"),
        ({"k": 9}, "from 1 to 8"),
        ({"error": "small"}, "the error must be a number"),
        ({"penalty": lambda latents: latents.kl()}, "the penalty must give a tensor"),
        ({"axis": 2}, "axis 2"),
        ({"data": TensorDataset(low_rank(0))}, "no samples"),
        ({"data": TensorDataset(low_rank()), "targets": 1}, "no part 1"),
        ({"data": TensorDataset(low_rank()), "targets": low_rank()}, "name parts of its items"),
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


@pytest.mark.parametrize("start", [8, 48])
def test_the_width_does_not_follow_the_start(start):
    data = random(512, 4) @ torch.linalg.qr(random(12, 4, seed=2)).Q.T + 2
    assert codec.find_width(mlp(12, start), mlp(start, 32, 12), data, steps=400, learning_rate=0.03).k == 4


def test_the_plain_method_spreads_over_the_channels_and_keeps_the_order_by_value():
    found = codec.find_width(mlp(12, 48), mlp(48, 32, 12), low_rank(), steps=200, concentrate=False)
    assert found.k > 12
    assert found.ranking.order.tolist() == np.argsort(-found.ranking.values).tolist()


def test_an_accepted_error_chooses_k():
    data = random(512, 4) * torch.tensor([2, 1, 0.3, 0.01]) @ torch.linalg.qr(random(12, 4, seed=2)).Q.T
    found = codec.find_width(mlp(12, 8), mlp(8, 12), data, steps=400, learning_rate=0.05, error=0.001)
    assert found.k == 3
    assert (found.decoder(found.encoder(data)) - data).square().mean() < 0.001


def divergence(mean, log_variance):
    return (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2


PENALTIES = {
    "TwoHeads": lambda pair: divergence(*pair),
    "AlwaysSampling": lambda three: divergence(*three[:2]),
    "Distributions": lambda normal: divergence(normal.mean, normal.variance.log()),
    "OneHead": lambda parts: divergence(parts["mu"], parts["logvar"]),
    "SideBySide": lambda both: divergence(*both.chunk(2, 1)),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_a_vae_is_trained_on_samples_and_under_its_penalty(name):
    torch.manual_seed(0)
    model, data, penalty = getattr(models, name)(), low_rank(), PENALTIES[name]
    found = codec.find_width(model.encode, model.decode, data, steps=160, k=3, penalty=lambda code: penalty(code) / 20)
    type(model)(latent=3).load_state_dict(found.decoder.__self__.state_dict())
    assert found.encoder.__self__ is found.decoder.__self__
    # Without the penalty the spreads would vanish, and without sampling the means would.
    assert 2 < penalty(found.encoder(data)).mean() < 8


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_trained_in_full_and_given_back_as_it_came(dtype):
    data = low_rank().to(dtype)
    found = codec.find_width(mlp(12, 6).to(dtype), mlp(6, 12).to(dtype), data, steps=300, k=3)
    assert {weight.dtype for each in (found.encoder, found.decoder, *found.wide) for weight in each.parameters()} == {
        dtype
    }
    assert (found.decoder(found.encoder(data)) - data).square().mean() < 0.02 * data.var()


def test_channels_last():
    model, data = models.Transformer(), random(32, 10, 12)
    found = codec.find_width(model.encode, model.decode, data, axis=-1, steps=4, k=2, tolerance=0.2)
    assert found.encoder(data).shape == (32, 10, 2)


class Items(Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        return {"label": index % 2, "name": "a", "image": low_rank()[index].numpy()}


class Endless(IterableDataset):
    def __iter__(self):
        return cycle(low_rank())


def loader_of_a_part():
    """The rest of its data set would stop the run."""
    data = torch.cat([low_rank() / 0, low_rank()])
    return DataLoader(TensorDataset(data), batch_size=32, sampler=SubsetRandomSampler(range(256, 512)))


@pytest.mark.parametrize(
    "data",
    [
        lambda: TensorDataset(low_rank(), torch.arange(256)),
        lambda: DataLoader(TensorDataset(low_rank()), batch_size=50, shuffle=True),
        lambda: DataLoader(Endless(), batch_size=50),
        loader_of_a_part,
        Items,
        Endless,
    ],
)
def test_data_sets_and_loaders(data):
    found = codec.find_width(
        mlp(12, 6), mlp(6, 12), data(), steps=80, k=3, samples=64, batch_size=16, learning_rate=0.05
    )
    assert (found.decoder(found.encoder(low_rank())) - low_rank()).square().mean() < 0.1 * low_rank().var()


def test_a_data_sets_items_hold_the_targets_and_inputs():
    data, options = low_rank(), {"steps": 6, "k": 3, "samples": 32, "tolerance": 0.2}
    light, view = random(256, 3, seed=3), random(256, 3, seed=4)
    runs = [
        codec.find_width(mlp(12, 6), mlp(6, 12), data, -data, **options),
        codec.find_width(mlp(12, 6), mlp(6, 12), TensorDataset(data, -data), **options),
        codec.find_width(mlp(12, 6), Lit(6), data, data[:, :3], inputs=[light, view], **options),
        codec.find_width(
            mlp(12, 6), Lit(6), TensorDataset(data, light, view, data[:, :3]), 3, inputs=[1, 2], **options
        ),
    ]
    np.testing.assert_allclose([run.losses for run in runs[::2]], [run.losses for run in runs[1::2]], rtol=1e-5)
