"""The paper's Algorithm 1: train wide, rank at half time, choose k, prune, and train on."""

import copy
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.pairs import Batch, Draw, PairTrainee
from codec.networks.pruning import prune
from codec.networks.rank import rank
from codec.networks.task import FAILURES, Inputs, Loss, checked_inputs, checked_tensor, evaluating, placement
from codec.shapley.ranking import RANKING_FILES, Ranking, check_count, check_coverage
from codec.support.figures import new_figure, save_figure
from codec.support.files import reporting
from codec.training.loop import optimise

WIDTH_FILES = (*RANKING_FILES, "training.png")
"""The files that `find_width` writes into its folder."""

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
    if not isinstance(learning_rate, Real) or not 0 < learning_rate < np.inf:
        raise CodecError(f"the learning rate must be a positive number, not {learning_rate!r}")
    draw = data if callable(data) else _drawer(data, targets, inputs)
    device = placement(decoder, torch.zeros(()))[0]

    def trainee_of(pair: tuple[nn.Module, nn.Module]) -> PairTrainee:
        return PairTrainee(*pair, draw, batch_size, learning_rate, loss)

    def ranked(trainee: PairTrainee, count: int, **options: Any) -> tuple[Ranking, Tensor]:
        batch = trainee.batch(count, np.random.default_rng(seed), device)
        try:
            with evaluating(trainee.encoder, seed=seed):
                latents = torch.cat([trainee.encoder(part) for part in batch.sources.split(_ENCODED_AT_ONCE)])
        except FAILURES as error:
            shape = tuple(batch.sources.shape)
            raise CodecError(f"the encoder gives no latents for a batch of shape {shape}: {error}") from error
        options |= {"inputs": batch.inputs, "loss": loss, "baseline": baseline, "seed": seed, "progress": progress}
        ranking = rank(trainee.decoder, latents, batch.targets, game=game, tolerance=tolerance, **options)
        return ranking, batch.sources[:_ENCODED_AT_ONCE]

    wide = trainee_of(copy.deepcopy((encoder, decoder)))
    # A rehearsal, so that a wrong shape or a bottleneck that cannot be pruned is found before the training.
    rehearsal, example = ranked(wide, 8, max_orders=4)
    prune(wide.encoder, wide.decoder, rehearsal, 1 if k is None else k, example=example)

    signature = zlib.crc32(example.cpu().double().numpy().tobytes())  # another run's checkpoint must not be resumed
    run = f"{steps} steps, batch {batch_size}, rate {learning_rate}, seed {seed}, data {signature:08x}"
    with _checkpoints(folder) as (first, second), torch.random.fork_rng(devices=[device] * (device.type == "cuda")):
        optimise(wide, steps // 2, first, run, [seed, 0], device, progress)
        ranking, example = ranked(wide, samples)
        k = k or ranking.k_for(coverage)
        narrow = trainee_of(prune(wide.encoder, wide.decoder, ranking, k, example=example))
        optimise(narrow, steps - steps // 2, second, f"{run}, kept {ranking.kept(k)}", [seed, 1], device, progress)

    losses = np.full(steps, np.nan)
    for trainee, end in ((wide, steps // 2), (narrow, steps)):
        losses[end - len(trainee.losses) : end] = trainee.losses
        trainee.network.eval().zero_grad()
    result = Width(k, narrow.encoder, narrow.decoder, ranking, (wide.encoder, wide.decoder), losses)
    if folder is not None:
        _report(result, Path(folder))
    return result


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


@contextmanager
def _checkpoints(folder: str | PathLike[str] | None) -> Iterator[list[Path]]:
    """A path for each half. The files go once both halves are done."""
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch if folder is None else folder)
        with reporting("write", place):
            place.mkdir(parents=True, exist_ok=True)
        paths = [place / "wide.checkpoint", place / "narrow.checkpoint"]
        yield paths
        for path in paths:
            path.unlink(missing_ok=True)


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
