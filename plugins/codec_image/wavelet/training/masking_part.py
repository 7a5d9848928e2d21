"""The gains for the eye as a part in training.

The codec's own rounding has no gradient, so they are fitted through a smooth likeness of it: a soft dead zone, noise
for the other bins, and the bits of a model that knows only how dense the significant latents around are.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from codec_image.wavelet import masking
from codec_image.wavelet.analysis import quads_of
from codec_image.wavelet.gains import DIAGONAL, DIAGONAL_LEVELS, masking_strength
from codec_image.wavelet.opsin import Opsin
from codec_image.wavelet.training.examples import draw_picture
from codec_image.wavelet.training.perception import PLAIN_SHARE, errors, merged, mixed, to_responses
from codec_image.wavelet.weights import LEVELS, Weights

_HIDDEN = (32, 32)
_SIDE = 2 << LEVELS
_FIRST_BANDS = (
    (-0.4, 0.2, 1.1, 1.5, 1.8, 1.8, 1.5, 0.6),
    (-0.5, -0.5, 0.1, 0.7, 1.4, 1.5, 1.6, 0.9),
    (-0.3, -1.7, -0.5, 0.0, 0.2, 0.2, 0.0, -0.5),
)
_ANCHOR = 1.45  # octaves for brightness at levels 2 to 4, where the last lossy channel leaves nothing to see
_FINEST_STEP = 2.5 / 255
_CUT_STEPS = (4, 26)  # from a very good picture to a poor one
_BIN_WIDTH = 1.15  # in steps: a cut leaves some latents unrefined
_COST_OF_LEVEL = {1: 0.75, 2: 0.87}  # the real prior gains more on this model at fine levels
_HEADER_BITS = 300


class MaskingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = list(pairwise([masking.FEATURES, *_HIDDEN, 1]))
        self.bands = nn.Parameter(torch.tensor(_FIRST_BANDS))
        self.layers = nn.ParameterList(torch.randn(shape) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in shapes)
        self.layers[-1].data *= 0.1

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The bands' gains and the map, in octaves."""
        hidden = features
        for depth, (weight, bias) in enumerate(zip(self.layers, self.biases, strict=True)):
            hidden = (hidden.relu() if depth else hidden) @ weight + bias
        return self.anchored_bands(), hidden[..., 0] - hidden.mean()

    def anchored_bands(self) -> Tensor:
        """Gains that all rise together only move the cut, so they are held where they are."""
        is_level = torch.arange(LEVELS + 1, device=self.bands.device) != DIAGONAL
        return self.bands + is_level * (_ANCHOR - self.bands[0, 2:5].mean())


class MaskingPart:
    steps_a_picture = 1

    def __init__(self, network: MaskingNetwork) -> None:
        self._network = network
        self.networks: Sequence[tuple[nn.Module, float]] = [(network, 0.018)]

    @classmethod
    def of(cls, weights: Weights) -> Self:
        network = MaskingNetwork()
        if weights.masking:
            network.bands.data = torch.tensor(weights.masking.bands)
            for weight, bias, stored in zip(network.layers, network.biases, weights.masking.layers, strict=True):
                weight.data, bias.data = map(torch.tensor, stored)
        return cls(network)

    def study(self, weights: Weights, pictures: Sequence[Path], random: np.random.Generator) -> None:
        pixels = draw_picture(pictures, random, _SIDE)
        pixels = np.pad(pixels, [(0, _SIDE - side) for side in pixels.shape[:2]] + [(0, 0)], "symmetric")
        colour, responses = Opsin.fit(pixels.repeat(3 // pixels.shape[2], axis=2))
        components = np.stack([colour.component(responses, index) for index in range(3)])
        self._pyramids = [list(quads_of(component, weights)) for component in components]
        self._weights, self._components, self._colours = weights, components, to_responses(colour)

    def loss(self, random: np.random.Generator, device: torch.device) -> Tensor:
        """The log of the size at equal quality: the two are traded as a finer cut of this picture would trade them."""
        cut = torch.tensor(random.uniform(*np.log(_CUT_STEPS)), device=device, requires_grad=True)
        size, error = self._log_size_and_error(cut.exp() * _FINEST_STEP, random)
        bands = self._network.bands
        size_gradients, error_gradients = (
            torch.autograd.grad(value, [cut, *self._network.parameters()], retain_graph=True) for value in (size, error)
        )
        price = (-size_gradients[0] / error_gradients[0]).nan_to_num(1).clamp(0.3, 3)
        gradients = [first + price * second for first, second in zip(size_gradients, error_gradients, strict=True)][1:]
        length = torch.cat([gradient.flatten() for gradient in gradients]).norm().clamp(min=1)
        # Each pass back costs as much as the rest of a step, so these gradients are handed on and not found again.
        pairs = zip(self._network.parameters(), gradients, strict=True)
        slope = sum(((weight * gradient).sum() for weight, gradient in pairs), bands.new_zeros(())) / length
        return (size + error).detach() + slope - slope.detach()

    def tensors(self) -> dict[str, np.ndarray]:
        named = {"masking.bands": self._network.anchored_bands()}
        for depth, (weight, bias) in enumerate(zip(self._network.layers, self._network.biases, strict=True)):
            named |= {f"masking.{depth}.weight": weight, f"masking.{depth}.bias": bias}
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in named.items()}

    def _log_size_and_error(self, step: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=step.device)

        weights, (bands, cells) = self._weights, self._network(tensor(masking.cell_features(self._pyramids)))
        bits, error = _map_bits(cells) + _HEADER_BITS, None
        for level in range(LEVELS, 0, -1):
            first = 0 if error is None else 1
            quads = tensor(np.stack([quads[level - 1][first:] for quads in self._pyramids]))
            norms = tensor(np.sqrt(weights.energy[level]) / weights.steps[level])[first:, None, None]
            gains = _octaves(bands, cells, level)[:, first:].exp2() * norms / step
            latents, level_bits = _quantised(quads * gains, tensor(random.random(quads.shape, np.float32)))
            details = latents / gains - quads
            error = merged(details if error is None else torch.cat([error[:, None], details], 1), weights.lifting)
            bits = bits + level_bits * _COST_OF_LEVEL.get(level, 1)
        assert error is not None
        matrix, offsets = map(tensor, self._colours)
        original = mixed(matrix, tensor(self._components)) + offsets[:, None, None]
        found = errors(original[None], (original + mixed(matrix, error))[None])
        return bits.log(), (found.dissimilarity[0] + 1e-3).log() + PLAIN_SHARE / 2 * (found.squared[0] + 1e-9).log()


def _octaves(bands: Tensor, cells: Tensor, level: int) -> Tensor:
    """Role, plane of the quad, row, column: the smooth likeness of `Gains.steps` and `Gains.factors`."""
    planes = torch.arange(4, device=bands.device)
    by_plane = bands[:, level, None] + bands[:, DIAGONAL, None] * ((planes == 3) & (level <= DIAGONAL_LEVELS))
    places = functional.interpolate(cells[None, None], scale_factor=2.0 ** (masking.CELL_BITS - level), mode="area")
    is_masked = (torch.arange(3, device=bands.device) == 0)[:, None] & (planes > 0)
    return by_plane[..., None, None] + is_masked[..., None, None] * places * masking_strength(level) / 2


def _quantised(latents: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """What a decoder makes of latents that are given in steps, and the bits that they take."""
    steep = latents.clamp(-8, 8).square().square().square()
    significant = steep / (steep + 1)
    near = 0.75 * significant + 0.25 * significant.mean(1, keepdim=True)
    for _ in range(2):
        near = functional.avg_pool2d(functional.pad(near, (1, 1, 1, 1), "replicate"), 3, 1)
    chance = near.clamp(1e-3, 0.98)
    bits = significant * (0.9 + 1.1 * latents.abs().clamp(min=1).log2() - chance.log2())
    bits = bits - (1 - significant) * (1 - chance).log2()
    return significant * (latents + _BIN_WIDTH * (noise - 0.5)), bits.sum()


def _map_bits(cells: Tensor) -> Tensor:
    """About what `code_cells` spends on a map in quarter octaves."""
    changes = torch.cat([cells.diff(dim=axis).flatten() for axis in (0, 1)]) * 4
    return torch.log1p(16 * changes.square()).sum() / (4 * math.log(2))
