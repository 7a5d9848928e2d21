"""The claims of Trunz et al. about their Algorithm 1, tried on the texel autoencoder."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.materials.cases import Case
from codec import Ranking
from codec_material.fitting.autoencoder import Autoencoder
from codec_material.fitting.recipes import recipe_for
from codec_material.settings import Settings
from codec_material.sources import open_capture

COVERAGES = (0.95, 0.98, 0.99)
_RANDOM_ORDERS = 16


def claims(case: Case, k: int, effort: float) -> dict[str, Any]:
    """Three networks with equally many steps: wide throughout, pruned to k at half time, and k wide throughout."""
    recipe = recipe_for(open_capture(case.source), Settings(k, effort=effort))
    recipe = replace(recipe, architecture=replace(recipe.architecture, lobes=0))  # the paper has none
    steps, half = recipe.texel_steps, recipe.texel_steps // 2

    def trained(width: int) -> Autoencoder:
        sizes = replace(recipe.architecture, channels=width)
        network = Autoencoder(
            case.samples, case.source[1], replace(recipe, architecture=sizes), seed=0, progress=_quietly
        )
        network.learn(range(half))
        return network

    wide, narrow = trained(recipe.architecture.channels), trained(k)
    early = _papers(wide.rank())
    pruned = Autoencoder(case.samples, case.source[1], recipe, seed=0, progress=_quietly)
    pruned.load_state_dict(wide.state_dict())
    pruned.prune(early, k)
    pruned.nested = False  # the paper trains no prefixes
    for network in (wide, narrow, pruned):
        network.learn(range(half, steps))
    late, rng = _papers(wide.rank()), np.random.default_rng(0)
    counts = range(1, len(late))
    orders = [rng.permutation(len(late)) for _ in range(_RANDOM_ORDERS)]
    return {
        "effort": effort,
        "pruned": _psnr(pruned, [np.arange(k)])[0],
        "narrow from the start": _psnr(narrow, [np.arange(k)])[0],
        "rank correlation": spearmanr(early.values, late.values).statistic,
        "best k shared": len({*early.order[:k]} & {*late.order[:k]}),
        "k at half time": np.searchsorted(early.cumulative, COVERAGES).tolist(),
        "k at the end": np.searchsorted(late.cumulative, COVERAGES).tolist(),
        "cumulative": late.cumulative.tolist(),
        "Shapley order": _psnr(wide, [late.order[:count] for count in counts]),
        "random order": np.mean([_psnr(wide, [order[:count] for count in counts]) for order in orders], 0).tolist(),
    }


def _papers(ranking: Ranking) -> Ranking:
    return replace(ranking, order=ranking.by_value)


@torch.no_grad()
def _psnr(network: Autoencoder, coalitions: list[np.ndarray]) -> list[float]:
    latents, positions, scores = network.examples(4096)
    channels = np.arange(latents.shape[1])
    masks = (torch.from_numpy(np.isin(channels, coalition))[:, None] for coalition in coalitions)
    errors = ((network.decoder(latents * mask, positions) - scores).square().sum(1).mean() for mask in masks)
    return [-10 * math.log10(error + network.floor) for error in errors]


def _quietly(share: float) -> None:
    pass
