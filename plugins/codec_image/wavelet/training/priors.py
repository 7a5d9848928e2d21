"""The two priors in torch: the float twins of what `kernels` runs in integers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from codec.compiled.dense import ACTIVATION_BITS, BYTE_BITS, BYTE_LIMIT
from codec_image.fixed_point import Form, as_stored, to_bytes, to_floats, to_integers
from codec_image.wavelet.kernels import light, prior
from codec_image.wavelet.kernels.features import (
    CENTRE,
    CONTEXT,
    ECHOES,
    FEATURE_BITS,
    FILTERED_AT,
    FILTERS,
    PATCH_COLUMNS,
    PATCH_ROWS,
    SIGNED,
)
from codec_image.wavelet.weights import Weights

_LIGHT_PATCH = slice(PATCH_COLUMNS, PATCH_COLUMNS + light.LIGHT_PATCH)
_LIGHT_FILTER_BITS = 9  # a browser has to fetch them
_PATCH_SCALE = 1 / 8  # the guide's differences are far larger than the context's logarithms


class PriorNetworks(nn.Module):
    """All the priors of a model, evaluated side by side: inputs have a first axis with one entry for each."""

    def __init__(self, count: int, hidden: Sequence[int], of_bytes: bool = True) -> None:
        super().__init__()
        self.of_bytes = of_bytes
        filters, *shapes = prior.layer_shapes(hidden)
        spread = torch.cat([torch.full([CONTEXT], 0.05), _central_window()])
        self.filters = nn.Parameter(torch.randn(count, *filters) * spread[:, None])
        self.matrices = nn.ParameterList(torch.randn(count, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, outputs) for _, outputs in shapes)
        self.matrices[1].data *= 0.1
        self.biases[-1].data[:, prior.TRUST] = 1

    @classmethod
    def of(cls, weights: Weights) -> "PriorNetworks":
        last = weights.layers("prior")[-1].weight
        networks = cls(len(last), weights.prior_hidden, of_bytes=last.dtype == np.int8)
        (filters, _), *layers = to_floats(weights.layers("prior"), networks._forms())
        networks.filters.data = filters / _filter_scales()
        for matrix, bias, layer in zip(networks.matrices, networks.biases, layers, strict=True):
            matrix.data, bias.data = layer
        return networks

    def forward(self, signed: torch.Tensor, sizes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the logit of a positive sign."""
        guesses = signed @ (self.filters * _filter_scales().to(signed.device))
        strengths = _kernel_log(1 + guesses.abs())
        matrices = map(as_stored, self.matrices, self._forms()[1:])
        first, gates, *later = zip(matrices, (bias[:, None] for bias in self.biases), strict=True)
        unit, rectify = 1 << FEATURE_BITS, to_bytes if self.of_bytes else torch.relu
        sizes = sizes.clamp(max=BYTE_LIMIT) if self.of_bytes else sizes
        hidden = torch.baddbmm(first[1], sizes, first[0][:, :FILTERED_AT], alpha=1 / unit)
        hidden = rectify(torch.baddbmm(hidden, strengths, first[0][:, FILTERED_AT:], alpha=1 / unit))
        weighed = torch.baddbmm(gates[1], hidden, gates[0]) * strengths * guesses.detach().sign()
        lean = weighed.sum(2, keepdim=True) / unit
        leans = torch.cat([lean.abs(), lean * signed[..., CENTRE, None].sign()], 2)
        if self.of_bytes:
            leans = to_bytes(leans + leans.new_tensor([0, prior.LEAN_OFFSET / unit]))
        hidden = torch.cat([hidden[..., :-2], leans], 2)
        for depth, (matrix, bias) in enumerate(later):
            hidden = torch.baddbmm(bias, rectify(hidden) if depth else hidden, matrix)
        return hidden, lean[..., 0] * hidden[..., prior.TRUST]

    def tensors(self) -> dict[str, np.ndarray]:
        filters = self.filters.cpu() * _filter_scales()
        layers = [(filters, torch.zeros_like(filters[:, 0])), *zip(self.matrices, self.biases, strict=True)]
        return to_integers("prior", layers, self._forms())

    def _forms(self) -> list[Form]:
        hidden = BYTE_BITS if self.of_bytes else ACTIVATION_BITS
        middle = [(hidden, hidden)] * (len(self.matrices) - 3)
        bits = [(FEATURE_BITS, hidden), (hidden, ACTIVATION_BITS), *middle, (hidden, ACTIVATION_BITS)]
        return [Form(0, FEATURE_BITS), *(Form(*pair, self.of_bytes) for pair in bits)]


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
        filters, *shapes = light.light_shapes(hidden, prior.OUTPUTS)
        self.filters = nn.Parameter(torch.randn(count, *filters) * _central_window()[_LIGHT_PATCH, None])
        self.matrices = nn.ParameterList(torch.randn(count, *shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, outputs) for _, outputs in shapes)

    @classmethod
    def of(cls, weights: Weights) -> "LightNetworks":
        stored = weights.layers("light")
        networks = cls(len(stored[0].weight), [layer.weight.shape[-1] for layer in stored[1:-1]])
        (filters, _), *layers = to_floats(weights.layers("light"), networks._forms())
        networks.filters.data = filters / _PATCH_SCALE
        for matrix, bias, layer in zip(networks.matrices, networks.biases, layers, strict=True):
            matrix.data, bias.data = layer
        networks.biases[0].data += _light_centre() @ networks.matrices[0].data
        return networks

    def forward(self, signed: torch.Tensor, described: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the logit of a positive sign. `signed` is the full prior's, of which it takes the patch."""
        guesses = signed[..., CONTEXT:][..., _LIGHT_PATCH].float() @ (self.filters * _PATCH_SCALE)
        sizes = _kernel_log(1 + guesses.abs()).clamp(max=light.NO_SIGN - 1)
        has_sign = torch.arange(FILTERS, device=sizes.device) < light.SIGNED_GUESSES
        inputs = torch.cat([described, sizes.where(~has_sign, sizes * guesses.detach().sign() + light.NO_SIGN)], 2)
        hidden = inputs / (1 << BYTE_BITS) - _light_centre().to(inputs.device)
        for depth, (matrix, bias, form) in enumerate(zip(self.matrices, self.biases, self._forms()[1:], strict=True)):
            hidden = torch.baddbmm(bias[:, None], to_bytes(hidden) if depth else hidden, as_stored(matrix, form))
        return hidden, hidden[..., prior.TRUST]

    def tensors(self) -> dict[str, np.ndarray]:
        filters, first = self.filters.cpu() * _PATCH_SCALE, as_stored(self.matrices[0], self._forms()[1]).cpu()
        used = torch.arange(prior.OUTPUTS) <= prior.BLOCK  # the other outputs are padding, and zeros pack well
        matrices = [filters, *self.matrices[:-1], self.matrices[-1].cpu() * used]
        biases = [torch.zeros_like(filters[:, 0]), self.biases[0].cpu() - _light_centre() @ first, *self.biases[1:]]
        return to_integers("light", [*zip(matrices, biases, strict=True)], self._forms())

    def _forms(self) -> list[Form]:
        bits = pairwise([BYTE_BITS] * len(self.matrices) + [ACTIVATION_BITS])
        return [Form(0, FEATURE_BITS, most_bits=_LIGHT_FILTER_BITS), *(Form(*pair, takes_bytes=True) for pair in bits)]


def _light_centre() -> torch.Tensor:
    """What to take from the inputs so that the signed ones are centred on 0."""
    centre = torch.zeros(light.LIGHT_INPUTS)
    centre[light.SIGNS_AT : light.LIGHT_HINTS_AT] = centre[light.DESCRIBED :][: light.SIGNED_GUESSES] = light.NO_SIGN
    return centre / (1 << BYTE_BITS)
