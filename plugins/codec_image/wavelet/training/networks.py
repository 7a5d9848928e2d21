"""The synthesis in torch: the float twin of what `kernels` runs in integers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from codec.compiled.dense import ACTIVATION_BITS, BYTE_BITS, BYTE_LIMIT
from codec_image.fixed_point import Form, as_stored, to_bytes, to_floats, to_integers
from codec_image.wavelet.kernels import enhance
from codec_image.wavelet.weights import Weights

_CORRECTION_SCALE = 1 / 32  # corrections are a small part of a step; at full scale, training diverges


class SynthesisNetwork(nn.Module):
    """3x3 convolutions. A layer that keeps the width learns a change to the identity, which export folds in."""

    def __init__(self, hidden: Sequence[int], of_bytes: bool = True) -> None:
        super().__init__()
        self.of_bytes = of_bytes
        shapes = list(pairwise([enhance.FEATURES, *hidden, enhance.OUTPUTS]))
        gains = [0.5] + [0.25] * (len(shapes) - 2) + [0.0]
        self.matrices = nn.ParameterList(
            torch.randn(9 * inputs, outputs) * gain / (9 * inputs) ** 0.5
            for (inputs, outputs), gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in shapes)

    @classmethod
    def of(cls, weights: Weights, level: int) -> "SynthesisNetwork":
        *stored, last = weights.layers(f"synthesis.{level}")
        network = cls([layer.weight.shape[-1] for layer in stored], of_bytes=last.weight.dtype == np.int8)
        for depth, (matrix, bias) in enumerate(to_floats(weights.layers(f"synthesis.{level}"), network._forms())):
            bias = bias + network._zero(depth) * matrix.sum(0)
            network.matrices[depth].data = (matrix - network._shortcut(depth)) / network._scale(depth)
            network.biases[depth].data = bias / network._scale(depth)
        return network

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = features
        if self.of_bytes:
            unit = 1 << BYTE_BITS
            hidden = (hidden * unit + 0.5).floor_().clamp_(-enhance.BYTE_ZERO, BYTE_LIMIT - enhance.BYTE_ZERO) / unit
        for depth, ((matrix, bias), form) in enumerate(zip(self._layers(), self._forms(), strict=True)):
            if depth:
                hidden = to_bytes(hidden) if form.takes_bytes else hidden.relu_()
            kernel = (
                as_stored(matrix, form)
                .view(3, 3, -1, len(bias))
                .permute(3, 2, 0, 1)
                .contiguous(memory_format=torch.channels_last)
            )
            hidden = functional.conv2d(hidden, kernel, bias, padding=1)
        return hidden

    def tensors(self, level: int) -> dict[str, np.ndarray]:
        layers = [
            (matrix, bias - self._zero(depth) * as_stored(matrix, form).sum(0))
            for depth, ((matrix, bias), form) in enumerate(zip(self._layers(), self._forms(), strict=True))
        ]
        return to_integers(f"synthesis.{level}", layers, self._forms())

    def _zero(self, depth: int) -> float:
        """What the kernel adds to a layer's inputs, since bytes have no sign."""
        return enhance.BYTE_ZERO / (1 << BYTE_BITS) if self.of_bytes and not depth else 0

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

    def _forms(self) -> list[Form]:
        hidden = [BYTE_BITS if self.of_bytes else ACTIVATION_BITS] * (len(self.matrices) - 1)
        bits = pairwise([BYTE_BITS if self.of_bytes else enhance.ONE_BITS, *hidden, enhance.CORRECTION_BITS])
        return [Form(*pair, takes_bytes=self.of_bytes) for pair in bits]
