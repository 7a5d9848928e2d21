"""Gradient descent on small networks, with no global state: every random number comes from the caller's generator."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from codec.training.muon import orthogonalised
from codec_material.fitting.samples import Progress

_WARM_UP = 20
_MOMENTUM, _MEMORY = 0.9, 0.98
_THIN = 8  # a matrix this narrow has too few directions to even out
_ABOVE_DENORMAL, _LEAST_POWER = 1e-12, 1e-16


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


@torch.enable_grad()
def descend(
    module: nn.Module, loss: Callable[[], Tensor], steps: range, total: int, rate: float, progress: Progress
) -> None:
    """Take `steps` of a schedule of `total`. Matrices move by Muon (Jordan et al., 2024), and the rest by Adam.

    Importing torch's optimisers takes a tenth as long as a whole fit, and its Muon needs bfloat16.
    """
    states = [(each, torch.zeros_like(each), torch.zeros_like(each)) for each in module.parameters()]
    for taken, step in enumerate(steps, 1):
        now = rate * min(1, taken / _WARM_UP, 1.2 * (1 - step / total))
        gradients = torch.autograd.grad(loss(), [parameter for parameter, *_ in states])
        unbiased = (1 - _MEMORY**taken) ** 0.5 / (1 - _MOMENTUM**taken)
        with torch.no_grad():
            for (parameter, momentum, power), gradient in zip(states, gradients, strict=True):
                momentum.lerp_(gradient, 1 - _MOMENTUM).add_(_ABOVE_DENORMAL)
                if parameter.ndim == 2 and min(parameter.shape) > _THIN:
                    direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM), iterations=4)
                    parameter.sub_(direction, alpha=0.2 * now * max(parameter.shape) ** 0.5)
                else:
                    power.lerp_(gradient.square().add_(_LEAST_POWER), 1 - _MEMORY)
                    parameter.addcdiv_(momentum, power.sqrt(), value=-now * unbiased)
        progress((step + 1) / total)
