"""The linear half of the decoder: features by least squares, and layers that give their colour in any direction."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from codec_material.fitting.autoencoder import CUT_WEIGHT, LEAST_ERROR
from codec_material.fitting.descent import as_matrix, linears, minimise
from codec_material.fitting.recipes import Recipe
from codec_material.fitting.samples import Progress, part_of
from codec_material.network import direction_inputs

_RIDGE = 1e-5
_LEAST_ODDS = 0.3
_RATE = 0.035
_TOLERATED_SHARE = 0.1


class Features(NamedTuple):
    layer: np.ndarray
    gains: np.ndarray
    """Bring the layer's outputs to unit variance."""
    effects: np.ndarray
    """What each feature, and then the constant 1, adds to the targets."""
    error: float
    """What the features leave unexplained with every channel."""


def regress(cuts: Iterable[tuple[np.ndarray, np.ndarray]], floor: float, rank: int) -> Features:
    """Reduced-rank regression of targets on a texel's units, given as a pair of matrices for each prefix of channels.

    The last pair has every channel and counts most. `floor` is the error that lies outside the targets.
    """
    moments = []
    for units, targets in cuts:
        inputs = np.concatenate([units, np.ones_like(units[:1])], dtype=np.float64)
        gram, cross = inputs @ inputs.T / inputs.shape[1], inputs @ targets.T / inputs.shape[1]
        gram[:-1, :-1] += _RIDGE * (np.diag(gram)[:-1].mean() + _RIDGE) * np.eye(len(units))
        explained = (np.linalg.solve(gram, cross) * cross).sum()
        error = max(np.square(targets).sum(dtype=np.float64) / inputs.shape[1] - explained, 0) + floor + LEAST_ERROR
        moments.append(np.hstack([gram, cross]) / error)
    total = moments[-1] + CUT_WEIGHT * np.mean(moments[:-1] or [0], 0)
    gram, cross = np.hsplit(total / total[-1, len(total) - 1], [len(total)])
    centre, mean = gram[-1, :-1], cross[-1]
    covariance, cross = gram[:-1, :-1] - np.outer(centre, centre), cross[:-1] - np.outer(centre, mean)
    solution = np.linalg.solve(covariance, cross)
    root = np.linalg.cholesky(covariance).T
    _, spreads, axes = np.linalg.svd(root @ solution, full_matrices=False)
    axes = np.pad(axes[:rank], [(0, max(rank - len(axes), 0)), (0, 0)])
    spreads = np.resize(spreads, rank) * axes.any(1) + 0.1 * LEAST_ERROR**0.5
    weights = axes @ solution.T
    layer = np.column_stack([weights, -weights @ centre])
    effects = np.vstack([axes * spreads[:, None], mean])
    return Features(layer.astype(np.float32), (1 / spreads).astype(np.float32), effects.astype(np.float32), error)


def fit_directions(
    table: np.ndarray,
    lights: np.ndarray,
    views: np.ndarray | None,
    texel_error: float,
    recipe: Recipe,
    generator: torch.Generator,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """Layers that map each direction to its row of `table`. They train on if they add much to `texel_error`."""
    sizes = recipe.architecture
    inputs, wanted = torch.tensor(direction_inputs(lights, views).T), torch.from_numpy(table)
    centre, mean = inputs.mean(0), wanted.mean(0)
    inputs, wanted = 2 * (inputs - centre), wanted - mean
    spreads = wanted.square().mean(0).sqrt() + LEAST_ERROR**0.5
    scale = (spreads * spreads.view(3, -1)[:, 0].mean()).sqrt()
    layers = linears([inputs.shape[1], *[sizes.direction_width] * sizes.direction_depth, len(scale)], generator)
    *rectified, output = layers
    misses = wanted.norm(dim=1) + LEAST_ERROR**0.5

    def loss() -> Tensor:
        """A few directions near the highlight hold half the error, so directions are drawn by their last miss."""
        odds = misses / misses.mean() + _LEAST_ODDS
        draws = (torch.arange(recipe.batch) + torch.rand((), generator=generator)) * (odds.sum() / recipe.batch)
        rows = torch.searchsorted(odds.cumsum(0)[:-1], draws)
        values = inputs.index_select(0, rows)
        for layer in rectified:
            values = layer(values).relu_()
        errors = (output(values) * scale - wanted.index_select(0, rows)).square().sum(1)
        misses[rows] = errors.detach().sqrt() + LEAST_ERROR**0.5
        return ((errors / odds[rows]).mean() + LEAST_ERROR).log()

    steps = recipe.direction_steps
    minimise(layers, loss, range(steps), steps, _RATE, part_of(progress, 0, 2))
    if misses.square().mean() / 3 > _TOLERATED_SHARE * texel_error:
        minimise(layers, loss, range(2 * steps), 2 * steps, _RATE / 2, part_of(progress, 1, 2))
    progress(1)
    *hidden, last = map(as_matrix, layers)
    hidden[0][:, :-1] *= 2
    hidden[0][:, -1] -= hidden[0][:, :-1] @ centre.numpy()
    last *= scale.numpy()[:, None]
    last[:, -1] += mean.numpy()
    return {f"direction{depth}": layer for depth, layer in enumerate(hidden)} | {"basis": last}
