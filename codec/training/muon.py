"""The step that defines the Muon optimiser (Jordan et al., 2024), for models that need it without bfloat16."""

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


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
