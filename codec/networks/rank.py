"""`codec.rank`: the Shapley value of each latent channel of any torch decoder."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from typing import Any, Literal

import numpy as np
from torch import Tensor

from codec.errors import CodecError
from codec.networks.dasp import propagate_values
from codec.networks.games import LossGame, OutputGame
from codec.networks.task import Inputs, Loss, Task, evaluating
from codec.shapley.exact import enumerate_values
from codec.shapley.game import Game
from codec.shapley.ordering import best_first
from codec.shapley.precedence import Pairs, PartialOrder
from codec.shapley.ranking import Bottleneck, Ranking, check_count
from codec.shapley.sampler import sample
from codec.support.progress import progress_bar

_GAMES = {"loss": LossGame, "output": OutputGame}
_ESTIMATORS = ("sampler", "exact", "dasp")
_BUDGET_ORDERS, _BUDGET_PASSES = 1 << 14, 8
_FEWEST_MEASURED = 128
_QUIET_SECONDS = 2


def rank(
    decoder: Callable[..., Tensor],
    latents: Any,
    targets: Any = None,
    *,
    inputs: Inputs = (),
    loss: Loss | None = None,
    baseline: Any = 0.0,
    groups: Sequence[Sequence[int]] | None = None,
    precedence: Pairs = (),
    game: Literal["loss", "output"] = "loss",
    estimator: Literal["sampler", "exact", "dasp"] = "sampler",
    tolerance: float = 0.01,
    max_orders: int | None = None,
    sizes: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    progress: bool = True,
) -> Ranking:
    """Rank the channels, axis 1 of `latents`, by what they add to `decoder(latents, *inputs)`.

    A channel's value is the drop in `loss(outputs, targets)` that it causes, by default in mean squared error. Without
    `targets`, the decoder's full output stands in. `game="output"` counts the absolute change in the output instead.
    An absent channel is at `baseline`: a number, one for each channel, or "mean". `groups` are lists of channels that
    come and go together, and `precedence` holds pairs (earlier, later) that every order respects.

    The "sampler" stops at a relative error of `tolerance`, or after `max_orders`. "exact" tries every coalition.
    "dasp" propagates moments, for `sizes` sizes of coalition (by default all). The decoder runs where its weights
    are, in evaluation mode, and is left as it was found.
    """
    if game not in _GAMES:
        raise CodecError(f'the game must be "loss" or "output", not {game!r}')
    if estimator not in _ESTIMATORS:
        raise CodecError(f"the estimator must be one of {', '.join(_ESTIMATORS)}, not {estimator!r}")
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise CodecError(f"the tolerance must be at least 0 and under 1, not {tolerance!r}")
    check_count("the seed", seed, 0)
    for name, number, least in (("max_orders", max_orders, 4), ("sizes", sizes, 1), ("batch_size", batch_size, 1)):
        if number is not None:
            check_count(name, number, least)

    with evaluating(decoder, seed=int(seed)), _late_progress(progress) as report:
        task = Task(decoder, latents, targets, inputs, loss, baseline, groups, batch_size)
        played = _GAMES[game](task, PartialOrder(len(task.groups), precedence))
        if estimator == "sampler":
            budget = max_orders or max(_BUDGET_ORDERS, 2 * _BUDGET_PASSES * task.samples)
            estimate = sample(played, tolerance=tolerance, max_orders=budget, seed=seed, report=report)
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
        order = np.array(best_first(estimate.values.tolist(), [1] * played.players, played.order.pairs))
        measured = max(_FEWEST_MEASURED, estimate.orders // 32) if estimate.orders else task.samples
        errors = _errors_against_k(played, order, measured, seed)

    shapes = [
        (key, tuple(value.shape[1:]), str(value.dtype).removeprefix("torch.")) for key, value in task.inputs.items()
    ]
    bottleneck = Bottleneck(tuple(task.latents.shape[1:]), task.baseline.cpu().double().numpy(), task.groups, shapes)
    return Ranking(estimate.values, estimate.stderr, order, errors, estimator, task.samples, bottleneck)


def _errors_against_k(game: Game, order: np.ndarray, measured: int, seed: int) -> np.ndarray:
    """The mean loss with the first k of `order`, for each k.

    Measuring every sample could cost more than the ranking did. So some are measured, and a regression on the loss with
    no channel and with all, which is known for every sample, carries their mean over to the rest.
    """
    samples = np.random.default_rng(seed).permutation(game.samples)[:measured]
    losses = game.common_losses(samples, np.argsort(order)[None], np.arange(game.players + 1))[:, 0]
    ends = game.ends[samples]
    slopes = np.linalg.lstsq(ends - ends.mean(axis=0), losses - losses.mean(axis=0), rcond=1e-5)[0]
    return losses.mean(axis=0) + (game.ends.mean(axis=0) - ends.mean(axis=0)) @ slopes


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
