"""Gradient descent on small networks, with no global state: every random number comes from the caller's generator."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from codec_material.fitting.samples import Progress

_WARM_UP = 20
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_THIN = 8  # a matrix this narrow has too few directions to even out
_ABOVE_DENORMAL = 1e-12


def linear(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, device="meta").to_empty(device="cpu")
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
    return layer


def linears(widths: Iterable[int], generator: torch.Generator) -> nn.ModuleList:
    return nn.ModuleList(linear(inputs, outputs, generator) for inputs, outputs in pairwise(widths))


def as_matrix(layer: nn.Module) -> np.ndarray:
    """Weights, with the bias as a last column."""
    return torch.column_stack([layer.get_parameter("weight"), layer.get_parameter("bias")]).detach().numpy()


@torch.enable_grad()
def descend(
    module: nn.Module, loss: Callable[[], Tensor], steps: range, total: int, rate: float, progress: Progress
) -> None:
    """Take `steps` of a schedule of `total`. Matrices move by Muon (Jordan et al., 2024), and the rest by Adam."""
    parameters = list(module.parameters())
    momenta = {each: torch.zeros_like(each) for each in parameters if each.ndim == 2 and min(each.shape) > _THIN}
    adam = torch.optim.Adam([each for each in parameters if each not in momenta], betas=(0.9, 0.98), fused=True)
    for step in steps:
        now = rate * min(1, (step - steps.start + 1) / _WARM_UP, 1.2 * (1 - step / total))
        for parameter in parameters:
            parameter.grad = None
        loss().backward()
        adam.param_groups[0]["lr"] = now
        adam.step()
        with torch.no_grad():
            for matrix, momentum in momenta.items():
                assert matrix.grad is not None
                momentum.lerp_(matrix.grad, 1 - _MOMENTUM).add_(_ABOVE_DENORMAL)
                direction = _orthogonalise(matrix.grad.lerp_(momentum, _MOMENTUM))
                matrix.sub_(direction, alpha=0.2 * now * max(matrix.shape) ** 0.5)
        progress((step + 1) / total)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """torch's own Muon does this in bfloat16, which most CPUs have to emulate."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + _ABOVE_DENORMAL)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
