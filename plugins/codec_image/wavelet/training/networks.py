"""The prior and the synthesis in torch: the float twins of what `kernels` runs in integers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from codec.compiled.dense import ACTIVATION_BITS
from codec_image.wavelet.kernels import enhance, prior
from codec_image.wavelet.kernels.features import CENTRE, CONTEXT, ECHOES, FILTERED_AT, PATCH_COLUMNS, PATCH_ROWS, SIGNED
from codec_image.wavelet.training.fixed_point import to_floats, to_integers
from codec_image.wavelet.weights import Weights

_PATCH_SCALE = 1 / 8  # the guide's differences are far larger than the context's logarithms
_CORRECTION_SCALE = 1 / 32  # corrections are a small part of a step; at full scale, training diverges


class PriorNetworks(nn.Module):
    """All the priors of a model, evaluated side by side: inputs have a first axis with one entry for each."""

    def __init__(self, count: int, hidden: Sequence[int]) -> None:
        super().__init__()
        filters, *shapes = prior.layer_shapes(hidden)
        spread = torch.cat([torch.full([CONTEXT], 0.05), _central_window()])
        self.filters = nn.Parameter(torch.randn(count, *filters) * spread[:, None])
        self.matrices = nn.ParameterList(torch.randn(count, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, outputs) for _, outputs in shapes)
        self.matrices[1].data *= 0.1
        self.biases[-1].data[:, prior.TRUST] = 1

    @classmethod
    def of(cls, weights: Weights) -> "PriorNetworks":
        networks = cls(len(weights.layers("prior")[0][0]), weights.prior_hidden)
        (filters, _), *layers = to_floats(weights, "prior", networks._bits())
        networks.filters.data = filters / _filter_scales()
        for matrix, bias, layer in zip(networks.matrices, networks.biases, layers, strict=True):
            matrix.data, bias.data = layer
        return networks

    def forward(self, signed: torch.Tensor, sizes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the logit of a positive sign."""
        guesses = signed @ (self.filters * _filter_scales().to(signed.device))
        strengths = _kernel_log(1 + guesses.abs())
        first, gates, *later = zip(self.matrices, (bias[:, None] for bias in self.biases), strict=True)
        unit = 1 << prior.FEATURE_BITS
        hidden = torch.baddbmm(first[1], sizes, first[0][:, :FILTERED_AT], alpha=1 / unit)
        hidden = torch.baddbmm(hidden, strengths, first[0][:, FILTERED_AT:], alpha=1 / unit).relu()
        weighed = torch.baddbmm(gates[1], hidden, gates[0]) * strengths * guesses.detach().sign()
        lean = weighed.sum(2, keepdim=True) / unit
        hidden = torch.cat([hidden[..., :-2], lean.abs(), lean * signed[..., CENTRE, None].sign()], 2)
        for depth, (matrix, bias) in enumerate(later):
            hidden = torch.baddbmm(bias, hidden.relu() if depth else hidden, matrix)
        return hidden, lean[..., 0] * hidden[..., prior.TRUST]

    def tensors(self) -> dict[str, np.ndarray]:
        filters = self.filters.cpu() * _filter_scales()
        layers = [(filters, torch.zeros_like(filters[:, 0])), *zip(self.matrices, self.biases, strict=True)]
        return to_integers("prior", layers, self._bits())

    def _bits(self) -> list[tuple[int, int]]:
        return list(pairwise([0, prior.FEATURE_BITS] + [ACTIVATION_BITS] * len(self.matrices)))


def _filter_scales() -> torch.Tensor:
    """The echoes follow the context, and are like it in size."""
    return torch.where(torch.arange(SIGNED) < CONTEXT + ECHOES, 1, _PATCH_SCALE)[:, None]


def _central_window() -> torch.Tensor:
    rows, columns = torch.arange(PATCH_ROWS) - 2.3, torch.arange(PATCH_COLUMNS) - 3.3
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
            network.matrices[depth].data = (matrix - network._shortcut(depth)) / network._scale(depth)
            network.biases[depth].data = bias / network._scale(depth)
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
        return [
            (matrix * self._scale(depth) + self._shortcut(depth), bias * self._scale(depth))
            for depth, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True))
        ]

    def _scale(self, depth: int) -> float:
        return _CORRECTION_SCALE if depth == len(self.matrices) - 1 else 1.0

    def _shortcut(self, depth: int) -> torch.Tensor:
        shortcut = torch.zeros_like(self.matrices[depth])
        if 0 < depth < len(self.matrices) - 1:
            shortcut.view(9, -1, shortcut.shape[1])[4].fill_diagonal_(1)
        return shortcut

    def _bits(self) -> list[tuple[int, int]]:
        return list(
            pairwise([enhance.ONE_BITS] + [ACTIVATION_BITS] * (len(self.matrices) - 1) + [enhance.CORRECTION_BITS])
        )
