"""Training an adapted autoencoder on a folder of pictures."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from codec.adapter.networks import as_batch, stride_of
from codec.model import Precedence
from codec.networks.pairs import PairTrainee
from codec.pictures.reading import read_picture
from codec.planes import Binariser
from codec.support.threads import parallel_map

_POOL_BYTES = 1 << 29
_PATCH = 192
_FLOOR = 1e-6  # about the error of rounding to eight bits


class Binarise(nn.Module):
    """Rounds to the nearest level, as encoding does. In training, half of the samples are rounded at random instead."""

    def __init__(self, binariser: Binariser) -> None:
        super().__init__()
        self.binariser = binariser

    def forward(self, latents: Tensor) -> Tensor:
        noise = torch.full_like(latents, 0.5)
        if self.training:
            noise[::2].uniform_()
        return self.binariser.straight_through(latents, noise)


def tier_precedence(channels: int, tier: int) -> Precedence:
    """Each run of `tier` channels comes before the next. With a `tier` of 0, any order will do."""
    tiers = [range(start, min(start + tier, channels)) for start in range(0, channels, tier)] if tier else []
    return [pair for earlier, later in pairwise(tiers) for pair in product(earlier, later)]


class Cut(nn.Module):
    """In training, half of the batches lose their last channels, as a stream that is cut does."""

    def __init__(self, tier: int) -> None:
        super().__init__()
        self.tier = tier

    def forward(self, latents: Tensor) -> Tensor:
        if not (self.training and self.tier) or torch.rand(()) < 0.5:
            return latents
        samples, channels = latents.shape[:2]
        positions = (torch.arange(channels) // self.tier + torch.rand(samples, channels)).argsort().argsort()
        return latents * (positions <= torch.randint(channels, ())).to(latents)[..., None, None]


class Crops:
    """Random squares of some pictures. It holds patches of them, so memory is bounded however many there are."""

    def __init__(self, pictures: Sequence[Path], side: int) -> None:
        self._side, patch = side, max(_PATCH, side)
        most = max(1, _POOL_BYTES // (3 * patch**2))
        pictures = pictures[:: -(-len(pictures) // most)]

        def cut(path: Path) -> list[np.ndarray]:
            colour = read_picture(path, frame=0).rgb()
            colour = np.pad(colour, [(0, max(0, patch - size)) for size in colour.shape[:2]] + [(0, 0)], "symmetric")
            tops, lefts = (np.linspace(0, size - patch, round(size / patch)).astype(int) for size in colour.shape[:2])
            patches = [colour[top : top + patch, left : left + patch] for top in tops for left in lefts]
            chosen = np.random.default_rng(0).permutation(len(patches))[: most // len(pictures)]
            return [patches[number].copy() for number in chosen]

        self._patches = [patch for patches in parallel_map(cut, pictures) for patch in patches]

    def __call__(self, count: int, random: np.random.Generator) -> Tensor:
        crops = []
        for number in random.integers(len(self._patches), size=count):
            patch = self._patches[number]
            top, left = random.integers(len(patch) - self._side + 1, size=2)
            crops.append(patch[top : top + self._side, left : left + self._side][:, :: random.choice((1, -1))])
        return as_batch(np.stack(crops))


class AutoencoderTrainee(PairTrainee):
    """Squared error through the binariser. `encoder` ends in it, and so gives the latents that a stream holds."""

    settings: ClassVar[Mapping[str, Callable[[str], float]]] = {"batch": int, "crop": int, "learning_rate": float}
    default_steps = 10_000

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        binariser: Binariser,
        pictures: Sequence[Path],
        architecture: Mapping[str, int],
        export: Callable[..., bytes],
        tier: int,
        batch: int = 8,
        crop: int = 48,
        learning_rate: float = 2e-3,
    ) -> None:
        stride = stride_of(encoder.eval(), decoder.eval(), architecture["channels"])
        self.crops = Crops(pictures, max(crop // stride, 4) * stride)
        self._architecture, self._export, self._tier = architecture, export, tier
        binarised = nn.Sequential(encoder, Binarise(binariser), Cut(tier))
        super().__init__(binarised, decoder, self.crops, batch, learning_rate)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss(self, random: np.random.Generator, device: torch.device) -> Tensor:
        """In decibels, or the large errors of batches with few channels would drown the rest."""
        return 10 * (super().loss(random, device) + _FLOOR).log10()

    def export(self) -> bytes:
        return self._export(self.encoder.get_submodule("0"), self.decoder, tier=self._tier, **self._architecture)

    def export_pair(self, encoder: nn.Module, decoder: nn.Module, channels: int) -> bytes:
        """The weights file of this trainee's networks after pruning."""
        return self._export(encoder.get_submodule("0"), decoder, **{**self._architecture, "channels": channels})
