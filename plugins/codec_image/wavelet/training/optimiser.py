"""Muon for matrices. On networks this small it gets in minutes to where Adam takes hours."""

from collections.abc import Iterable

import torch

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class StackedMuon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum. Unlike `torch.optim.Muon`, it takes a stack of matrices at once."""

    def __init__(self, matrices: Iterable[torch.Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is not None:
                    momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                    momentum.lerp_(matrix.grad, 1 - group["momentum"])
                    direction = _orthogonalised(matrix.grad.lerp(momentum, group["momentum"]))
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    stack = stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = stack.mT @ stack
        stack = torch.baddbmm(stack, stack, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), beta=linear)
    return stack.reshape(matrices.shape)
