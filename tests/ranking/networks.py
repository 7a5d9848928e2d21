"""Small networks and games that the ranking tests share."""

from itertools import pairwise

import torch
from torch import nn


def mlp(*widths, activation=nn.ReLU, seed=0):
    torch.manual_seed(seed)
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def random(*shape, seed=1):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(inplace=True), nn.Conv2d(width, width, 3, padding=1)
        )

    def forward(self, x):
        out = self.body(x)
        out += x
        return out


def conv_decoder(channels):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, padding=1),
        nn.LeakyReLU(0.2),
        Residual(8),
        nn.ConvTranspose2d(8, 3, 2, stride=2),
        nn.Tanh(),
    )


class Lit(nn.Module):
    """A material's decoder: the code goes in beside the light, and the view scales a hidden layer."""

    def __init__(self, channels):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.scale, self.last = nn.Linear(3 + channels, 16), nn.Linear(3, 16), nn.Linear(16, 3)

    def forward(self, code, light, view):
        return self.last(torch.relu(self.first(torch.cat([light, code], dim=1)) * (1 + self.scale(view))))


def masked(latents, kept, baseline=0.0):
    """`latents` with the other channels at the baseline."""
    result = torch.empty_like(latents)
    result[:] = torch.as_tensor(baseline).reshape(-1, *[1] * (latents.ndim - 2))
    result[:, kept] = latents[:, kept]
    return result
