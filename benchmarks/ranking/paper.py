"""The claims of Trunz et al. (2022), at a small scale: `python -m benchmarks.ranking.paper FOLDER [SECTION ...]`.

(a) Pruning at half time ends near training at that width from the start. (b) The ranking at half time agrees with the
one at the end. (c) The Shapley order beats a random one at every k. (e) DASP's time grows fourfold with twice the
channels. `cae` is trained as in the paper, without tiers; every 16th picture is held out for the errors.
"""

import argparse
import json
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import Tensor, nn

import codec
from benchmarks.charts import FIGURES
from benchmarks.ranking.autoencoders import MLP, Pair, Recipe
from benchmarks.tables import print_table, rounded
from codec.adapter.training import Binarise, Crops
from codec.networks.games import LossGame
from codec.networks.task import Task
from codec.pictures.folders import find_pictures
from codec.shapley.precedence import PartialOrder
from codec.support.figures import new_figure, save_figure
from codec_image.cae.model import CaeModel

RESULTS = Path(__file__).with_name("results")
WIDE, NARROW = 32, 22
RANDOM_ORDERS = 12
PAPERS = "end, paper's game by DASP"
PAPER_MINUTES = {8: 0.43, 16: 1.73, 32: 7.2, 64: 30.3, 128: 141.6}
"""The paper's DASP on its material decoder."""


def decibels(error: Any) -> Any:
    return -10 * np.log10(error)


@torch.no_grad()
def psnr(pair: Pair, pictures: Tensor) -> float:
    return float(decibels(float((pair[1](pair[0](pictures)) - pictures).square().mean())))


@torch.no_grad()
def curves(pair: Pair, pictures: Tensor, orders: np.ndarray) -> np.ndarray:
    """PSNR with the first 0 to all channels of each order."""
    game = LossGame(Task(pair[1], pair[0](pictures), pictures), PartialOrder(WIDE))
    return decibels(game.common_losses(np.arange(len(pictures)), orders.argsort(), np.arange(WIDE + 1)).mean(axis=0))


def experiment(recipe: Recipe, held_out: Tensor, steps: int, samples: int, seed: int) -> dict[str, Any]:
    """Three runs with the same batches and schedule: wide, pruned at half time, and narrow from the start."""
    torch.manual_seed(seed)
    wide, narrow = recipe.build(WIDE), recipe.build(NARROW)
    options: dict[str, Any] = {"seed": seed, "tolerance": 0.02, "progress": False}
    training = {"steps": steps, "batch_size": recipe.batch_size, "learning_rate": recipe.learning_rate}
    found = codec.find_width(*wide, recipe.draw, k=NARROW, samples=samples, concentrate=False, **training, **options)
    wide = recipe.trained(found.wide, steps // 2, [seed, 1])
    narrow_at_half = recipe.trained(narrow, steps // 2, [seed, 0])
    narrow = recipe.trained(narrow_at_half, steps // 2, [seed, 1])

    targets = recipe.draw(samples, np.random.default_rng(seed))
    latents = wide[0](targets).detach()
    rankings = {
        "half time": found.ranking,
        "end": codec.rank(wide[1], latents, targets, **options),
        PAPERS: codec.rank(wide[1], latents[: samples // 4], game="output", estimator="dasp", sizes=4, **options),
    }
    random = np.random.default_rng(seed)
    orders = [
        rankings["end"].by_value,
        rankings[PAPERS].by_value,
        rankings["end"].order,
        *(random.permutation(WIDE) for _ in range(RANDOM_ORDERS)),
    ]
    by_loss, by_output, improved, *others = curves(wide, held_out[: len(held_out) // 4], np.array(orders))
    halves_and_ends = {
        "wide": (found.wide, wide),
        "pruned": (codec.prune(*found.wide, found.ranking, NARROW), (found.encoder, found.decoder)),
        "narrow": (narrow_at_half, narrow),
    }
    return {
        "steps": steps,
        "PSNR": {name: [psnr(pair, held_out) for pair in pairs] for name, pairs in halves_and_ends.items()},
        "shares": {name: ranking.shares.tolist() for name, ranking in rankings.items()},
        "k for 92%, 95%": {
            name: np.searchsorted(each.cumulative, (0.92, 0.95)).tolist() for name, each in rankings.items()
        },
        "rank correlation": float(spearmanr(found.ranking.values, rankings["end"].values).statistic),
        "kept by both": len({*found.ranking.kept(NARROW)} & {*orders[0][:NARROW].tolist()}),
        "Shapley orders": {
            "loss game": by_loss.tolist(),
            "paper's game": by_output.tolist(),
            "improved order": improved.tolist(),
        },
        "random orders": np.array(others).tolist(),
    }


def cae(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    def build(channels: int) -> Pair:
        encoder, decoder = CaeModel.build(**{**CaeModel.architecture, "channels": channels})
        pair = nn.Sequential(encoder, Binarise(CaeModel.binariser)), decoder
        return pair[0].to(memory_format=torch.channels_last), pair[1].to(memory_format=torch.channels_last)

    pictures = find_pictures(arguments.folder)
    crops = Crops([path for number, path in enumerate(pictures) if number % 16], 48)
    held_out = Crops(pictures[::16], 48)(256, np.random.default_rng(0))
    return [experiment(Recipe(build, crops, 8, 2e-3), held_out, arguments.steps, samples=128, seed=0)]


def mlp(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Patches of 8 by 8 pixels. It is cheap enough for several seeds."""
    held_out = Crops(find_pictures(arguments.folder)[::16], 8)(4096, np.random.default_rng(0)).flatten(1) - 0.5
    return [experiment(MLP, held_out, arguments.steps // 4, samples=2048, seed=seed) for seed in range(3)]


def dasp(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    """CPU seconds with every size of coalition, on 128 samples of the MLP."""
    rows = {}
    for channels in PAPER_MINUTES:
        problem, rows[str(channels)] = MLP.problem(channels, 128, steps=100), {}
        for estimator in ("dasp", "sampler"):
            start = time.process_time()
            codec.rank(*problem, estimator=estimator, progress=False)
            rows[str(channels)][estimator] = time.process_time() - start
    for (fewer, before), (more, row) in pairwise(rows.items()):
        row["growth"] = row["dasp"] / before["dasp"]
        row["paper's growth"] = PAPER_MINUTES[int(more)] / PAPER_MINUTES[int(fewer)]
    return rows


def summary(run: dict[str, Any]) -> dict[str, Any]:
    row = {f"{name} dB": end for name, (_, end) in run["PSNR"].items()} | run["k for 92%, 95%"]
    row |= {name: run[name] for name in ("rank correlation", "kept by both")}
    for game, curve in run["Shapley orders"].items():
        lead = (np.array(curve) - np.mean(run["random orders"], axis=0))[1:-1]
        row[f"lead of the {game}: ks, mean dB, least dB"] = [int((lead > 0).sum()), lead.mean(), lead.min()]
    return row


def plot_claims(run: dict[str, Any], title: str, path: Path) -> None:
    figure, counts = new_figure(panels=4), np.arange(WIDE + 1)
    training, agreement, orders, shares = figure.axes
    labels = {"wide": f"{WIDE} channels", "pruned": f"pruned to {NARROW}", "narrow": f"{NARROW} from the start"}
    for name, label in labels.items():
        training.plot(["half time", "end"], run["PSNR"][name], marker="o", label=label)
    training.set(title=f"(a) {title}", ylabel="held-out PSNR (dB)")
    agreement.loglog(run["shares"]["half time"], run["shares"]["end"], "o", label="a channel", nonpositive="mask")
    agreement.axline((0.01, 0.01), (0.1, 0.1), color="0.6", linewidth=0.8)
    agreement.set(title=f"(b) rank correlation {run['rank correlation']:.2f}", xlabel="share at half time")
    agreement.set(ylabel="share at the end")
    orders.plot(counts, np.transpose(run["random orders"]), color="0.85", linewidth=0.8)
    orders.plot(counts, np.mean(run["random orders"], axis=0), color="0.4", label="mean of random orders")
    for (game, curve), colour in zip(run["Shapley orders"].items(), ("C1", "C2", "C3"), strict=True):
        orders.plot(counts, curve, marker=".", color=colour, label=game)
    orders.set(title="(c) order", xlabel="channels kept", ylabel="held-out PSNR (dB)")
    for name, values in run["shares"].items():
        shares.plot(counts, 100 * np.cumsum([0, *sorted(values, reverse=True)]), label=name)
    shares.plot([22, 25], [92, 95], "k*", label="the paper's image network")
    shares.set(title="channels needed", xlabel="channels kept", ylabel="cumulative share (%)")
    for axes in figure.axes:
        axes.legend(fontsize=8)
    save_figure(figure, path)


def plot_growth(rows: dict[str, dict[str, float]], path: Path) -> None:
    figure, channels = new_figure(panels=1), list(PAPER_MINUTES)
    (axes,) = figure.axes
    lines = {f"our {name}": [row[name] for row in rows.values()] for name in ("dasp", "sampler")}
    for label, times in (lines | {"the paper's DASP": list(PAPER_MINUTES.values())}).items():
        axes.loglog(channels, np.divide(times, times[0]), marker="o", label=label, base=2)
    axes.set(title="(e) growth", xlabel="channels", ylabel="time, over that at 8 channels")
    axes.legend()
    save_figure(figure, path)


def main() -> None:
    sections = {section.__name__: section for section in (cae, mlp, dasp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photographs to train on")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--steps", type=int, default=5000, help="of each run of cae; the MLP takes a quarter")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.sections or sections:
        results = rounded(sections[name](arguments))
        (RESULTS / f"paper-{name}.json").write_text(json.dumps(results) + "\n")
        if name == "dasp":
            print_table("channels", results)
            plot_growth(results, FIGURES / "paper-dasp.png")
        else:
            print_table(name, rounded({f"seed {seed}": summary(run) for seed, run in enumerate(results)}))
            plot_claims(results[0], name, FIGURES / f"paper-{name}.png")


if __name__ == "__main__":
    main()
