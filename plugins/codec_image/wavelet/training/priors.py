"""The two priors in torch: the float twins of what `kernels` runs in integers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from codec.compiled.dense import ACTIVATION_BITS, BYTE_BITS
from codec_image.wavelet.kernels import light, prior
from codec_image.wavelet.kernels.features import CENTRE, CONTEXT, ECHOES, FILTERED_AT, PATCH_COLUMNS, PATCH_ROWS, SIGNED
from codec_image.wavelet.training.fixed_point import Form, as_stored, to_bytes, to_floats, to_integers
from codec_image.wavelet.weights import Weights

_PATCH_SCALE = 1 / 8  # the guide's differences are far larger than the context's logarithms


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
        (filters, _), *layers = to_floats(weights, "prior", networks._forms())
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
        return to_integers("prior", layers, self._forms())

    def _forms(self) -> list[Form]:
        return [Form(*bits) for bits in pairwise([0, prior.FEATURE_BITS] + [ACTIVATION_BITS] * len(self.matrices))]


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


class LightNetworks(nn.Module):
    """The light priors, side by side in the same way."""

    def __init__(self, count: int, hidden: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise([light.LIGHT_INPUTS, *hidden, prior.OUTPUTS]))
        self.matrices = nn.ParameterList(torch.randn(count, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, outputs) for _, outputs in shapes)

    @classmethod
    def of(cls, weights: Weights) -> "LightNetworks":
        stored = weights.layers("light")
        networks = cls(len(stored[0].weight), [layer.weight.shape[-1] for layer in stored[:-1]])
        for matrix, bias, layer in zip(
            networks.matrices, networks.biases, to_floats(weights, "light", networks._forms()), strict=True
        ):
            matrix.data, bias.data = layer
        networks.biases[0].data += _light_centre() @ networks.matrices[0].data
        return networks

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the logit of a positive sign."""
        hidden = inputs / (1 << BYTE_BITS) - _light_centre().to(inputs.device)
        for depth, (matrix, bias, form) in enumerate(zip(self.matrices, self.biases, self._forms(), strict=True)):
            hidden = torch.baddbmm(bias[:, None], to_bytes(hidden) if depth else hidden, as_stored(matrix, form))
        return hidden, hidden[..., prior.TRUST]

    def tensors(self) -> dict[str, np.ndarray]:
        first = as_stored(self.matrices[0], self._forms()[0]).cpu()
        biases = [self.biases[0].cpu() - _light_centre() @ first, *self.biases[1:]]
        used = torch.arange(prior.OUTPUTS) <= prior.BLOCK  # the other outputs are padding, and zeros pack well
        layers = [*zip([*self.matrices[:-1], self.matrices[-1].cpu() * used], biases, strict=True)]
        return to_integers("light", layers, self._forms())

    def _forms(self) -> list[Form]:
        return [
            Form(*bits, takes_bytes=True) for bits in pairwise([BYTE_BITS] * len(self.matrices) + [ACTIVATION_BITS])
        ]


def _light_centre() -> torch.Tensor:
    """What to take from the inputs so that the signed ones are centred on 0."""
    index = torch.arange(light.LIGHT_INPUTS)
    return ((index >= light.SIGNS_AT) & (index < light.LIGHT_HINTS_AT)) * light.NO_SIGN / (1 << BYTE_BITS)
