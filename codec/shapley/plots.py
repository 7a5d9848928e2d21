"""The paper's plots of a ranking."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from codec.errors import CodecError
from codec.shapley.ranking import Ranking, check_count
from codec.support.files import write_atomically

_MOST_LABELS = 32


def new_figure(panels: int, managed: bool = False) -> Figure:
    """A row of panels. A `managed` figure is known to pyplot, so that notebooks and `pyplot.show()` display it."""
    if managed:
        from matplotlib.pyplot import figure as make
    else:
        make = Figure  # type: ignore[assignment]
    figure = make(figsize=(4.2 * panels, 3.4), layout="constrained")
    figure.subplots(1, panels)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_ranking(figure: Figure, ranking: Ranking, k: int) -> None:
    check_count("k", k, 1, len(ranking))
    bars, shares, errors = figure.axes
    counts = np.arange(len(ranking) + 1)
    colours = np.where(counts[1:] <= k, "C0", "0.7")
    bars.bar(counts[1:], ranking.values[ranking.order], yerr=2 * ranking.stderr[ranking.order], color=colours)
    bars.set(xlabel="channels, best first", ylabel="Shapley value, with two standard errors")
    if len(ranking) <= _MOST_LABELS:
        bars.set_xticks(counts[1:], map(str, ranking.order), fontsize=6)
    shares.plot(counts, ranking.cumulative, marker=".")
    shares.set(ylabel="cumulative share")
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    errors.plot(counts, ranking.errors, marker=".")
    spans_decades = 0 < 10 * ranking.errors.min() < ranking.errors.max() < 1e6 * ranking.errors.min()
    errors.set(ylabel="measured error", yscale="log" if spans_decades else "linear")
    for axes in (shares, errors):
        axes.axvline(k, color="C1", linestyle=":", label=f"k = {k} holds {ranking.cumulative[k]:.1%}")
        axes.set(xlabel="channels kept, k")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    shares.legend(loc="lower right")


def save_figure(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    try:
        figure.savefig(picture, format=path.suffix[1:] or "png")
    except ValueError as error:
        raise CodecError(f"cannot write the plot {path}: {error}") from error
    write_atomically(path, picture.getvalue(), overwrite=True)
