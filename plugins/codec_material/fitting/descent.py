"""Gradient descent on small networks, with no global state: every random number comes from the caller's generator."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from codec.training.loop import descend
from codec.training.muon import Muon, split_by_shape
from codec_material.fitting.samples import Progress

_WARM_UP = 20
_NARROWEST_MATRIX = 9


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__(inputs, outputs)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)

    def reset_parameters(self) -> None:
        """Leaves the global generator alone."""


def linears(widths: Iterable[int], generator: torch.Generator) -> nn.ModuleList:
    return nn.ModuleList(Linear(inputs, outputs, generator) for inputs, outputs in pairwise(widths))


def as_matrix(layer: nn.Module) -> np.ndarray:
    """Weights, with the bias as a last column."""
    return torch.column_stack([layer.get_parameter("weight"), layer.get_parameter("bias")]).detach().numpy()


def minimise(
    module: nn.Module, loss: Callable[[], Tensor], steps: range, total: int, rate: float, progress: Progress
) -> None:
    """Take `steps` of a schedule of `total`, with a new optimiser that warms up first."""
    weights = split_by_shape(module.parameters(), _NARROWEST_MATRIX)
    descend(
        module,
        [Muon(*weights, rate, momentum=0.9, memory=0.98, iterations=4, floor=1e-12)],
        steps,
        loss=lambda step: loss(),
        schedule=lambda step: min(1, (step - steps.start + 1) / _WARM_UP, 1.2 * (1 - step / total)),
        after_step=lambda step, error: progress((step + 1) / total),
    )
