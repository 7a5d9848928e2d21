"""An encoder and a decoder, as something that the training loop can optimise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.task import Loss, call
from codec.training import Trainee

_SMALLEST_MATRIX = 8  # a layer with fewer rows or columns has too few directions to balance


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

    def optimisers(self) -> Sequence[torch.optim.Optimizer]:
        """Muon for weight matrices and kernels, which gets much further than Adam in a short run; Adam for the rest."""
        matrices: list[Tensor] = []
        rest: list[Tensor] = []
        for weight in (weight for weight in self.network.parameters() if weight.requires_grad):
            wide = weight.ndim > 1 and min(len(weight), weight[0].numel()) >= _SMALLEST_MATRIX
            (matrices if wide else rest).append(weight)
        adam = [torch.optim.Adam(rest, self.learning_rate, betas=(0.9, 0.99), foreach=True)] if rest else []
        return [*adam, _muon(matrices, self.learning_rate)] if matrices else adam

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


def _muon(weights: list[Tensor], learning_rate: float) -> torch.optim.Optimizer:
    """Torch's Muon takes only matrices, so it gets flat views of the kernels, in the order that they have in memory."""

    def flat(tensor: Tensor, like: Tensor) -> Tensor:
        return tensor.permute(0, *sorted(range(1, like.ndim), key=like.stride, reverse=True)).flatten(1)

    for weight in weights:
        if flat(weight, weight).data_ptr() != weight.data_ptr():
            weight.data = weight.data.contiguous()
    views = [flat(weight.detach(), weight) for weight in weights]

    def lend_gradients(*_: Any) -> None:
        for view, weight in zip(views, weights, strict=True):
            view.grad = None if weight.grad is None else flat(weight.grad, weight)

    optimiser = torch.optim.Muon(views, learning_rate, weight_decay=0.02, adjust_lr_fn="match_rms_adamw")
    optimiser.register_step_pre_hook(lend_gradients)
    return optimiser
