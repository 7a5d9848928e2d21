"""Error against time for our estimators, Captum and shapiq: `python -m benchmarks.ranking.estimators [SECTION ...]`.

Every estimator plays one game on one thread: the drop in mean squared error, with absent channels at 0. Times are CPU
seconds. An error is the L2 distance from a long run, over that run's norm, as the root mean square of several seeds.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import shapiq
import torch
from captum.attr import ShapleyValueSampling
from matplotlib.figure import Figure
from torch import Tensor, nn

import codec
from benchmarks.charts import FIGURES
from benchmarks.ranking.autoencoders import CONVOLUTIONAL, MLP
from benchmarks.tables import print_table, rounded

RESULTS = Path(__file__).with_name("results")
CHANNELS = (8, 16, 32, 64, 128)
DECODERS = {"MLP": (MLP, 512), "convolutional": (CONVOLUTIONAL, 64)}
GOAL = 0.01
HEADLINES = {"MLP": (MLP, 2048, 2000), "convolutional": (CONVOLUTIONAL, 64, 400)}
"""Samples, and steps of training."""
TURN = 0.4  # seconds
LONGEST = 0.25  # seconds of one run, after which a curve ends

Estimator = Callable[[int], np.ndarray]
"""Values from a seed."""


@dataclass(frozen=True)
class Problem:
    decoder: nn.Module
    latents: Tensor
    targets: Tensor
    accuracy: float = 0.002

    @property
    def channels(self) -> int:
        return self.latents.shape[1]

    def rank(self, seed: int = 0, **options: Any) -> codec.Ranking:
        return codec.rank(self.decoder, self.latents, self.targets, seed=seed, progress=False, **options)

    @cached_property
    def truth(self) -> np.ndarray:
        options = {"estimator": "exact"} if self.channels <= 8 else {"tolerance": self.accuracy, "max_orders": 1 << 24}
        return self.rank(seed=1 << 20, **options).values

    def measure(self, estimator: Estimator, seeds: int, first_seed: int = 0) -> dict[str, float]:
        start = time.process_time()
        values = [estimator(first_seed + seed) for seed in range(seeds)]
        seconds = (time.process_time() - start) / seeds
        error = np.linalg.norm(np.array(values) - self.truth) / np.linalg.norm(self.truth) / seeds**0.5
        return {"seconds": seconds, "error": float(error)}

    def race(self, estimators: dict[str, Estimator], rounds: int) -> dict[str, dict[str, float]]:
        """The estimators take turns, so that a busy machine slows them alike. The first is ours."""
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in estimators}
        for turn, (name, estimator) in product(range(1, rounds + 1), estimators.items()):
            while sum(run["seconds"] for run in runs[name]) < turn * TURN or len(runs[name]) < turn:
                runs[name].append(self.measure(estimator, 1, first_seed=len(runs[name])))
        rows = {}
        for name, each in runs.items():
            seconds, errors = np.array([[run["seconds"], run["error"]] for run in each]).T
            error = float(np.sqrt(np.mean(errors**2)))
            rows[name] = {"runs": len(each)} | with_time_to_goal({"seconds": float(seconds.mean()), "error": error})
            rows[name]["times ours"] = rows[name]["seconds to 1%"] / next(iter(rows.values()))["seconds to 1%"]
        return rows

    def ours(self, **options: Any) -> Estimator:
        return lambda seed: self.rank(seed, **options).values

    def worth(self, latents: Tensor, targets: Tensor) -> Tensor:
        return -(self.decoder(latents) - targets).square_().flatten(1).mean(1)

    def captum(self, permutations: int, per_evaluation: int, per_call: int | None = None) -> Estimator:
        """Captum shares a permutation across a call's samples, so calls of `per_call` samples have less noise."""
        mask = torch.arange(self.channels).reshape(1, -1, *[1] * (self.latents.ndim - 2))
        options = {"feature_mask": mask, "n_samples": permutations, "perturbations_per_eval": per_evaluation}

        def estimate(seed: int) -> np.ndarray:
            torch.manual_seed(seed)
            parts = [
                ShapleyValueSampling(self.worth).attribute(latents, additional_forward_args=targets, **options)
                for latents, targets in zip(
                    *(each.split(per_call or len(each)) for each in (self.latents, self.targets)), strict=True
                )
            ]
            return torch.cat(parts).mean(0).reshape(self.channels, -1)[:, 0].numpy()

        return estimate

    def shapiq(self, budget: int) -> Estimator:
        def game(coalitions: np.ndarray) -> np.ndarray:
            masks = torch.from_numpy(coalitions).float().reshape(*coalitions.shape, *[1] * (self.latents.ndim - 2))
            return np.array([float(self.worth(self.latents * mask, self.targets).mean()) for mask in masks])

        def estimate(seed: int) -> np.ndarray:
            approximator = shapiq.KernelSHAP(self.channels, pairing_trick=True, random_state=seed)
            return approximator.approximate(budget, game).get_n_order_values(1)

        return estimate

    def best_per_evaluation(self) -> int:
        times = {size: self.measure(self.captum(1, size), 2)["seconds"] for size in (1, 2, 4, 8, 16, 32)}
        return min(times, key=times.__getitem__)


def with_time_to_goal(run: dict[str, float]) -> dict[str, float]:
    """By the square-root law, where the run fell short."""
    return run | {"seconds to 1%": run["seconds"] * max(1, run["error"] / GOAL) ** 2}


def headline() -> dict[str, Any]:
    """Both decoders at 32 channels, against Captum in a loop over batches of 4 samples, with 1 or 8 orders a call."""
    results = {}
    for name, (recipe, samples, steps) in HEADLINES.items():
        problem = Problem(*recipe.problem(32, samples, steps), accuracy=0.001)
        estimators = {
            "sampler": problem.ours(),
            "sampler, values alone": problem.ours(improve=False, measured=16),
            **{f"Captum, {orders} a call": problem.captum(orders, 32, 4) for orders in (1, 8)},
        }
        results[name] = rows = problem.race(estimators, rounds=10)
        # Captum's error varies much from seed to seed, and its square-root law is exact, so all of its runs are pooled.
        loops = {orders: rows[f"Captum, {orders} a call"] for orders in (1, 8)}
        weights = [row["runs"] for row in loops.values()]
        variance = np.average([orders * row["error"] ** 2 for orders, row in loops.items()], weights=weights)
        for orders, row in loops.items():
            row["seconds to 1%"] = row["seconds"] / orders * float(variance) / GOAL**2
            row["times ours"] = row["seconds to 1%"] / rows["sampler"]["seconds to 1%"]
        print_table(name, rounded(rows))
    return results


def others() -> dict[str, Any]:
    """The other estimators on the MLP, and the sampler on 192 channels."""
    recipe, samples, steps = HEADLINES["MLP"]
    problem = Problem(*recipe.problem(32, samples, steps))
    estimators = {
        "sampler": problem.ours(),
        **{f"Captum, calls of {size}": problem.captum(1, 32, size) for size in (16, 64)},
        "Captum, one call": problem.captum(2, problem.best_per_evaluation()),
        "shapiq": problem.shapiq(512),
    }
    rows = problem.race(estimators, rounds=8) | {"dasp": problem.measure(problem.ours(estimator="dasp"), 1)}
    wide = Problem(*MLP.problem(192, 2048))
    start, ranking = time.process_time(), wide.rank()
    rows["sampler, 192 channels"] = {"seconds": time.process_time() - start, "own estimate": ranking.relative_error}
    print_table("MLP", rounded(rows))
    return rows


def curves() -> dict[str, Any]:
    """Each decoder at 8 to 128 channels."""
    return {
        f"{name}, {channels} channels": _curves_of(Problem(*recipe.problem(channels, samples)))
        for name, (recipe, samples) in DECODERS.items()
        for channels in CHANNELS
    }


def _curves_of(problem: Problem) -> dict[str, list[dict[str, float]]]:
    def curve(estimators: Iterable[Estimator], seeds: int = 3) -> list[dict[str, float]]:
        points: list[dict[str, float]] = []
        for estimator in estimators:
            points.append(problem.measure(estimator, seeds))
            if points[-1]["seconds"] > LONGEST or points[-1]["error"] < problem.accuracy:
                break
        return points

    growth, channels, sampler = [3**power for power in range(9)], problem.channels, partial(problem.ours, tolerance=0)
    best = problem.best_per_evaluation()
    return {
        "sampler": curve(sampler(max_orders=64 * factor) for factor in growth),
        "exact": curve([problem.ours(estimator="exact")] if channels <= 8 else [], 1),
        "dasp": curve((problem.ours(estimator="dasp", sizes=size) for size in (2, 4, 8, 16) if size <= channels), 1),
        "Captum": curve(problem.captum(factor, best) for factor in growth),
        "Captum, calls of 16": curve(problem.captum(factor, 32, 16) for factor in growth),
        "shapiq": curve(problem.shapiq(min(4 * channels * factor, 2**channels)) for factor in growth),
    }


def plot(results: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(14, 6), layout="constrained")
    panels = figure.subplots(len(DECODERS), len(CHANNELS), sharex=True, sharey=True).flat
    for axes, (title, estimators) in zip(panels, results.items(), strict=True):
        for name, points in estimators.items():
            times, errors = ([point[key] for point in points] for key in ("seconds", "error"))
            style = "-" if name in ("sampler", "exact", "dasp") else "--"
            axes.loglog(times, np.clip(errors, 1e-3, None), style, marker="o", markersize=4, label=name)
        axes.axhline(GOAL, color="0.6", linewidth=0.8)
        axes.set(title=title, xlabel="CPU seconds", ylabel="relative error")
        axes.grid(alpha=0.3)
        axes.label_outer()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    sections = {section.__name__: section for section in (headline, others, curves)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="shapiq")
    for section in parser.parse_args().sections or sections:
        results = rounded(sections[section]())
        (RESULTS / f"shapley-{section}.json").write_text(json.dumps(results, indent=1) + "\n")
        if section == "curves":
            plot(results, FIGURES / "estimators.png")


if __name__ == "__main__":
    main()
