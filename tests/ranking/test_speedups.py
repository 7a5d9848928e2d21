"""Faster ways of playing give the values of the plain way."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import codec
from codec.networks.shortcuts import Shortcuts
from codec.networks.task import Task
from ranking.networks import masked, mlp, random

small = st.integers(1, 3)


@torch.no_grad()
@given(stride=st.tuples(small, small), reach=st.tuples(small, small), padding=st.integers(0, 1), bias=st.booleans())
def test_the_shortcuts_equal_the_convolutions(stride, reach, padding, bias):
    kernel = [step * count for step, count in zip(stride, reach, strict=True)]
    first = nn.Conv2d(4, 5, (3, 2), stride=(1, reach[0]), padding=(padding, 2), dilation=(1, 2), bias=bias)
    decoder = nn.Sequential(first, nn.Tanh(), nn.ConvTranspose2d(5, 2, kernel, stride, padding, bias=bias))
    task, samples = Task(decoder, random(3, 4, 6, 7), None, baseline=[0.0, 1, 2, 3]), np.array([2, 0, 2])
    present = (random(3, 5, 4) > 0).float()
    expected = decoder(task.masked(task.latents[samples, None], present).flatten(0, 1))
    with Shortcuts(task) as shortcuts:
        found = decoder(shortcuts.stand_in(samples, present))
    torch.testing.assert_close(found, expected)


class Reusing(nn.Sequential):
    """It reads its latents twice, and views a map as if it lay in the usual order."""

    def forward(self, z):
        return super().forward(z).view(len(z), -1) + z.mean((1, 2, 3))[:, None]


def convolutional(kind=nn.Sequential):
    torch.manual_seed(0)
    layers = nn.Conv2d(8, 24, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(24, 3, 4, 2, 1)
    return kind(*layers), random(12, 8, 4, 4)


def dense(offset=0):
    """Far from 0, bfloat16 would round every change in the output away."""
    decoder = mlp(8, 128, 128, 16)
    decoder[-1].bias.data += offset
    return decoder, 3 * random(200, 8) * random(200, 1, seed=2).exp()


@pytest.mark.parametrize("problem", [convolutional, lambda: convolutional(Reusing), dense, lambda: dense(300)])
def test_the_sampler_stops_near_the_tolerance_with_any_decoder(problem):
    decoder, latents = problem()
    decoder[0].weight.data[:, 5] *= isinstance(decoder, Reusing)
    targets = decoder(latents).detach()
    rankings = [codec.rank(decoder, latents, targets, seed=seed) for seed in range(4)]
    exact = codec.rank(decoder.double(), latents, targets, estimator="exact").values
    errors = [np.linalg.norm(ranking.values - exact) / np.linalg.norm(exact) for ranking in rankings]
    assert np.sqrt(np.mean(np.square(errors))) < 0.016
    for ranking in rankings:
        assert ranking.values.sum() == pytest.approx(exact.sum(), rel=1e-4)
        assert abs(ranking.values[5] - exact[5]) < 1e-6 * exact.sum() or isinstance(decoder, Reusing)
        loss = (decoder(masked(latents, ranking.kept(3)).double()) - targets).square().mean().item()
        assert ranking.errors[3] == pytest.approx(loss, rel=1e-4)


def test_a_decoder_without_a_gradient_is_ranked_all_the_same():
    decoder, latents = mlp(6, 16, 4), random(300, 6)
    exact = codec.rank(decoder, latents, estimator="exact").values
    with torch.inference_mode():
        inferred = codec.rank(decoder, latents)
    for ranking in (inferred, codec.rank(lambda z: torch.from_numpy(decoder(z).numpy()), latents)):
        assert np.linalg.norm(ranking.values - exact) < 0.03 * np.linalg.norm(exact)
