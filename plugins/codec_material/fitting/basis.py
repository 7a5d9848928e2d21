"""The linear half of the decoder: features by least squares, and layers that give their colour in any direction."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from codec_material.fitting.autoencoder import CUT_WEIGHT, LEAST_ERROR
from codec_material.fitting.descent import as_matrix, descend, linears
from codec_material.fitting.recipes import Recipe
from codec_material.fitting.samples import Progress
from codec_material.network import direction_inputs

_RIDGE = 1e-5
_LEAST_ODDS = 0.3
_RATE = 0.035


def regress(cuts: Iterable[tuple[np.ndarray, np.ndarray]], floor: float, rank: int) -> tuple[np.ndarray, ...]:
    """Reduced-rank regression of targets on a texel's units, given as a pair of matrices for each prefix of channels.

    The last pair has every channel and counts most. Returns the layer, the gains that bring its outputs to unit
    variance, and what each of those and then the constant 1 add to the targets.
    """
    moments = []
    for units, targets in cuts:
        inputs = np.concatenate([units, np.ones_like(units[:1])], dtype=np.float64)
        gram, cross = inputs @ inputs.T / inputs.shape[1], inputs @ targets.T / inputs.shape[1]
        gram[:-1, :-1] += _RIDGE * (np.diag(gram)[:-1].mean() + _RIDGE) * np.eye(len(units))
        explained = (np.linalg.solve(gram, cross) * cross).sum()
        error = np.square(targets).sum(dtype=np.float64) / inputs.shape[1] - explained
        moments.append(np.hstack([gram, cross]) / (max(error, 0) + floor + LEAST_ERROR))
    total = moments[-1] + CUT_WEIGHT * np.mean(moments[:-1] or 0, 0)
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
    return tuple(part.astype(np.float32) for part in (layer, 1 / spreads, np.vstack([axes * spreads[:, None], mean])))


def fit_directions(
    table: np.ndarray,
    lights: np.ndarray,
    views: np.ndarray | None,
    recipe: Recipe,
    generator: torch.Generator,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """Layers that map each direction to its row of `table`."""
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

    descend(layers, loss, range(recipe.direction_steps), recipe.direction_steps, _RATE, progress)
    *hidden, last = map(as_matrix, layers)
    hidden[0][:, :-1] *= 2
    hidden[0][:, -1] -= hidden[0][:, :-1] @ centre.numpy()
    last *= scale.numpy()[:, None]
    last[:, -1] += mean.numpy()
    return {f"direction{depth}": layer for depth, layer in enumerate(hidden)} | {"basis": last}
