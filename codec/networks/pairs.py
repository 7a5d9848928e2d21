"""An encoder and a decoder, as something that the training loop can optimise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.concentrating import Concentrator
from codec.networks.feeding import Batch, Draw
from codec.networks.modules import call, joined
from codec.networks.outputs import Sample, decoded_in, latents_in
from codec.networks.task import Loss, per_sample
from codec.training import Trainee
from codec.training.muon import Muon, split_by_shape

Penalty = Callable[[Any], Tensor]
"""A further term of the loss, from whatever the encoder returns."""


class PairTrainee(Trainee):
    def __init__(
        self,
        encoder: Any,
        decoder: Any,
        draw: Draw,
        batch_size: int,
        learning_rate: float,
        criterion: Loss | None = None,
        penalty: Penalty | None = None,
        sample: Sample = latents_in,
    ) -> None:
        """The encoder and the decoder are modules, or methods of one."""
        self.encoder, self.decoder, self.draw = encoder, decoder, draw
        self.network = joined(encoder, decoder).train()
        self.batch_size, self.learning_rate = batch_size, learning_rate
        self.criterion, self.penalty, self.sample = criterion, penalty, sample
        self.losses: list[float] = []
        self._concentrator: Concentrator | None = None

    def concentrate(self, concentrator: Concentrator) -> None:
        self._concentrator = concentrator
        self.network.add_module("concentrator", concentrator)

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
        encoded = self.encoder(sources)
        latents, kept = self.sample(encoded), None
        if self._concentrator:
            latents, kept = self._concentrator.cut(latents)
        outputs = decoded_in(call(self.decoder, latents, inputs), targets.shape[1:])
        if self.criterion is None and outputs.shape != targets.shape:
            raise CodecError(f"the decoder's output has the shape {tuple(outputs.shape)}, not {tuple(targets.shape)}")
        if self._concentrator is None or kept is None:
            loss = (self.criterion or nn.functional.mse_loss)(outputs, targets).mean()
        else:
            loss = self._concentrator.weighted_mean(self._each_loss(outputs, targets), kept)
        if self.penalty:
            loss = loss + self.penalty(encoded).mean()
        self.losses.append(loss.item())
        return loss

    def _each_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.criterion is None:
            return (outputs - targets).square().reshape(len(outputs), -1).mean(1)
        with torch.no_grad():
            criterion, whole = per_sample(self.criterion, outputs, targets), self.criterion(outputs, targets).mean()
        losses = criterion(outputs, targets).reshape(len(outputs), -1).mean(1)
        # A criterion that sums over its batch must weigh as much against the penalty as it will after pruning.
        return losses * len(losses) if torch.isclose(losses.sum(), whole, rtol=1e-3) else losses

    def export(self) -> bytes:
        return safetensors.torch.save({name: each.contiguous() for name, each in self.network.state_dict().items()})
