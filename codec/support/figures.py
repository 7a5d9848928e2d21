"""Figures of one look, written whole or not at all. Importing this loads matplotlib."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from codec.errors import CodecError
from codec.support.files import write_atomically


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


def save_figure(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    try:
        figure.savefig(picture, format=path.suffix[1:] or "png")
    except ValueError as error:
        raise CodecError(f"cannot write the plot {path}: {error}") from error
    write_atomically(path, picture.getvalue(), overwrite=True)
