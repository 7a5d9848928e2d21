"""The paper's three plots of a ranking, each drawn on the axes that it is given."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 32


def draw_values(axes: Axes, values: np.ndarray, stderr: np.ndarray, order: np.ndarray, k: int) -> None:
    places = np.arange(1, len(order) + 1)
    axes.bar(places, values[order], yerr=2 * stderr[order], color=np.where(places <= k, "C0", "0.7"))
    axes.set(xlabel="channels, best first", ylabel="Shapley value, with two standard errors")
    if len(order) <= _MOST_LABELS:
        axes.set_xticks(places, map(str, order), fontsize=6, rotation=90 * (len(order) > _MOST_LABELS // 2))


def draw_shares(axes: Axes, cumulative: np.ndarray, recovered: np.ndarray, k: int) -> None:
    axes.plot(cumulative, color="0.6", linestyle="--", label="of the Shapley value")
    _draw_against_k(axes, recovered, k, "of the drop in loss", f"k = {k} recovers {recovered[k]:.1%}")
    axes.set(ylabel="share")
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="lower right")


def draw_errors(axes: Axes, errors: np.ndarray, k: int) -> None:
    _draw_against_k(axes, errors, k)
    spans_decades = 0 < 10 * errors.min() < errors.max() < 1e6 * errors.min()
    axes.set(ylabel="measured error", yscale="log" if spans_decades else "linear")


def _draw_against_k(axes: Axes, curve: np.ndarray, k: int, label: str = "", k_label: str = "") -> None:
    axes.plot(curve, color="C0", marker=".", label=label)
    axes.axvline(k, color="C1", linestyle=":", label=k_label)
    axes.set(xlabel="channels kept, k")
    axes.locator_params("x", integer=True)
