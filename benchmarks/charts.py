"""One look for the picture benchmarks' plots."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.curves import Curve
from benchmarks.peers import ANCHOR, SLOW_AVIF

OURS = "#d7263d"
GREY = "#7a7f87"
PEER_COLOURS = {
    "JPEG": "#b9bec6",
    "WebP": "#5aa469",
    "JPEG 2000": "#e69f00",
    "JPEG XL": "#9467bd",
    "AVIF": "#7cc4ec",
    ANCHOR: "#1f77b4",
    SLOW_AVIF: "#12355b",
}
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


def draw(axes: Axes, curve: Curve, label: str, colour: str, **style: object) -> None:
    emphasis = {"linewidth": 2.6, "zorder": 3} if colour == OURS else {}
    axes.plot(*np.reshape(curve, (-1, 2)).T, label=label, color=colour, **emphasis | style)
