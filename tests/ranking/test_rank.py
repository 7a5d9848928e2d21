import copy
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import codec
from codec.networks.games import LossGame
from codec.networks.task import Task
from codec.shapley.precedence import PartialOrder
from codec.shapley.sampler import sample
from ranking.networks import Lit, conv_decoder, masked, mlp, random

ESTIMATORS = ["sampler", "exact", "dasp"]
seeds = st.integers(0, 10_000)


def mse(outputs, targets):
    return float((outputs.detach() - targets).square().mean())


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (1, {}),
        (40, {}),
        (3000, {}),
        (40, {"game": "output"}),
        (40, {"precedence": [(0, 2), (1, 2), (1, 3), (4, 5)]}),
    ],
)
def test_sampler_agrees_with_exact_within_its_error_bars(samples, options):
    decoder, latents, targets = mlp(6, 16, 4), 3 * random(samples, 6), random(samples, 4, seed=2)
    exact = codec.rank(decoder, latents, targets, estimator="exact", **options).values
    runs = [codec.rank(decoder, latents, targets, tolerance=0, max_orders=600, seed=s, **options) for s in range(20)]
    scores = np.array([(run.values - exact) / run.stderr for run in runs])
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.35  # the bars are neither too short nor too long
    assert np.abs(scores).max() < 4.5


def test_the_smallest_budget_always_draws_a_sample():
    game = LossGame(Task(mlp(2, 3).requires_grad_(False), random(8, 2), None), PartialOrder(2))
    assert {sample(game, tolerance=0, max_orders=4, seed=seed).orders for seed in range(300)} == {4}


def test_sampler_stops_at_one_percent():
    decoder, latents = mlp(8, 32, 4), 3 * random(500, 8)
    ranking, exact = codec.rank(decoder, latents), codec.rank(decoder, latents, estimator="exact")
    assert 0.005 < ranking.relative_error <= 0.01
    assert np.linalg.norm(ranking.values - exact.values) < 0.02 * np.linalg.norm(exact.values)


def test_exact_agrees_with_captum():
    captum = pytest.importorskip("captum.attr")
    decoder, latents, targets = mlp(5, 16, 4), random(7, 5), random(7, 4, seed=2)
    theirs = captum.ShapleyValues(lambda z: -(decoder(z) - targets).square().mean(1)).attribute(latents, baselines=0.3)
    ours = codec.rank(decoder, latents, targets, baseline=0.3, estimator="exact")
    np.testing.assert_allclose(ours.values, theirs.mean(0), atol=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(seed=seeds, dead=st.integers(0, 3))
def test_null_player(estimator, seed, dead):
    decoder = mlp(4, 8, 3, seed=seed).double()
    decoder[0].weight.data[:, dead] = 0
    assert abs(codec.rank(decoder, random(9, 4, seed=seed), estimator=estimator, max_orders=40).values[dead]) < 1e-12


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(seed=seeds)
def test_symmetry(estimator, seed):
    decoder, latents = mlp(4, 8, 3, seed=seed).double(), random(9, 4, seed=seed)
    decoder[0].weight.data[:, 1], latents[:, 1] = decoder[0].weight.data[:, 0], latents[:, 0]
    ranking = codec.rank(decoder, latents, estimator=estimator, tolerance=0, max_orders=200)
    assert abs(ranking.values[0] - ranking.values[1]) <= 4 * np.nansum(ranking.stderr[:2]) + 1e-12


@pytest.mark.parametrize("estimator", ["sampler", "exact"])
@given(seed=seeds, samples=st.sampled_from([1, 5, 300]), channels=st.integers(1, 5))
def test_efficiency_even_where_samples_go_unseen(estimator, seed, samples, channels):
    decoder, latents, targets = mlp(channels, 8, 3, seed=seed), random(samples, channels), random(samples, 3, seed=seed)
    ranking = codec.rank(decoder, latents, targets, estimator=estimator, max_orders=100)
    empty, full = mse(decoder(0 * latents), targets), mse(decoder(latents), targets)
    assert ranking.values.sum() == pytest.approx(empty - full, abs=1e-5)
    assert ranking.errors[[0, -1]] == pytest.approx([empty, full], abs=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(seed=seeds, rows=st.integers(6, 20), columns=st.integers(2, 6))
def test_theorem_1_the_shapley_order_is_that_of_the_singular_values(estimator, seed, rows, columns):
    matrix = random(rows, columns, seed=seed).double()
    u, singular, v = torch.linalg.svd(matrix, full_matrices=False)
    shuffle = np.random.default_rng(seed).permutation(columns)
    ranking = codec.rank(lambda z: z @ v[shuffle], (u * singular)[:, shuffle], matrix, estimator=estimator)
    assert shuffle[ranking.order].tolist() == list(range(columns))
    np.testing.assert_allclose(ranking.values, singular[shuffle] ** 2 / matrix.numel(), atol=1e-12)
    best = [float(singular[k:].square().sum()) / matrix.numel() for k in range(columns + 1)]
    np.testing.assert_allclose(ranking.errors, best, atol=1e-12)


def test_one_seed_gives_one_ranking_even_with_a_random_decoder():
    network, latents = mlp(8, 16, 4), random(50, 8)
    first, again, other = (
        codec.rank(lambda z: network(z + 0.01 * torch.randn_like(z)), latents, seed=seed, max_orders=200)
        for seed in (3, 3, 4)
    )
    assert first.to_json() == again.to_json() != other.to_json()


def test_192_channels_finish_with_error_bars_a_dead_channel_and_twins():
    decoder, latents = mlp(192, 32, 8), random(256, 192)
    decoder[0].weight.data[:, 7] = 0
    decoder[0].weight.data[:, 1], latents[:, 1] = decoder[0].weight.data[:, 0], latents[:, 0]
    ranking = codec.rank(decoder, latents, tolerance=0.05)
    assert ranking.relative_error <= 0.05
    assert np.delete(ranking.stderr, 7).min() > 0
    assert abs(ranking.values[7]) < 1e-8
    assert abs(ranking.values[0] - ranking.values[1]) < 4 * ranking.stderr[:2].sum()


@pytest.mark.parametrize("game", ["loss", "output"])
@pytest.mark.parametrize("batch_size", [1, 3, 7])
def test_batch_size_bounds_each_call_and_changes_nothing(game, batch_size):
    decoder, latents, largest = conv_decoder(4), random(3, 4, 5, 6), []
    expected = codec.rank(decoder, latents, game=game, max_orders=12)
    decoder.register_forward_pre_hook(lambda _, args: largest.append(len(args[0])))
    ranking = codec.rank(decoder, latents, game=game, max_orders=12, batch_size=batch_size)
    np.testing.assert_allclose(ranking.values, expected.values, rtol=1e-4)
    assert max(largest[1:]) <= batch_size  # after the trial run


def test_errors_are_measured_with_inputs_loss_and_baseline():
    decoder, latents, light, view, targets = Lit(5), random(30, 5), *(random(30, 3, seed=s) for s in (2, 3, 4))
    options = {"inputs": (light, view), "baseline": "mean", "estimator": "exact"}
    ranking = codec.rank(decoder, latents, targets, loss=lambda output, target: (output - target).abs(), **options)
    for k in range(1, 6):
        output = decoder(masked(latents, ranking.kept(k), latents.mean(0)), light, view).detach()
        assert ranking.errors[k] == pytest.approx(float((output - targets).abs().mean()))
    averaged = codec.rank(decoder, latents.double().numpy(), targets.numpy(), loss=nn.L1Loss(), **options)
    np.testing.assert_allclose(averaged.values, ranking.values, atol=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_papers_game_on_a_linear_decoder_with_groups(estimator):
    decoder, latents, groups = nn.Linear(5, 4), random(12, 5), [[0, 3], [1], [4, 2]]
    expected = [float((latents[:, g] @ decoder.weight.data[:, g].T).abs().sum(1).mean()) for g in groups]
    ranking = codec.rank(decoder, latents, groups=groups, game="output", estimator=estimator)
    np.testing.assert_allclose(ranking.values, expected, rtol=1e-5)


def test_order_respects_precedence():
    ranking = codec.rank(lambda z: z, torch.tensor([[1.0, 9, 2]]), precedence=[(0, 1)])
    assert ranking.order.tolist() == [0, 1, 2]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_modules_data_and_random_state_are_left_as_found(estimator):
    decoder = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    decoder[4].eval()
    latents, state, generator = (
        random(10, 4).requires_grad_(),
        copy.deepcopy(decoder.state_dict()),
        torch.get_rng_state(),
    )
    codec.rank(decoder, latents, estimator=estimator, max_orders=40)
    assert [layer.training for layer in decoder] == [True, True, True, True, False]
    torch.testing.assert_close(decoder.state_dict(), state, rtol=0, atol=0)
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in decoder.modules())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in decoder.parameters())
    assert torch.equal(latents, random(10, 4))
    assert torch.equal(generator, torch.get_rng_state())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_data_on_the_cpu_follows_a_decoder_on_the_gpu():
    decoder, latents = mlp(6, 16, 4), random(50, 6)
    expected = codec.rank(decoder, latents, estimator="exact").values
    ranking = codec.rank(decoder.cuda(), latents, estimator="exact")
    np.testing.assert_allclose(ranking.values, expected, rtol=1e-3)
    assert codec.prune(None, decoder, ranking, k=2)[1][0].weight.is_cuda


def test_the_default_budget_ends_with_a_warning():
    with pytest.warns(UserWarning, match="raise max_orders"):
        codec.rank(mlp(4, 8, 2), random(2, 4), tolerance=1e-9)


def with_nan(tensor):
    return tensor.index_fill(0, torch.tensor(3), torch.nan)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"latents": random(0, 4), "targets": None}, "no samples"),
        ({"latents": random(4)}, r"shape \(samples, channels"),
        ({"latents": random(6, 5)}, r"does not take latents of shape \(6, 5\)"),
        ({"latents": "text"}, "must be a tensor or an array"),
        ({"latents": with_nan(random(6, 4))}, "NaN or infinity in the latents, first at index 3"),
        ({"targets": with_nan(random(6, 2))}, "NaN or infinity in the targets"),
        ({"targets": random(5, 2)}, r"6 samples, but the shape of the targets is \(5, 2\)"),
        ({"targets": random(6, 1)}, r"output has the shape \(2,\).*targets have the shape \(1,\)"),
        ({"inputs": [random(5, 3)]}, r"shape of inputs\[0\]"),
        ({"decoder": lambda z: z[:, :2] / z[:, 2:]}, "gave NaN or infinity"),
        ({"decoder": lambda z: "text"}, "must return a tensor"),
        ({"axis": 0}, "cannot have their channels on the axis 0"),
        ({"axis": 2}, "cannot have their channels on the axis 2"),
        ({"rotate": True, "groups": [[0, 1], [2, 3]]}, "neither groups nor a precedence"),
        ({"measured": 2}, "measured"),
        ({"loss": lambda output, target: 1.0}, "the loss must give a tensor"),
        ({"baseline": [0, 0]}, r"baseline has the shape \(2,\)"),
        ({"baseline": float("nan")}, "NaN or infinity in the baseline"),
        ({"baseline": "median"}, "median"),
        ({"groups": [[0, 1], [1, 2, 3]]}, "each of the channels 0 to 3 once"),
        ({"groups": [0, 0, 1, 1]}, "lists of channels"),
        ({"precedence": [(0, 1), (1, 2), (2, 0)]}, "cycle: . before . before . before ."),
        ({"precedence": [(1, 1)]}, "cycle"),
        ({"precedence": [(0, 4)]}, r"pair \(0, 4\)"),
        ({"precedence": [(0, 1.5)]}, "whole numbers"),
        ({"estimator": "guess"}, "guess"),
        ({"game": "chess"}, "chess"),
        ({"tolerance": -1}, "tolerance"),
        ({"max_orders": 0}, "max_orders"),
        ({"seed": -1}, "seed"),
        ({"decoder": mlp(40, 2), "latents": random(6, 40), "estimator": "exact"}, "40 channels make more than"),
        ({"estimator": "dasp", "precedence": [(0, 1)]}, "DASP cannot respect a precedence"),
        ({"estimator": "dasp", "loss": nn.L1Loss()}, "custom loss"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(codec.CodecError, match=cause):
        codec.rank(**{"decoder": mlp(4, 2), "latents": random(6, 4), "targets": random(6, 2)} | change)


@pytest.fixture
def simple():
    return codec.rank(lambda z: z, torch.tensor([[1.0, 4, 0, 3]]).sqrt(), estimator="dasp")


def test_shares_and_k_for(simple):
    assert simple.order.tolist() == [1, 3, 0, 2]
    assert simple.cumulative == pytest.approx([0, 0.5, 0.875, 1, 1])
    assert [simple.k_for(coverage) for coverage in (0.1, 0.6, 0.95, 1)] == [1, 2, 3, 3]
    assert "3 recover 95%" in repr(simple)
    with pytest.raises(codec.CodecError, match="coverage"):
        simple.k_for(95)


def test_json_is_strict_and_round_trips(simple):
    text = simple.to_json()
    json.loads(text, parse_constant=pytest.fail)
    assert codec.Ranking.from_json(text).to_json() == text
    for broken in (text[:-9], "[]", "{}", text.replace("[1, 3, 0, 2]", "[1, 3, 0, 0]")):
        with pytest.raises(codec.CodecError, match="not a ranking"):
            codec.Ranking.from_json(broken)


def test_plot_shows_the_ranking_and_writes_a_file(simple, tmp_path):
    _, shares, errors = simple.plot(tmp_path / "ranking.png").axes
    assert shares.lines[0].get_ydata() == pytest.approx(simple.cumulative)
    assert shares.lines[1].get_ydata() == pytest.approx(simple.recovered)
    assert errors.lines[0].get_ydata() == pytest.approx(simple.errors)
    assert (tmp_path / "ranking.png").read_bytes().startswith(b"\x89PNG")
