"""How unlike two pictures look: the loss of everything that is trained for the eye.

It compares local means, contrast and structure at five scales, as SSIM does, and punishes an edge that the original
lacks. Its terms and most of their weights follow SSIMULACRA2's. That metric lets skies drift towards red or green,
so red has more weight here. It also ignores fine colour, so a share of plain squared error is added.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from codec_image.wavelet.colour import BYTE_TO_FULL, ColourTransform
from codec_image.wavelet.kernels.lifting import merge
from codec_image.wavelet.kernels.opsin import BIAS, BLACK, WHITE
from codec_image.wavelet.kernels.pixels import MATRIX_BITS
from codec_image.wavelet.opsin import OPPONENT

PLAIN_SHARE = 0.1
"""One percent more plain error counts as so many percent more dissimilarity."""

_TO_JUDGED = torch.tensor(OPPONENT * [[1], [1], [7 / 8]], dtype=torch.float32)  # brightness, blue and red
_BLACK = (BLACK + BIAS) / (WHITE + BIAS)
_PLAIN_WEIGHTS = (1, 0.2, 0.25)
_STEADYING = 9e-4  # a variance under this hides no error
_SMALLEST_SIDE = 12
# By scale; for mean unlikeness, and the worst unlikeness, added edges and lost edges; of brightness, blue and red.
_WEIGHTS = torch.tensor(
    [
        [(0, 0, 0), (7.5, 0, 0), (0, 0, 0), (17, 0, 0)],
        [(0, 0, 0), (6.7, 0, 1.1), (0, 0, 0), (1, 0, 0)],
        [(225, 0, 5), (19, 0, 1.8), (0, 0, 11), (0, 0, 0)],
        [(176, 0, 7), (24, 8.8, 1.9), (0, 23, 11), (0, 0, 0)],
        [(0, 95, 10), (35, 0, 0), (45, 171, 1), (0, 1, 0)],
    ]
)


class Errors(NamedTuple):
    """One of each for every picture of a batch."""

    dissimilarity: Tensor
    squared: Tensor

    def share_of(self, whole: "Errors") -> Tensor:
        """The loss of crops as a share of their `whole` pictures', so that every picture and size counts alike."""
        plain = self.squared / (whole.squared + 1e-6)
        return self.dissimilarity / (whole.dissimilarity + 0.2) + PLAIN_SHARE / 2 * plain


def to_responses(colour: ColourTransform) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the offsets from a picture's components to what `errors` takes. Grey is padded to three."""
    matrix = colour.inverse()[:3, :3] / (1 << MATRIX_BITS) if colour.axes else np.outer(np.ones(3), [1, 0, 0])
    means = np.resize(np.frombuffer(colour.means[:3], np.uint8), 3) * float(BYTE_TO_FULL)
    return (matrix / (WHITE + BIAS)).astype(np.float32), ((means + BIAS) / (WHITE + BIAS)).astype(np.float32)


def mixed(matrix: Tensor, pictures: Tensor) -> Tensor:
    """Apply a matrix, or one for each picture, to the colours."""
    return (matrix @ pictures.flatten(-2)).unflatten(-1, pictures.shape[-2:])


def errors(original: Tensor, decoded: Tensor, first_scale: int = 0) -> Errors:
    """Both are the cones' responses, with white at 1: picture, cone, height, width.

    A picture that is already reduced begins at a later scale. From a distance it is light that blurs, not responses.
    """
    to_judged, pair = _TO_JUDGED.to(original.device), torch.stack([original, decoded])
    if not first_scale:  # a low-pass picture overshoots by rights
        pair = pair.clamp(_BLACK, 1)
    squared = mixed(to_judged, pair[1] - pair[0]).square().mean((2, 3)) @ original.new_tensor(_PLAIN_WEIGHTS)
    total, light = original.new_zeros(len(original)), pair * pair * pair
    for weights in _WEIGHTS[first_scale:].to(original.device):
        used = weights.any(0)
        total = total + torch.einsum("ptc,tc->p", _terms(*mixed(to_judged[used], pair)), weights[:, used])
        if min(light.shape[-2:]) < 2 * _SMALLEST_SIDE:
            break
        light = functional.avg_pool2d(light.flatten(0, 1), 2).unflatten(0, (2, -1))
        pair = (light.clamp(min=1e-3).log() / 3).exp()
    return Errors(total, squared)


def _terms(original: Tensor, decoded: Tensor) -> Tensor:
    """Picture, term, colour."""
    error = decoded - original
    mean, shift = _blurred(original), _blurred(error)
    variances = _blurred(original.square() + decoded.square()) - mean.square() - (mean + shift).square()
    structure = (_blurred(error.square()) - shift.square()) / (variances + _STEADYING)
    unlikeness = structure + shift.square() * (1 - structure)
    edges = (1 + (decoded - mean - shift).abs()) / (1 + (original - mean).abs()) - 1
    return torch.stack([unlikeness.mean((2, 3)), *map(_worst, (unlikeness, edges.relu(), (-edges).relu()))], 1)


def _worst(values: Tensor) -> Tensor:
    """The 4-norm, which the worst places decide."""
    return (values.square().square().mean((2, 3)) + 1e-24) ** 0.25


def _blurred(pictures: Tensor) -> Tensor:
    down, across = (_window(side).to(pictures.device) for side in pictures.shape[2:])
    return down @ pictures @ across.T


@cache
def _window(side: int) -> Tensor:
    distances = torch.arange(side)[:, None] - torch.arange(side)
    weights = torch.exp(-distances.square() / 4.5) * (distances.abs() <= 5)
    return weights / weights.sum(1, keepdim=True)


def merged(quads: Tensor, lifting: np.ndarray) -> Tensor:
    """What `lifting.merge` gives for quads in the last three axes, but with a gradient."""
    *others, _, height, width = quads.shape
    blocks = quads.unflatten(-3, (2, 2)).transpose(-3, -2).reshape(*others, 2 * height, 2 * width)
    down, across = (_basis(side, tuple(lifting)).to(quads.device) for side in (height, width))
    return down.T @ blocks @ across


@cache
def _basis(count: int, lifting: tuple[int, ...]) -> Tensor:
    """The line that each of `count` low-pass coefficients gives, and then each high-pass one."""
    lines, impulse = np.empty((2, count, 1, 2 * count), np.int32), 1 << 20
    for high, place in np.ndindex(2, count):
        quad = np.zeros((4, 1, count), np.int32)
        quad[high, 0, place] = impulse
        merge(quad, lines[high, place], np.array(lifting))
    return torch.from_numpy(lines.reshape(2 * count, -1) / np.float32(impulse)).float()
