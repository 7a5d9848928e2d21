"""`codec.find_width`: the paper's Algorithm 1 for any encoder and decoder, with a wide half that concentrates."""

import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from codec.errors import CodecError
from codec.networks.concentrating import Concentrator
from codec.networks.feeding import drawer
from codec.networks.modules import FAILURES, accepts, copied, evaluating, is_owned, joined, placement
from codec.networks.narrowing import Choice, narrow
from codec.networks.outputs import Sample, gaussian, latents_in, sampler_for
from codec.networks.pairs import PairTrainee, Penalty
from codec.networks.pruning import prune
from codec.networks.rank import rank
from codec.networks.task import Inputs, Loss, checked_axis
from codec.shapley.ranking import COVERAGE, RANKING_FILES, Ranking, check_count, check_coverage, check_error
from codec.support.figures import new_figure, save_figure
from codec.support.files import reporting
from codec.training import processes
from codec.training.checkpoint import Checkpoint
from codec.training.loop import optimise

WIDTH_FILES = (*RANKING_FILES, "training.png")
"""The files that `find_width` writes into its folder."""

_CHECKPOINT_FILES = ("wide.checkpoint", "narrow.checkpoint")
_BATCH_SIZE = 128
_REHEARSED = 8  # samples


@dataclass(frozen=True)
class Width:
    """What Algorithm 1 ends with."""

    k: int
    encoder: Any = field(repr=False)
    """A module, or a method of one, as it was given. So is the decoder."""
    decoder: Any = field(repr=False)
    ranking: Ranking
    """Of the wide networks, at half time."""
    wide: tuple[Any, Any] = field(repr=False)
    """The encoder and decoder that were ranked, for trying another k."""
    losses: np.ndarray = field(repr=False)
    """The training loss of each step; NaN for those that a checkpoint skipped."""


def find_width(
    encoder: Any,
    decoder: Any,
    data: Any,
    targets: Any = None,
    *,
    axis: int | None = None,
    inputs: Inputs = (),
    steps: int = 2000,
    k: int | None = None,
    coverage: float | None = None,
    error: float | None = None,
    concentrate: bool = True,
    loss: Loss | None = None,
    penalty: Penalty | None = None,
    sample: Sample | None = None,
    baseline: Any = None,
    game: Literal["loss", "output"] = "loss",
    batch_size: int | None = None,
    learning_rate: float = 0.01,
    samples: int = 2048,
    tolerance: float = 0.01,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Width:
    """Train copies of a pair that is too wide for half of `steps`, cut them to the best channels, and train the rest.

    Give `k`, the `coverage` of the drop in loss that must be recovered (by default 0.95), or the `error` that is
    accepted. The wide half packs the information into few channels; `concentrate=False` is the paper's plain method.

    `data` is a tensor, a `Dataset`, a `DataLoader`, or a function `(count, numpy_generator)` that draws a batch;
    `targets` default to it. `penalty` and `sample` take what the encoder returns, and give a further term of the loss
    and the latents to train on. `axis`, `inputs`, `loss`, `game` and `tolerance` are as for `rank`, which runs on so
    many `samples`. So is `baseline`, by default "mean", or 0 for the plain method. `folder` receives the ranking and
    the plots, and holds checkpoints meanwhile: after an interruption, the same call goes on from them.
    """
    if [k, coverage, error].count(None) < 2:
        raise CodecError("give only one of k, coverage and error")
    if not is_owned(encoder) or not is_owned(decoder):
        raise CodecError("the encoder and the decoder must be torch modules, or methods of one, to be trained")
    choice = Choice(k, COVERAGE if coverage is None else coverage, error=error)
    check_coverage(choice.coverage)
    check_error(0 if error is None else error)
    if batch_size is None:
        batch_size = (isinstance(data, DataLoader) and data.batch_size) or _BATCH_SIZE
    for name, number, least in (("steps", steps, 2), ("batch_size", batch_size, 1), ("samples", samples, 1)):
        check_count(name, number, least)
    check_count("the seed", seed, 0)
    if not isinstance(learning_rate, Real) or not 0 < learning_rate < np.inf:
        raise CodecError(f"the learning rate must be a positive number, not {learning_rate!r}")

    if baseline is None:
        baseline = "mean" if concentrate else 0.0

    pair = copied((encoder, decoder))
    restore_types = _widen_types(pair)
    trainee = PairTrainee(*pair, drawer(data, targets, inputs), batch_size, learning_rate, loss, penalty)
    folder = None if folder is None else Path(folder)
    options = {"axis": axis, "loss": loss, "baseline": baseline, "game": game, "tolerance": tolerance}
    search = _Search(trainee, steps, samples, options, choice, concentrate, seed, folder, progress)
    with torch.random.fork_rng(devices=[search.device] * (search.device.type == "cuda")):
        search.rehearse(sample)
        if folder is not None:
            with reporting("write", folder):
                folder.mkdir(parents=True, exist_ok=True)
        ranking, k = narrow(search, steps, steps // 2, choice)
    pruned = search.trainee.encoder, search.trainee.decoder
    result = Width(k, *restore_types(pruned), ranking, restore_types(pair), search.losses)
    if folder is not None and processes.is_leader():
        _report(result, folder)
        for name in _CHECKPOINT_FILES:
            (folder / name).unlink(missing_ok=True)
    return result


def _widen_types(pair: tuple[Any, Any]) -> Callable[[tuple[Any, Any]], tuple[Any, Any]]:
    """Half precision rounds small steps away, so training is in float32. Returns what gives a pair the old types."""

    def tensors(pair: tuple[Any, Any]) -> dict[str, Tensor]:
        network = joined(*pair)
        return dict(network.named_parameters()) | dict(network.named_buffers())

    def convert(pair: tuple[Any, Any], types: Mapping[str, torch.dtype]) -> tuple[Any, Any]:
        for name, tensor in tensors(pair).items():
            tensor.data = tensor.data.to(types.get(name, tensor.dtype))
        return pair

    halves = {name: each.dtype for name, each in tensors(pair).items() if each.dtype in (torch.half, torch.bfloat16)}
    convert(pair, dict.fromkeys(halves, torch.float32))
    return lambda pair: convert(pair, halves)


class _Search:
    """A pair on its way from wide to narrow. Each half of the steps has its own schedule and checkpoint."""

    def __init__(
        self,
        trainee: PairTrainee,
        steps: int,
        samples: int,
        rank_options: Mapping[str, Any],
        choice: Choice,
        concentrate: bool,
        seed: int,
        folder: Path | None,
        progress: bool,
    ) -> None:
        self.trainee, self.losses = trainee, np.empty(0)
        self.device = placement(trainee.decoder, torch.zeros(()))[0]
        self._samples, self._rank_options, self._choice = samples, rank_options, choice
        self._seed, self._folder, self._progress = seed, folder, progress and processes.is_leader()
        self._concentrate, self._rotatable, self._half = concentrate, False, 0
        self._run = f"{steps} steps, batch {trainee.batch_size}, rate {trainee.learning_rate}, seed {seed}"
        self._run += ", concentrating" * concentrate

    def rehearse(self, sample: Sample | None) -> None:
        """Do everything once for nothing, so that a wrong shape or an unprunable layer is found before training."""
        trainee, axis, choice = self.trainee, self._rank_options["axis"], self._choice
        self._example, _, inputs = self._batch(_REHEARSED)
        try:
            self._sample, self._mean = sample or sampler_for(trainee.encoder, self._example), sample or latents_in
            with evaluating(trainee.encoder):
                latents = self._mean(trainee.encoder(self._example))
        except FAILURES as error:
            shape = tuple(self._example.shape)
            raise CodecError(f"the encoder gives no latents for a batch of shape {shape}: {error}") from error
        place = checked_axis(axis, latents.shape)
        whole, half = (accepts(trainee.decoder, each, inputs) for each in (latents, latents.chunk(2, place)[0]))
        if half and not whole and not sample:  # the mean and the log-variance, side by side
            self._mean = lambda output: latents_in(output).chunk(2, place)[0]
            self._sample = lambda output: gaussian(
                self._mean(output), (latents_in(output).chunk(2, place)[1] / 2).exp()
            )
        trainee.sample = self._sample
        ranking = self._ranked(_REHEARSED, max_orders=4, improve=False)
        narrowed = self._pruned(ranking, 1 if choice.k is None else choice.k)
        if self._concentrate:
            trainee.concentrate(Concentrator(len(ranking), axis, self._rank_options["baseline"], choice))
            with suppress(CodecError):
                self._pruned(self._ranked(_REHEARSED, max_orders=4, improve=False, rotate=True), 1)
                self._rotatable = True
        if trainee.penalty:
            try:
                trainee.penalty(narrowed.encoder(self._example)).mean()
            except (*FAILURES, AttributeError, LookupError) as error:
                raise CodecError(f"the penalty must give a tensor from what the encoder returns: {error}") from error
        self._run += f", data {zlib.crc32(self._example.cpu().double().numpy().tobytes()):08x}"

    def learn(self, steps: range) -> None:
        checkpoint = Checkpoint(self._folder / _CHECKPOINT_FILES[self._half], self._run) if self._folder else None
        optimise(self.trainee, len(steps), [self._seed, self._half], self.device, checkpoint, self._progress)
        skipped = np.full(len(steps) - len(self.trainee.losses), np.nan)
        self.losses = np.concatenate([self.losses, skipped, self.trainee.losses])
        self.trainee.network.eval()

    def rank(self) -> Ranking:
        """Of the channels or, if short training left them untidy and fewer of those will do, their principal axes."""
        ranking = self._ranked(self._samples, improve=self._concentrate)
        if self._rotatable:
            ranking = min(ranking, self._ranked(self._samples, rotate=True), key=self._choice.cost)
        # Rounding can differ between the processes of a group, but they must all keep the same channels.
        names = "values", "order", "errors", "by_value"
        shared: dict[str, Any] = {name: processes.leaders_array(getattr(ranking, name), self.device) for name in names}
        return replace(ranking, **shared)

    def prune(self, ranking: Ranking, k: int) -> None:
        self.trainee = self._pruned(ranking, k)
        self._half, self._run = 1, f"{self._run}, kept {ranking.kept(k)}"

    def _pruned(self, ranking: Ranking, k: int) -> PairTrainee:
        """Without a hook: training makes up for it, and the result can then be saved."""
        wide = self.trainee
        pair = prune(wide.encoder, wide.decoder, ranking, k, example=self._example, hook=False)
        return PairTrainee(
            *pair, wide.draw, wide.batch_size, wide.learning_rate, wide.criterion, wide.penalty, wide.sample
        )

    def _batch(self, count: int) -> Any:
        torch.manual_seed(self._seed)  # a data set may alter its items at random
        return self.trainee.batch(count, np.random.default_rng(self._seed), self.device)

    def _ranked(self, count: int, **options: Any) -> Ranking:
        encoder, decoder, seed = self.trainee.encoder, self.trainee.decoder, self._seed
        sources, targets, inputs = self._batch(count)
        with evaluating(encoder, seed=seed):
            latents = torch.cat([self._mean(encoder(part)) for part in sources.split(self.trainee.batch_size)])
        options |= {"measured": max(16, len(latents)), "seed": seed, "progress": self._progress, **self._rank_options}
        return rank(decoder, latents, targets, inputs=inputs, **options)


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
