import numpy as np
import pytest
import torch
from torch import nn

import codec
from codec.networks.dasp.moments import Moments, rule_for
from codec.networks.dasp.tape import record
from codec.networks.modules import evaluating
from ranking.networks import Lit, conv_decoder, mlp, random

DRAWS = 40_000


def normalisation():
    layer = nn.BatchNorm2d(2)
    layer.running_var.uniform_(0.5, 2)
    layer.weight.data.normal_()
    return layer


LAYERS = {
    "dense": lambda: nn.Sequential(nn.Flatten(), nn.Linear(18, 5)),
    "convolution": lambda: nn.Conv2d(2, 3, 3, padding=1, stride=2),
    "transposed": lambda: nn.ConvTranspose2d(2, 3, 3, stride=2),
    "relu": lambda: nn.ReLU(inplace=True),
    "leaky": lambda: nn.LeakyReLU(0.2),
    "prelu": lambda: nn.PReLU(2),
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "batch norm": normalisation,
    "upsample": lambda: nn.Upsample(scale_factor=2),
    "pad": lambda: nn.ConstantPad2d(1, 3.0),
    "residual sum": lambda: lambda x: x[:, 0] + x[:, 1].relu(),
    "difference": lambda: lambda x: 1 - torch.sub(*x.chunk(2, dim=1), alpha=2) / 3,
    "product": lambda: lambda x: x[:, 0] * x[:, 1],
    "square": lambda: lambda x: x * x,
    "joined": lambda: lambda x: torch.cat([x, torch.ones_like(x)], dim=1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_moments_agree_with_monte_carlo(name):
    torch.manual_seed(0)
    layer, mean, variance = LAYERS[name](), random(1, 2, 3, 3), 0.2 + torch.rand(1, 2, 3, 3)
    with evaluating(layer):
        tape, slots = record(layer, layer, mean), {0: Moments(mean, variance)}
        for slot, step in tape.steps.items():
            slots[slot] = rule_for(step)(slots)
        draws = layer(mean + variance.sqrt() * random(DRAWS, 2, 3, 3, seed=2))
    squares = (draws - draws.mean(0)).square()
    for predicted, observed in zip(slots[tape.output], (draws, squares), strict=True):
        assert ((predicted[0] - observed.mean(0)).abs() <= 4.5 * observed.std(0) / DRAWS**0.5 + 1e-3).all()


def test_a_deep_linear_decoder_is_exact():
    decoder, latents, targets = mlp(6, 5, 7, 3, activation=nn.Identity), random(10, 6), random(10, 3, seed=2)
    dasp, exact = (codec.rank(decoder, latents, targets, baseline=0.5, estimator=name) for name in ("dasp", "exact"))
    np.testing.assert_allclose(dasp.values, exact.values, atol=1e-6)


@pytest.mark.parametrize("sizes", [None, 4])
@pytest.mark.parametrize(
    ("decoder", "latents", "inputs"),
    [
        (mlp(8, 32, 32, 6), random(40, 8), ()),
        (conv_decoder(8), random(3, 8, 4, 4), ()),
        (Lit(8), random(40, 8), (random(40, 3, seed=2), random(40, 3, seed=3))),
    ],
)
def test_dasp_is_near_exact_on_nonlinear_decoders(decoder, latents, inputs, sizes):
    dasp = codec.rank(decoder, latents, inputs=inputs, estimator="dasp", sizes=sizes, batch_size=32)
    exact = codec.rank(decoder, latents, inputs=inputs, estimator="exact")
    assert np.linalg.norm(dasp.values - exact.values) < 0.12 * np.linalg.norm(exact.values)
    assert np.isnan(dasp.stderr).all()


def change_a_part(z):
    hidden = z.tanh()
    hidden[:, :2].relu_()
    return hidden


@pytest.mark.parametrize(
    ("decoder", "named"),
    [
        (nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)), r"layer_norm in the layer '1' \(LayerNorm\)"),
        (nn.Sequential(nn.Sequential(nn.ReLU(), nn.Softmax(1))), r"softmax in the layer '0.1' \(Softmax\)"),
        (lambda z: nn.functional.interpolate(z.relu()[:, None], 8, mode="linear"), "linear interpolation"),
        (lambda z: z / z.exp(), "div in the decoder"),
        (lambda z: z * z.max().item(), "item"),
        (change_a_part, "change in place"),
    ],
)
def test_a_layer_that_it_cannot_handle_is_named(decoder, named):
    with pytest.raises(codec.CodecError, match=named):
        codec.rank(decoder, random(5, 4), estimator="dasp")
