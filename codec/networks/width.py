"""`codec.find_width`: the paper's Algorithm 1 for any encoder and decoder."""

import copy
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from codec.errors import CodecError
from codec.networks.narrowing import Choice, narrow
from codec.networks.pairs import Batch, Draw, PairTrainee
from codec.networks.pruning import prune
from codec.networks.rank import rank
from codec.networks.task import FAILURES, Inputs, Loss, checked_inputs, checked_tensor, evaluating, placement
from codec.shapley.ranking import RANKING_FILES, Ranking, check_count, check_coverage
from codec.support.figures import new_figure, save_figure
from codec.support.files import reporting
from codec.training import processes
from codec.training.checkpoint import Checkpoint
from codec.training.loop import optimise

WIDTH_FILES = (*RANKING_FILES, "training.png")
"""The files that `find_width` writes into its folder."""

_CHECKPOINT_FILES = ("wide.checkpoint", "narrow.checkpoint")
_ENCODED_AT_ONCE = 64


@dataclass(frozen=True)
class Width:
    """What Algorithm 1 ends with."""

    k: int
    encoder: nn.Module = field(repr=False)
    decoder: nn.Module = field(repr=False)
    ranking: Ranking
    """Of the wide networks, at half time."""
    wide: tuple[nn.Module, nn.Module] = field(repr=False)
    """The encoder and decoder that were ranked, for trying another k."""
    losses: np.ndarray = field(repr=False)
    """The training loss of each step; NaN for those that a checkpoint skipped."""


def find_width(
    encoder: nn.Module,
    decoder: nn.Module,
    data: Any,
    targets: Any = None,
    *,
    inputs: Inputs = (),
    steps: int = 2000,
    k: int | None = None,
    coverage: float | None = None,
    loss: Loss | None = None,
    baseline: Any = 0.0,
    game: Literal["loss", "output"] = "loss",
    batch_size: int = 128,
    learning_rate: float = 3e-3,
    samples: int = 2048,
    tolerance: float = 0.01,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Width:
    """Train copies of a pair that is too wide for half of `steps`, cut them to the best channels, and train the rest.

    Give `k`, or the `coverage` that the kept channels must hold (by default 0.95). `data` holds the samples, or is a
    function `(count, numpy_generator)` that draws a batch; `targets` default to it. `inputs`, `loss`, `baseline`,
    `game` and `tolerance` are as for `rank`, which runs on so many `samples`. `folder` receives the ranking and the
    plots, and holds checkpoints meanwhile: after an interruption, the same call goes on from them.
    """
    if k is not None and coverage is not None:
        raise CodecError("give k or coverage, not both")
    if not isinstance(encoder, nn.Module) or not isinstance(decoder, nn.Module):
        raise CodecError("the encoder and the decoder must be torch modules to be trained")
    coverage = 0.95 if coverage is None else coverage
    check_coverage(coverage)
    for name, number, least in (("steps", steps, 2), ("batch_size", batch_size, 1), ("samples", samples, 1)):
        check_count(name, number, least)
    check_count("the seed", seed, 0)
    if not isinstance(learning_rate, Real) or not 0 < learning_rate < np.inf:
        raise CodecError(f"the learning rate must be a positive number, not {learning_rate!r}")
    draw = data if callable(data) else _drawer(data, targets, inputs)
    trainee = PairTrainee(*copy.deepcopy((encoder, decoder)), draw, batch_size, learning_rate, loss)
    folder = None if folder is None else Path(folder)
    options = {"loss": loss, "baseline": baseline, "game": game, "tolerance": tolerance}
    search = _Search(trainee, steps, samples, options, seed, folder, progress and processes.is_leader())
    search.rehearse(1 if k is None else k)
    if folder is not None:
        with reporting("write", folder):
            folder.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(devices=[search.device] * (search.device.type == "cuda")):
        ranking, k = narrow(search, steps, steps // 2, Choice(k, coverage))
    wide, pruned = trainee, search.trainee
    result = Width(k, pruned.encoder, pruned.decoder, ranking, (wide.encoder, wide.decoder), search.losses)
    if folder is not None and processes.is_leader():
        _report(result, folder)
        for name in _CHECKPOINT_FILES:
            (folder / name).unlink(missing_ok=True)
    return result


class _Search:
    """A pair on its way from wide to narrow. Each half of the steps has its own schedule and checkpoint."""

    def __init__(
        self,
        trainee: PairTrainee,
        steps: int,
        samples: int,
        rank_options: Mapping[str, Any],
        seed: int,
        folder: Path | None,
        progress: bool,
    ) -> None:
        self.trainee, self.losses = trainee, np.empty(0)
        self.device = placement(trainee.decoder, torch.zeros(()))[0]
        self._samples, self._rank_options = samples, rank_options
        self._seed, self._folder, self._progress = seed, folder, progress
        self._half = 0
        self._run = f"{steps} steps, batch {trainee.batch_size}, rate {trainee.learning_rate}, seed {seed}"

    def rehearse(self, k: int) -> None:
        """Rank and prune once for nothing, so that a wrong shape or an unprunable layer is found before training."""
        ranking = self._ranked(8, max_orders=4)
        prune(self.trainee.encoder, self.trainee.decoder, ranking, k, example=self._example)
        self._run += f", data {zlib.crc32(self._example.cpu().double().numpy().tobytes()):08x}"

    def learn(self, steps: range) -> None:
        checkpoint = Checkpoint(self._folder / _CHECKPOINT_FILES[self._half], self._run) if self._folder else None
        optimise(self.trainee, len(steps), [self._seed, self._half], self.device, checkpoint, self._progress)
        skipped = np.full(len(steps) - len(self.trainee.losses), np.nan)
        self.losses = np.concatenate([self.losses, skipped, self.trainee.losses])
        self.trainee.network.eval()

    def rank(self) -> Ranking:
        """Rounding can differ between the processes of a group, but they must all keep the same channels."""
        ranking = self._ranked(self._samples)
        values, order = (processes.leaders_array(array, self.device) for array in (ranking.values, ranking.order))
        return replace(ranking, values=values, order=order)

    def prune(self, ranking: Ranking, k: int) -> None:
        wide = self.trainee
        pair = prune(wide.encoder, wide.decoder, ranking, k, example=self._example)
        self.trainee = PairTrainee(*pair, wide.draw, wide.batch_size, wide.learning_rate, wide.criterion)
        self._half, self._run = 1, f"{self._run}, kept {ranking.kept(k)}"

    def _ranked(self, count: int, **options: Any) -> Ranking:
        encoder, decoder, seed = self.trainee.encoder, self.trainee.decoder, self._seed
        sources, targets, inputs = self.trainee.batch(count, np.random.default_rng(seed), self.device)
        try:
            with evaluating(encoder, seed=seed):
                latents = torch.cat([encoder(part) for part in sources.split(_ENCODED_AT_ONCE)])
        except FAILURES as error:
            shape = tuple(sources.shape)
            raise CodecError(f"the encoder gives no latents for a batch of shape {shape}: {error}") from error
        self._example = sources[:_ENCODED_AT_ONCE]
        options |= self._rank_options
        return rank(decoder, latents, targets, inputs=inputs, seed=seed, progress=self._progress, **options)


def _drawer(data: Any, targets: Any, inputs: Inputs) -> Draw:
    sources = checked_tensor("the data", data)
    if not sources.ndim or not len(sources):
        raise CodecError("there are no samples: the data is empty")
    wanted = sources if targets is None else checked_tensor("the targets", targets, len(sources))
    further = checked_inputs(inputs, len(sources))

    def draw(count: int, random: np.random.Generator) -> Batch:
        rows = torch.from_numpy(random.choice(len(sources), min(count, len(sources)), replace=False))
        return Batch(sources[rows], wanted[rows], {key: value[rows] for key, value in further.items()})

    return draw


def _report(result: Width, folder: Path) -> None:
    result.ranking.report(folder, k=result.k)
    figure, steps = new_figure(panels=1), len(result.losses)
    (axes,) = figure.axes
    halves = np.split(np.arange(steps), [steps // 2])
    for half, channels in zip(halves, (len(result.ranking), result.k), strict=True):
        runs = np.array_split(half, min(len(half), 50))
        axes.plot(
            [run.mean() for run in runs], [result.losses[run].mean() for run in runs], label=f"{channels} channels"
        )
    axes.set(xlabel="step", ylabel="training loss", yscale="log" if np.nanmin(result.losses) > 0 else "linear")
    axes.legend()
    save_figure(figure, folder / WIDTH_FILES[-1])
