"""An encoder and a decoder, as something that the training loop can optimise."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.task import Loss, call
from codec.training import Trainee
from codec.training.muon import Muon, split_by_shape


class Batch(NamedTuple):
    sources: Tensor
    targets: Tensor
    inputs: Mapping[int | str, Tensor]
    """The decoder's further inputs."""


Draw = Callable[[int, np.random.Generator], Tensor | Batch]
"""Gives so many random samples. A plain tensor is its own target."""


class PairTrainee(Trainee):
    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        draw: Draw,
        batch_size: int,
        learning_rate: float,
        criterion: Loss | None = None,
    ) -> None:
        self.encoder, self.decoder, self.draw = encoder, decoder, draw
        self.network = nn.ModuleList([encoder, decoder]).train()
        self.batch_size, self.learning_rate, self.criterion = batch_size, learning_rate, criterion
        self.losses: list[float] = []

    def optimisers(self) -> list[Muon]:
        return [Muon(*split_by_shape(self.network.parameters()), self.learning_rate, weight_decay=0.02, rough=True)]

    def batch(self, count: int, random: np.random.Generator, device: torch.device) -> Batch:
        drawn = self.draw(count, random)
        sources, targets, inputs = drawn if isinstance(drawn, Batch) else (drawn, drawn, {})
        dtype = next(self.network.parameters()).dtype

        def place(tensor: Tensor) -> Tensor:
            return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)

        return Batch(place(sources), place(targets), {key: place(value) for key, value in inputs.items()})

    def loss(self, random: np.random.Generator, device: torch.device) -> Tensor:
        torch.manual_seed(int(random.integers(1 << 62)))  # so that a resumed run draws the same noise
        sources, targets, inputs = self.batch(self.batch_size, random, device)
        outputs = call(self.decoder, self.encoder(sources), inputs)
        if self.criterion is None and outputs.shape != targets.shape:
            raise CodecError(f"the decoder's output has the shape {tuple(outputs.shape)}, not {tuple(targets.shape)}")
        loss = (self.criterion or nn.functional.mse_loss)(outputs, targets).mean()
        self.losses.append(loss.item())
        return loss

    def export(self) -> bytes:
        return safetensors.torch.save({name: each.contiguous() for name, each in self.network.state_dict().items()})
