"""k and the order follow the measured error."""

import re
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import codec
from ranking.networks import conv_decoder, masked, mlp, random

OPTIONS = [
    {},
    {"estimator": "exact"},
    {"estimator": "dasp"},
    {"game": "output"},
    {"improve": False},
    {"baseline": 0.5},
    {"precedence": [(1, 0), (1, 2)]},
    {"groups": [[0, 4], [1], [2, 3], [5]]},
    {"loss": nn.L1Loss()},
]


def true_errors(ranking, decoder, latents, targets, loss=nn.functional.mse_loss, baseline=0.0):
    sets = [[], *map(ranking.kept, range(1, len(ranking) + 1))]
    return np.array([loss(decoder(masked(latents, kept, baseline)), targets).item() for kept in sets])


@settings(max_examples=90)
@given(
    seed=st.integers(0, 10_000),
    samples=st.sampled_from([1, 7, 300, 3000]),
    noise=st.sampled_from([0, 0.3, 30]),
    options=st.sampled_from(OPTIONS),
    share=st.floats(0.01, 1),
)
def test_k_for_is_the_fewest_channels_whose_loss_recovers_the_share(seed, samples, noise, options, share):
    decoder = mlp(6, 16, 4, seed=seed).double()
    latents = (random(samples, 6, seed=seed) @ random(6, 6, seed=seed + 1)).double()
    targets = decoder(latents).detach() + noise * random(samples, 4, seed=seed + 2)
    ranking = codec.rank(decoder, latents, targets, max_orders=60, **options)
    errors = true_errors(
        ranking, decoder, latents, targets, **{key: options[key] for key in {"loss", "baseline"} & {*options}}
    )
    np.testing.assert_allclose(ranking.errors, errors, atol=1e-9)
    k, drop, rounding = ranking.k_for(share), errors[0] - errors[-1], 1e-10
    assert errors[0] - errors[k] >= share * drop - rounding or k == len(ranking)
    assert drop <= 0 or (errors[0] - errors[1:k] < share * drop + rounding).all()
    assert errors[ranking.k_for(error=errors[k] + rounding)] <= errors[k] + 2 * rounding
    for count, percent in re.findall(r"(\d+) recover (\d+)%", ranking.summary()):
        assert int(count) == ranking.k_for(int(percent) / 100)


@pytest.mark.parametrize("seed", range(4))
def test_the_share_is_recovered_on_all_samples_even_where_only_some_were_measured(seed):
    decoder, latents = mlp(16, 128, 128, 64, seed=seed), random(3000, 16, seed=seed) * random(3000, 1).exp()
    targets = decoder(latents).detach()
    ranking = codec.rank(decoder, latents, targets, tolerance=0.05, seed=seed)
    errors = true_errors(ranking, decoder, latents, targets)
    assert ranking.doubts[1:-1].all() and ranking.doubts.max() < 0.1 * errors[0]
    for share in np.linspace(0.02, 1, 50):
        assert errors[0] - errors[ranking.k_for(share)] >= share * (errors[0] - errors[-1])
    everywhere = codec.rank(decoder, latents, targets, tolerance=0.05, seed=seed, measured=3000)
    np.testing.assert_allclose(
        everywhere.errors, true_errors(everywhere, decoder, latents, targets), rtol=1e-5, atol=1e-9
    )


@pytest.mark.parametrize("estimator", ["sampler", "exact"])
def test_twins_are_not_both_kept_though_both_have_high_values(estimator):
    def decoder(z):
        return torch.stack([z[:, :2].amax(1), z[:, 2]], dim=1)

    latents = torch.tensor([[2.0, 2, 1]])
    paper, ranking = (
        codec.rank(decoder, latents, estimator=estimator, improve=each, max_orders=400) for each in (False, True)
    )
    assert (paper.kept(2), paper.k_for(0.99)) == ([0, 1], 3)
    assert (ranking.order[1], ranking.k_for(0.99)) == (2, 2)
    assert ranking.by_value.tolist() == paper.order.tolist()
    assert ranking.cumulative == pytest.approx([0, 0.4, 0.8, 1], abs=0.05)


def test_the_improved_order_comes_near_the_best_sets():
    ratios = []
    for seed in range(6):
        decoder, latents = mlp(7, 16, 4, seed=seed), random(40, 3, seed=seed) @ random(3, 7, seed=seed + 1)
        targets = decoder(latents).detach()
        best = [
            min(
                (decoder(masked(latents, [*kept])) - targets).square().mean().item()
                for kept in combinations(range(7), k)
            )
            for k in range(1, 7)
        ]
        rankings = (codec.rank(decoder, latents, estimator="exact", improve=each) for each in (False, True))
        ratios.append([np.log(ranking.errors[1:-1] / best).mean() for ranking in rankings])
    by_value, improved = np.mean(ratios, axis=0)
    assert improved < 0.5 * by_value


@given(seed=st.integers(0, 10_000))
def test_the_improved_order_respects_precedence(seed):
    pairs = [(4, 0), (4, 1), (1, 3), (2, 3)]
    ranking = codec.rank(mlp(6, 8, 3, seed=seed), 3 * random(5, 6, seed=seed), precedence=pairs, max_orders=8)
    places = ranking.order.argsort()
    assert all(places[earlier] < places[later] for earlier, later in pairs)


def test_an_accepted_error_chooses_k():
    decoder, latents = conv_decoder(6), random(4, 6, 3, 3)
    ranking = codec.rank(decoder, latents, max_orders=16)
    assert codec.prune(None, decoder, ranking, error=ranking.errors[4])[1][0].in_channels == 4
    for options, cause in [({"error": -1}, "the least is 0"), ({"error": np.nan}, "a number"), ({}, "either")]:
        with pytest.raises(codec.CodecError, match=cause):
            ranking.k_for(**options)


def test_a_ranking_without_errors_falls_back_on_its_values():
    values = np.array([6.0, 3, 1])
    assert codec.Ranking(values, 0 * values, np.arange(3), np.full(4, np.nan), "model", 1).k_for(0.8) == 2
