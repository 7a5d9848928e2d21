"""What a learned part of a weights file is in training, and the prior as such a part."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from codec_image.wavelet.kernels import prior
from codec_image.wavelet.training.examples import DECISION, draw_picture, draw_weights, prior_examples
from codec_image.wavelet.training.pool import Pool
from codec_image.wavelet.training.priors import LightNetworks, PriorNetworks
from codec_image.wavelet.weights import Weights

_DECISIONS_A_NETWORK = 512
_DECISION_POOL = 100_000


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
        weights = draw_weights(weights, "light." if self._is_light else "prior.", random)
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
