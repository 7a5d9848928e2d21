"""The learned parts of a weights file, each with the examples that it learns from."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from codec.training.muon import has_fast_bfloat16
from codec_image.wavelet.kernels import enhance, prior
from codec_image.wavelet.training.examples import CROP, DECISION, draw_picture, prior_examples, synthesis_examples
from codec_image.wavelet.training.networks import SynthesisNetwork
from codec_image.wavelet.training.pool import Pool
from codec_image.wavelet.training.priors import LightNetworks, PriorNetworks
from codec_image.wavelet.weights import Weights

_DECISIONS_A_NETWORK = 512
_DECISION_POOL = 100_000
_CROPS = {1: 12, 2: 6, 3: 2}
_CROP_POOL = {1: 6000, 2: 3000, 3: 1000}

_EXAMPLE = np.dtype(
    [
        ("features", np.int16, (CROP, CROP, enhance.FEATURES)),
        ("targets", np.int16, (CROP, CROP, enhance.OUTPUTS)),
        ("weight", np.float32),
    ]
)


class Part(Protocol):
    networks: Sequence[tuple[nn.Module, float]]
    """Each with its learning rate."""
    steps_a_picture: int

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        """Take examples from one more picture."""

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor: ...

    def tensors(self) -> dict[str, np.ndarray]: ...


class Priors:
    steps_a_picture = 5

    def __init__(self, networks: PriorNetworks | LightNetworks) -> None:
        self._networks, self._is_light = networks, isinstance(networks, LightNetworks)
        self.networks: Sequence[tuple[nn.Module, float]] = [(networks, 0.012)]
        self._pools = [Pool(DECISION, _DECISION_POOL) for _ in networks.filters]

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        examples = prior_examples(weights, draw_picture(pictures, random), random)
        rows = examples.view(np.uint8).reshape(len(examples), DECISION.itemsize)
        for network, pool in enumerate(self._pools):
            pool.add(rows[examples["network"] == network])

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """Bits a decision."""
        examples = np.stack([pool.draw(_DECISIONS_A_NETWORK, random).view(np.uint8) for pool in self._pools])
        names = ("signed", "light" if self._is_light else "sizes", "output", "symbol", "present")
        signed, others, *answers = (torch.from_numpy(examples.view(DECISION)[name]).to(device) for name in names)
        return decision_bits(
            *self._networks(signed if self._is_light else signed.float(), others.float()), *answers
        ).mean()

    def tensors(self) -> dict[str, np.ndarray]:
        return self._networks.tensors()


def decision_bits(
    outputs: torch.Tensor, sign_logit: torch.Tensor, output: torch.Tensor, symbol: torch.Tensor, present: torch.Tensor
) -> torch.Tensor:
    chosen = outputs.gather(2, output.long()[..., None])[..., 0]
    nats = functional.binary_cross_entropy_with_logits(chosen, (symbol > 0).float(), reduction="none")
    sign = functional.binary_cross_entropy_with_logits(sign_logit, (symbol == 1).float(), reduction="none")
    return (nats + sign * ((output == prior.SIGNIFICANT) & (symbol > 0))) * present / math.log(2)


class Synthesis:
    steps_a_picture = 24

    def __init__(self, levels: dict[int, SynthesisNetwork]) -> None:
        self._levels = levels
        self.networks: Sequence[tuple[nn.Module, float]] = [(network, 0.004) for network in levels.values()]
        self._crops = {level: Pool(_EXAMPLE, _CROP_POOL[min(level, 3)]) for level in levels}

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        for level, features, targets, weight in synthesis_examples(weights, draw_picture(pictures, random), random):
            self._crops[level].add(_crops(features, targets, weight, random))

    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        return torch.stack([self._level_loss(level, random, device) for level in self._levels]).sum()

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: each for level, network in self._levels.items() for name, each in network.tensors(level).items()}

    def _level_loss(self, level: int, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """The squared error left at this level, as a share of the whole picture's."""
        examples = self._crops[level].draw(_CROPS[min(level, 3)], random)
        features, targets, weight = (torch.from_numpy(examples[name]).to(device) for name in _EXAMPLE.names or ())
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            corrections = self._levels[level]((features / enhance.ONE).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        errors = (corrections - targets / (1 << enhance.CORRECTION_BITS)).square().mean((1, 2, 3))
        return (errors * weight).mean() / 4 ** (level - 1)


def _crops(features: np.ndarray, targets: np.ndarray, weight: float, random: np.random.Generator) -> np.ndarray:
    """Crops that cover a level about once. Flat ones teach little, so busy ones are favoured."""
    if min(features.shape[:2]) < CROP:
        padding = [(0, max(0, CROP - side)) for side in features.shape[:2]] + [(0, 0)]
        features, targets = np.pad(features, padding), np.pad(targets, padding)
    height, width, _ = features.shape
    count = max(1, height * width // CROP**2)
    corners = random.integers((height - CROP + 1, width - CROP + 1), size=(2 * count, 2))
    windows = [np.s_[top : top + CROP, left : left + CROP] for top, left in corners]
    errors = np.array([np.square(targets[window][::2, ::2], dtype=np.float32).mean() for window in windows]) + 1
    chances = np.minimum(1, np.sqrt(errors) / np.sqrt(errors).mean() / 2)
    kept = np.flatnonzero(random.random(len(windows)) < chances)
    crops = np.empty(len(kept), _EXAMPLE)
    for place, index in enumerate(kept):
        crops[place] = features[windows[index]], targets[windows[index]], weight / (2 * chances[index])
    return crops
