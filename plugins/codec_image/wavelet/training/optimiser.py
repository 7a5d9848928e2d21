"""Muon for matrices. On networks this small it gets in minutes to where Adam takes hours."""

from collections.abc import Iterable

import torch

from codec.training.muon import orthogonalised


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
                    direction = orthogonalised(matrix.grad.lerp(momentum, group["momentum"]), iterations=5)
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])
