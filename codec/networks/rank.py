"""`codec.rank`: the Shapley value of each latent channel of any torch decoder."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import Any, Literal

import numpy as np

from codec.errors import CodecError
from codec.networks.dasp import propagate_values
from codec.networks.games import LossGame, OutputGame
from codec.networks.modules import Network, evaluating
from codec.networks.outputs import latents_of
from codec.networks.pacing import roughly, with_shortcuts
from codec.networks.task import Inputs, Loss, Task
from codec.shapley.exact import enumerate_values
from codec.shapley.measuring import errors_against_k, improved_order
from codec.shapley.ordering import best_first
from codec.shapley.panel import Panel
from codec.shapley.precedence import Pairs, PartialOrder
from codec.shapley.ranking import Bottleneck, Ranking, check_count
from codec.shapley.sampler import sample
from codec.support.progress import progress_bar

_GAMES = {"loss": LossGame, "output": OutputGame}
_ESTIMATORS = ("sampler", "exact", "dasp")
_BUDGET_ORDERS, _BUDGET_PASSES = 1 << 14, 8
_FEWEST_MEASURED = 256
_CHEAP_WORK, _ROW_WORK = 1 << 27, 1 << 10  # multiplications: some milliseconds, and what the smallest row is worth
_SEARCH_SHARE, _MEASURING_SHARE = 0.05, 0.2  # of the estimator's own work
_KEPT_BYTES = 30 << 20
_QUIET_SECONDS = 2


def rank(
    decoder: Network,
    latents: Any,
    targets: Any = None,
    *,
    axis: int | None = None,
    inputs: Inputs = (),
    loss: Loss | None = None,
    baseline: Any = None,
    rotate: bool = False,
    groups: Sequence[Sequence[int]] | None = None,
    precedence: Pairs = (),
    game: Literal["loss", "output"] = "loss",
    estimator: Literal["sampler", "exact", "dasp"] = "sampler",
    tolerance: float = 0.01,
    max_orders: int | None = None,
    sizes: int | None = None,
    improve: bool = True,
    measured: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    progress: bool = True,
) -> Ranking:
    """Rank the channels, on `axis` of `latents` (by default 1), by what they add to `decoder(latents, *inputs)`.

    A channel's value is the drop in `loss(outputs, targets)` that it causes, by default in mean squared error. Without
    `targets`, the decoder's full output stands in. `game="output"` counts the absolute change in the output instead.
    An absent channel is at `baseline`: a number (by default 0), one for each channel, "mean" or "neutral". `groups` are
    lists of channels that come and go together, and `precedence` holds pairs (earlier, later) that every order
    respects. `rotate` ranks the latents' principal axes instead, by default about their mean.

    The "sampler" stops at a relative error of `tolerance`, or after `max_orders`. "exact" tries every coalition.
    "dasp" propagates moments, for `sizes` sizes of coalition (by default all). The order by value is then improved by
    measurement, unless `improve` is false, and the error against k is `measured` on so many samples.

    The decoder is a module, a method of one, or a function. It runs where its weights are, in evaluation mode, and is
    left as it was found.
    """
    if game not in _GAMES:
        raise CodecError(f'the game must be "loss" or "output", not {game!r}')
    if estimator not in _ESTIMATORS:
        raise CodecError(f"the estimator must be one of {', '.join(_ESTIMATORS)}, not {estimator!r}")
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise CodecError(f"the tolerance must be at least 0 and under 1, not {tolerance!r}")
    check_count("the seed", seed, 0)
    counts = (
        ("max_orders", max_orders, 4),
        ("sizes", sizes, 1),
        ("measured", measured, 16),
        ("batch_size", batch_size, 1),
    )
    for name, number, least in counts:
        if number is not None:
            check_count(name, number, least)
    if baseline is None:
        baseline = "mean" if rotate else 0.0

    # Once glibc has freed a block this large, it keeps smaller ones, and need not fault in each batch's pages anew.
    np.empty(_KEPT_BYTES, np.uint8)
    with evaluating(decoder, seed=int(seed)), _late_progress(progress) as report:
        task = Task(decoder, latents_of(latents), targets, inputs, loss, baseline, groups, batch_size, axis)
        partial_order = PartialOrder(len(task.groups), precedence)
        if rotate:
            if groups is not None or partial_order.pairs:
                raise CodecError("rotating mixes all the channels, so it goes with neither groups nor a precedence")
            task.rotate()
        played = quick = with_shortcuts(_GAMES[game](task, partial_order))
        if estimator == "sampler":
            quick, budget = roughly(played, tolerance), max(_BUDGET_ORDERS, 2 * _BUDGET_PASSES * task.samples)
            estimate = sample(quick, tolerance=tolerance, max_orders=max_orders or budget, seed=seed, report=report)
            if max_orders is None and estimate.relative_error > tolerance:
                warnings.warn(
                    f"ranking stopped after {estimate.orders:,} orders, at a relative error of"
                    f" {estimate.relative_error:.2%}; raise max_orders to go on",
                    stacklevel=2,
                )
        elif estimator == "exact":
            estimate = enumerate_values(played, report)
        else:
            estimate = propagate_values(played, sizes or played.players, report)

        by_value = np.array(best_first(estimate.values.tolist(), [1] * played.players, partial_order.pairs))
        searched, measured = _effort(task, estimate.orders, measured)
        random = np.random.default_rng([seed, 2])
        order = improved_order(quick, by_value, searched, random) if improve else by_value
        panel = Panel.of(played, measured, random)
        errors, doubts = errors_against_k(played if measured >= task.samples else quick, order, panel)
    bottleneck = _bottleneck(task)
    return Ranking(
        estimate.values, estimate.stderr, order, errors, estimator, task.samples, bottleneck, by_value, doubts
    )


def _effort(task: Task, orders: int, measured: int | None) -> tuple[int, int]:
    """The losses to spend on improving the order, and the samples to measure it on, after so many sampled `orders`."""
    players, cheap = len(task.groups), _CHEAP_WORK // max(task.work, _ROW_WORK)
    spent = players * (orders or task.samples / _MEASURING_SHARE)
    searched = max(cheap, round(_SEARCH_SHARE * spent), players * (measured or 0))
    return searched, measured or max(_FEWEST_MEASURED, max(cheap, round(_MEASURING_SHARE * spent)) // players)


def _bottleneck(task: Task) -> Bottleneck:
    shapes = [
        (key, tuple(value.shape[1:]), str(value.dtype).removeprefix("torch.")) for key, value in task.inputs.items()
    ]
    levels, rotation = task.baseline.cpu().double().numpy(), None if task.rotation is None else task.rotation.numpy()
    return Bottleneck(tuple(task.latents.shape[1:]), levels, task.groups, shapes, task.axis, rotation)


@contextmanager
def _late_progress(enabled: bool) -> Iterator[Callable[[float], None]]:
    """A progress bar that appears only once a run has proved long."""
    due, update = time.monotonic() + _QUIET_SECONDS, None
    with ExitStack() as stack:

        def report(done: float) -> None:
            nonlocal update
            if time.monotonic() > due:
                update = update or stack.enter_context(progress_bar("ranking", 1, enabled))
                update(done)

        yield report
        if update:
            update(1)
