"""Whether `find_width` finds the width: `python -m benchmarks.ranking.width [SECTION ...]`.

Every call has the default settings. `linear` and `curved` are data of a known dimension whose directions carry equal
variance. `patches` are 8 by 8 pixels of photographs, and are judged against a network trained at the chosen width.
"""

import argparse
import json
import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import codec
from benchmarks.ranking.autoencoders import MLP, Pair, Recipe
from benchmarks.tables import print_table, rounded

RESULTS = Path(__file__).with_name("results")
STARTS = (16, 32, 64)
SAMPLES, COLUMNS = 4096, 48
STEPS, LEARNING_RATE = 2000, 0.01  # those of `find_width`


def _mlp(*widths: int) -> nn.Module:
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())][:-1])


def _flat(dimension: int) -> Tensor:
    """Gaussian points of a random subspace, in which each column has a variance of about 1."""
    basis = torch.linalg.qr(torch.randn(COLUMNS, dimension)).Q.T
    return torch.randn(SAMPLES, dimension) @ basis * math.sqrt(COLUMNS / dimension)


def _bent(dimension: int) -> Tensor:
    """Each column is a sine of one direction, with its own phase."""
    points = torch.sin(_flat(dimension) + 2 * math.pi * torch.rand(COLUMNS))
    return points / points.std()


def _known(
    data: Callable[[int], Tensor], build: Callable[[int], Pair], arguments: argparse.Namespace
) -> dict[str, Any]:
    def found(dimension: int, start: int, seed: int) -> int:
        torch.manual_seed(seed)
        points = data(dimension)
        return codec.find_width(*build(start), points, seed=seed, concentrate=not arguments.plain, progress=False).k

    return {
        str(dimension): {
            f"k from {start}": [found(dimension, start, seed) for seed in arguments.seeds] for start in STARTS
        }
        for dimension in arguments.dimensions
    }


def linear(arguments: argparse.Namespace) -> dict[str, Any]:
    return _known(_flat, lambda width: (_mlp(COLUMNS, width), _mlp(width, 64, COLUMNS)), arguments)


def curved(arguments: argparse.Namespace) -> dict[str, Any]:
    return _known(_bent, lambda width: (_mlp(COLUMNS, 64, 64, width), _mlp(width, 64, 64, COLUMNS)), arguments)


def patches(arguments: argparse.Namespace) -> dict[str, Any]:
    judged, recipe = MLP.draw(8192, np.random.default_rng(1 << 20)), Recipe(MLP.build, MLP.draw, 128, LEARNING_RATE)

    def psnr(pair: Pair) -> float:
        return -10 * math.log10((pair[1](pair[0](judged)) - judged).square().mean().item())

    rows = {}
    for seed in arguments.seeds:
        narrow: dict[int, float] = {}
        for start in STARTS:
            torch.manual_seed(seed)
            options = {"coverage": arguments.coverage, "concentrate": not arguments.plain, "progress": False}
            found = codec.find_width(*MLP.build(start), MLP.draw, seed=seed, **options)
            if found.k not in narrow:
                narrow[found.k] = psnr(recipe.trained(MLP.build(found.k), STEPS, [seed]))
            ours = psnr((found.encoder, found.decoder))
            row = {
                "k": found.k,
                "dB": ours,
                "dB at k from the start": narrow[found.k],
                "behind": narrow[found.k] - ours,
            }
            rows[f"seed {seed}, from {start}"] = row
    return rows


def main() -> None:
    sections = {section.__name__: section for section in (linear, curved, patches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--dimensions", type=int, nargs="+", default=range(3, 11))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--coverage", type=float, help="for the patches (default: that of find_width)")
    parser.add_argument("--plain", action="store_true", help="the paper's plain method")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.sections or sections:
        results = rounded(sections[name](arguments))
        print_table(name, results)
        if vars(arguments) | {"sections": []} == vars(parser.parse_args([])):  # only a whole run is kept
            (RESULTS / f"width-{name}.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
