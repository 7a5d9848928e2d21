"""Small autoencoders for the ranking benchmarks, trained in seconds on scikit-image's photographs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import skimage.data
import torch
from torch import Tensor, nn

from codec.networks.pairs import PairTrainee
from codec.training.loop import optimise

Pair = tuple[nn.Module, nn.Module]
Patches = Callable[[int, np.random.Generator], Tensor]


@dataclass(frozen=True)
class Recipe:
    build: Callable[[int], Pair]
    """From the number of channels."""
    draw: Patches
    batch_size: int
    learning_rate: float = 3e-3

    def trained(self, pair: Pair, steps: int, seed: list[int]) -> Pair:
        """Copies, after one cycle of the shared training loop."""
        trainee = PairTrainee(*copy.deepcopy(pair), self.draw, self.batch_size, self.learning_rate)
        optimise(trainee, steps, seed, torch.device("cpu"))
        trainee.network.eval()
        return trainee.encoder, trainee.decoder

    def problem(self, channels: int, samples: int, steps: int = 400) -> tuple[nn.Module, Tensor, Tensor]:
        """A trained decoder, latents and targets."""
        torch.manual_seed(0)
        encoder, decoder = self.trained(self.build(channels), steps, [0])
        targets = self.draw(samples, np.random.default_rng(1))
        return decoder.requires_grad_(False), encoder(targets).detach(), targets


@cache
def _windows(side: int) -> Tensor:
    photographs = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket")]
    tensors = [torch.tensor(photograph).permute(2, 0, 1) / 255 - 0.5 for photograph in photographs]
    unfolded = [each.unfold(1, side, side // 2).unfold(2, side, side // 2).flatten(1, 2) for each in tensors]
    return torch.cat(unfolded, dim=1).transpose(0, 1).contiguous()


def _patches(side: int, count: int, random: np.random.Generator) -> Tensor:
    return _windows(side)[random.integers(len(_windows(side)), size=count)]


def _dense(channels: int) -> Pair:
    encoder = nn.Sequential(nn.Linear(192, 128), nn.ReLU(), nn.Linear(128, channels))
    decoder = nn.Sequential(nn.Linear(channels, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 192))
    return encoder, decoder


def _convolutional(channels: int) -> Pair:
    encoder = nn.Sequential(nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, channels, 4, 2, 1))
    decoder = nn.Sequential(
        *(nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(32, 16, 2, 2), nn.ReLU()),
        nn.ConvTranspose2d(16, 3, 4, 2, 1),
    )
    return encoder, decoder


MLP = Recipe(_dense, lambda count, random: _patches(8, count, random).flatten(1), batch_size=128)
CONVOLUTIONAL = Recipe(_convolutional, lambda count, random: _patches(16, count, random), batch_size=8)
