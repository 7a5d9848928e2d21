"""One look for the benchmarks' plots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
OURS = "#d7263d"
GREY = "#7a7f87"
_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#e9ebee",
    "legend.fontsize": 9,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.9,
    "legend.loc": "lower right",
    "lines.linewidth": 1.4,
    "text.parse_math": False,
}


@contextmanager
def chart(path: Path, title: str, panels: int = 1) -> Iterator[list[Axes]]:
    """Yields the panels, side by side, and saves them."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(1.5 + 5.5 * panels, 5.2), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
        yield list(figure.subplots(1, panels, squeeze=False)[0])
        figure.savefig(path, dpi=130)


def draw(axes: Axes, curve: Sequence[tuple[float, float]], label: str, colour: str, **style: object) -> None:
    emphasis = {"linewidth": 2.6, "zorder": 3} if colour == OURS else {}
    axes.plot(*np.reshape(curve, (-1, 2)).T, label=label, color=colour, **emphasis | style)
