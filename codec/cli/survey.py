"""How an installed model's channels rank on some data: what `codec rank` reports."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from codec.encoding import Ranked, analyse
from codec.errors import CodecError
from codec.shapley.ordering import best_first
from codec.shapley.ranking import Ranking
from codec.support.progress import progress_bar

_MEASURED = 4  # sources whose error is measured at every k, which costs a synthesis for each


def evenly(items: Sequence[Any], most: int) -> list[Any]:
    count = min(len(items), most)
    return [items[number * len(items) // count] for number in range(count)]


def survey(sources: Sequence[Any], progress: bool = False, **options: Any) -> Ranking:
    """The mean of the rankings that `encode(source, **options)` makes.

    The standard error is that between sources. The order is a stream's, by value for each byte. Errors are mean
    squared, as a fraction of the full range squared. Where sources differ in their channels, as grey and colour
    pictures may, the commonest kind is reported.
    """
    kinds: dict[tuple[Any, ...], list[tuple[Any, Sequence[float], Sequence[float]]]] = defaultdict(list)
    alone = len(sources) == 1
    with progress_bar("ranking", len(sources), progress and not alone) as update:
        for done, source in enumerate(sources, start=1):
            try:
                ranked = analyse(source, progress=progress and alone, **options)
            except CodecError as error:
                raise CodecError(f"ranking {source}: {error}") from error
            kinds[len(ranked.values), tuple(ranked.latents.precedence)].append((source, ranked.values, ranked.sizes))
            update(done)
    if not kinds:
        raise CodecError("there are no samples to rank")
    (channels, precedence), members = max(kinds.items(), key=lambda kind: len(kind[1]))
    values, sizes = (np.array([member[column] for member in members]) for column in (1, 2))
    stderr = values.std(axis=0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.full(channels, np.nan)
    order = best_first(values.mean(axis=0).tolist(), sizes.mean(axis=0).tolist(), precedence)

    measured, curves = evenly(members, _MEASURED), []
    with progress_bar("measuring", len(measured), progress) as update:
        for source, _, _ in measured:
            curves.append(_errors(ranked if alone else analyse(source, **options), order))
            update(len(curves))
    estimator = f"model {ranked.header.model}"
    return Ranking(values.mean(axis=0), stderr, np.array(order), np.mean(curves, axis=0), estimator, len(members))


def _errors(ranked: Ranked, order: Sequence[int]) -> np.ndarray:
    if ranked.psnr is None:
        return np.full(len(order) + 1, np.nan)
    decibels = [ranked.psnr(ranked.latents.synthesise())]
    for channel in order:
        ranked.latents.reveal(channel)
        decibels.append(ranked.psnr(ranked.latents.synthesise()))
    return 10 ** (-np.array(decibels) / 10)
