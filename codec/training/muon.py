"""The optimiser of every bundled model: Muon (Jordan et al., 2024) for matrices, and Adam for the other weights.

On networks this small, Muon gets in minutes to where Adam takes hours. Torch has one, but it takes neither kernels nor
stacks of matrices, and always uses bfloat16. Creating any `torch.optim.Optimizer` also imports torch's compiler, which
takes seconds, so this class only has their interface.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_MOMENTUM = 0.9
_ADAM_STEP_SIZE = 0.2  # the root mean square of a typical step, over the learning rate
_LEAST_POWER = 1e-16


def split_by_shape(weights: Iterable[Tensor], narrowest: int = 8) -> tuple[list[Tensor], list[Tensor]]:
    """The trainable matrices and kernels, and the other weights. A thin matrix has too few directions to even out."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weight in weights:
        if weight.requires_grad:
            wide = weight.ndim > 1 and min(len(weight), weight[0].numel()) >= narrowest
            (matrices if wide else others).append(weight)
    return matrices, others


@dataclass(eq=False, repr=False)
class Muon:
    """Moves `matrices` along their orthogonalised momentum, and `others` by Adam at the learning rate `lr`."""

    matrices: list[Tensor]
    others: list[Tensor]
    lr: float
    _: KW_ONLY
    gain: float | None = None
    """A matrix's step in each direction, over `lr`. By default it follows the shape, to be as large as Adam's step."""
    stacked: bool = False
    """Whether a weight of three axes is a stack of matrices. If not, it is a kernel with a row for each output."""
    weight_decay: float = 0.0
    """The share of itself that a matrix loses in a step, over `lr`."""
    momentum: float = 0.95
    """Of the matrices."""
    memory: float = 0.99
    """The share of Adam's mean squared gradient that a step keeps."""
    iterations: int = 5
    """Of the orthogonalisation."""
    rough: bool = False
    """Whether to orthogonalise in bfloat16 where the device is fast at it, which pays for large matrices."""
    floor: float = 0.0
    """Added to every momentum, so that those of dead units do not decay into denormal numbers, which are slow."""

    def __post_init__(self) -> None:
        self.param_groups: list[dict[str, Any]] = [{"lr": self.lr}]
        self._in_bfloat16 = self.rough and all(has_fast_bfloat16(weight.device) for weight in self.matrices)
        self._matrix_states = [{"momentum": torch.zeros_like(weight)} for weight in self.matrices]
        self._other_states = [
            {"momentum": torch.zeros_like(weight), "power": torch.zeros_like(weight), "steps": torch.tensor(0)}
            for weight in self.others
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Move every weight that has a gradient."""
        lr = self.param_groups[0]["lr"]
        for weight, state in zip(self.matrices, self._matrix_states, strict=True):
            if (gradient := weight.grad) is not None:
                self._muon_step(weight, gradient, lr, **state)
        for weight, state in zip(self.others, self._other_states, strict=True):
            if (gradient := weight.grad) is not None:
                self._adam_step(weight, gradient, lr, **state)

    def _muon_step(self, weight: Tensor, gradient: Tensor, lr: float, momentum: Tensor) -> None:
        self._follow(momentum, gradient, self.momentum)
        ahead = gradient.lerp(momentum, self.momentum)  # Nesterov's
        if self._in_bfloat16:
            ahead = ahead.bfloat16()
        if weight.ndim > 2 and not self.stacked:  # the order of the columns is free, and that in memory needs no copy
            axes = 0, *sorted(range(1, weight.ndim), key=weight.stride, reverse=True)
            weight, ahead = weight.permute(axes), ahead.permute(axes).flatten(1)
        direction = orthogonalised(ahead, self.iterations)
        gain = self.gain or _ADAM_STEP_SIZE * max(direction.shape[-2:]) ** 0.5
        if self.weight_decay:
            weight.mul_(1 - lr * self.weight_decay)
        weight.sub_(direction.reshape(weight.shape), alpha=lr * gain)

    def _adam_step(
        self, weight: Tensor, gradient: Tensor, lr: float, momentum: Tensor, power: Tensor, steps: Tensor
    ) -> None:
        taken = int(steps.add_(1))
        self._follow(momentum, gradient, _ADAM_MOMENTUM)
        power.lerp_(gradient.square().add_(_LEAST_POWER), 1 - self.memory)
        unbiased = (1 - self.memory**taken) ** 0.5 / (1 - _ADAM_MOMENTUM**taken)
        weight.addcdiv_(momentum, power.sqrt(), value=-lr * unbiased)

    def _follow(self, momentum: Tensor, gradient: Tensor, inertia: float) -> None:
        momentum.lerp_(gradient, 1 - inertia)
        if self.floor:
            momentum.add_(self.floor)

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self._matrix_states + self._other_states)), "param_groups": self.param_groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for number, state in self.state_dict()["state"].items():
            for name, tensor in state.items():
                tensor.copy_(state_dict["state"][number][name])


def has_fast_bfloat16(device: torch.device) -> bool:
    return torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()


def orthogonalised(matrices: Tensor, iterations: int) -> Tensor:
    """A matrix, or each of a stack, with its singular values brought near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT, iterations).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    multiply_add = torch.addmm if matrices.ndim == 2 else torch.baddbmm
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(iterations):
        gram = matrices @ matrices.mT
        matrices = multiply_add(
            matrices, multiply_add(gram, gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear
        )
    return matrices
