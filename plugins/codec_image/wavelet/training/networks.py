"""The prior and the synthesis in torch: the float twins of what `kernels` runs in integers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from codec_image.wavelet.kernels import enhance, prior
from codec_image.wavelet.training.fixed_point import to_floats, to_integers
from codec_image.wavelet.weights import Weights

_FEATURE_BITS = 4
_ACTIVATION_BITS = 8


class PriorNetworks(nn.Module):
    """All the priors of a model, evaluated side by side: inputs have a first axis with one entry for each."""

    def __init__(self, count: int, hidden: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise([prior.FEATURES, *hidden, prior.OUTPUTS]))
        self.filters = nn.Parameter(torch.randn(count, prior.PATCH, prior.FILTERS) * _central_window()[:, None])
        self.matrices = nn.ParameterList(torch.randn(count, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, outputs) for _, outputs in shapes)

    @classmethod
    def of(cls, weights: Weights) -> "PriorNetworks":
        sizes = [weight.shape for weight, _, _ in weights.layers("prior")]
        networks = cls(sizes[0][0], [size[-1] for size in sizes[1:-1]])
        (filters, _), *layers = to_floats(weights, "prior", networks._bits())
        networks.filters.data = filters
        for matrix, bias, layer in zip(networks.matrices, networks.biases, layers, strict=True):
            matrix.data, bias.data = layer
        return networks

    def forward(self, features: torch.Tensor, patches: torch.Tensor) -> torch.Tensor:
        """`patches` are in units of the guide's step."""
        responses = patches @ self._balanced_filters()
        magnitudes = _kernel_log(1 + responses.abs())
        filtered = torch.cat([magnitudes, magnitudes * responses.detach().sign()], 2)
        first = self.matrices[0] / (1 << _FEATURE_BITS)
        hidden = torch.baddbmm(self.biases[0][:, None], features, first[:, : prior.FILTERS_AT])
        hidden = torch.baddbmm(hidden, filtered, first[:, prior.FILTERS_AT :])
        for matrix, bias in list(zip(self.matrices, self.biases, strict=True))[1:]:
            hidden = torch.baddbmm(bias[:, None], hidden.relu(), matrix)
        return hidden

    def tensors(self) -> dict[str, np.ndarray]:
        filters = self._balanced_filters()
        layers = [(filters, torch.zeros_like(filters[:, 0])), *zip(self.matrices, self.biases, strict=True)]
        tensors = to_integers("prior", layers, self._bits())
        rounded = tensors["prior.0.weight"]
        rounded[:, 0] -= rounded.sum(1, dtype=np.int16)  # rounding must not let brightness itself through
        return tensors

    def _balanced_filters(self) -> torch.Tensor:
        return self.filters - self.filters.mean(1, keepdim=True)

    def _bits(self) -> list[tuple[int, int]]:
        return [(0, 0), *pairwise([_FEATURE_BITS] + [_ACTIVATION_BITS] * len(self.matrices))]


def _central_window() -> torch.Tensor:
    rows, columns = torch.arange(prior.PATCH_ROWS) - 2.3, torch.arange(prior.PATCH_COLUMNS) - 3.3
    return torch.exp(-(rows[:, None] ** 2 + columns**2) / 3).flatten()


def _kernel_log(values: torch.Tensor) -> torch.Tensor:
    """Exactly the kernels' piecewise-linear 8 log2, with the gradient of the smooth one."""
    smooth = 8 * values.log2()
    stepped = ((values.detach().float().view(torch.int32) >> 20) - (127 << 3)).to(values.dtype)
    return smooth + (stepped - smooth.detach())


class SynthesisNetwork(nn.Module):
    """3x3 convolutions. A layer that keeps the width learns a change to the identity, which export folds in."""

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise([enhance.FEATURES, *hidden, enhance.OUTPUTS]))
        gains = [0.5] + [0.25] * (len(shapes) - 2) + [0.0]
        self.matrices = nn.ParameterList(
            torch.randn(9 * inputs, outputs) * gain / (9 * inputs) ** 0.5
            for (inputs, outputs), gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in shapes)

    @classmethod
    def of(cls, weights: Weights, level: int) -> "SynthesisNetwork":
        network = cls([weight.shape[-1] for weight, _, _ in weights.layers(f"synthesis.{level}")[:-1]])
        for depth, (matrix, bias) in enumerate(to_floats(weights, f"synthesis.{level}", network._bits())):
            network.matrices[depth].data, network.biases[depth].data = matrix - network._shortcut(depth), bias
        return network

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = features
        for depth, (matrix, bias) in enumerate(self._layers()):
            kernel = matrix.view(3, 3, -1, len(bias)).permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
            hidden = functional.conv2d(hidden.relu_() if depth else hidden, kernel, bias, padding=1)
        return hidden

    def tensors(self, level: int) -> dict[str, np.ndarray]:
        return to_integers(f"synthesis.{level}", self._layers(), self._bits())

    def _layers(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        matrices = [matrix + self._shortcut(depth) for depth, matrix in enumerate(self.matrices)]
        return list(zip(matrices, self.biases, strict=True))

    def _shortcut(self, depth: int) -> torch.Tensor:
        shortcut = torch.zeros_like(self.matrices[depth])
        if 0 < depth < len(self.matrices) - 1:
            shortcut.view(9, -1, shortcut.shape[1])[4].fill_diagonal_(1)
        return shortcut

    def _bits(self) -> list[tuple[int, int]]:
        return list(
            pairwise([enhance.ONE_BITS] + [_ACTIVATION_BITS] * (len(self.matrices) - 1) + [enhance.CORRECTION_BITS])
        )
