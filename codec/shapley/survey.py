"""One ranking from those that an encoder makes of several sources: what `codec rank` reports."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from codec.errors import CodecError
from codec.shapley.channels import Channels
from codec.shapley.ordering import stream_order
from codec.shapley.ranking import Ranking
from codec.support.progress import progress_bar

_MEASURED = 4  # sources whose error is measured at every k, which costs a synthesis for each


class Analysed(Protocol):
    """As much of `codec.encoding.Ranked` as a survey needs."""

    @property
    def latents(self) -> Channels: ...

    @property
    def values(self) -> Sequence[float]: ...

    @property
    def sizes(self) -> Sequence[float]: ...

    @property
    def psnr(self) -> Callable[[Any], float] | None: ...


def evenly(items: Sequence[Any], most: int) -> list[Any]:
    count = min(len(items), most)
    return [items[number * len(items) // count] for number in range(count)]


def survey(
    sources: Sequence[Any], analyse: Callable[[Any], Analysed], estimator: str, progress: bool = False
) -> Ranking:
    """The mean of the rankings that `analyse` makes of the sources. `estimator` is what the result calls it.

    The standard error is that between sources. The order is a stream's, by value for each byte. Errors are mean
    squared, as a fraction of the full range squared. Where sources differ in their channels, as grey and colour
    pictures may, the commonest kind is reported.
    """
    kinds: dict[tuple[Any, ...], list[tuple[Any, Sequence[float], Sequence[float]]]] = defaultdict(list)
    alone = len(sources) == 1
    with progress_bar("ranking", len(sources), progress and not alone) as update:
        for done, source in enumerate(sources, start=1):
            try:
                ranked = analyse(source)
            except CodecError as error:
                raise CodecError(f"ranking {source}: {error}") from error
            kinds[len(ranked.values), tuple(ranked.latents.precedence)].append((source, ranked.values, ranked.sizes))
            update(done)
    if not kinds:
        raise CodecError("there are no samples to rank")
    (channels, precedence), members = max(kinds.items(), key=lambda kind: len(kind[1]))
    values, sizes = (np.array([member[column] for member in members]) for column in (1, 2))
    stderr = values.std(axis=0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.full(channels, np.nan)
    order = stream_order(values.mean(axis=0), sizes.mean(axis=0), precedence)

    measured, curves = evenly(members, _MEASURED), []
    with progress_bar("measuring", len(measured), progress) as update:
        for source, _, _ in measured:
            curves.append(_errors(ranked if alone else analyse(source), order))
            update(len(curves))
    return Ranking(values.mean(axis=0), stderr, np.array(order), np.mean(curves, axis=0), estimator, len(members))


def _errors(ranked: Analysed, order: Sequence[int]) -> np.ndarray:
    if ranked.psnr is None:
        return np.full(len(order) + 1, np.nan)
    decibels = [ranked.psnr(ranked.latents.synthesise())]
    for channel in order:
        ranked.latents.reveal(channel)
        decibels.append(ranked.psnr(ranked.latents.synthesise()))
    return 10 ** (-np.array(decibels) / 10)
