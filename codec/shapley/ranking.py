"""The result of ranking: what each channel is worth, and how many of them are needed."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from codec.errors import CodecError
from codec.shapley.game import Estimate
from codec.shapley.plots import draw_errors, draw_shares, draw_values
from codec.support.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RANKING_FILES = ("ranking.json", "ranking.png")

_SHOWN_ROWS = 12


def check_count(name: str, number: Any, least: int, most: int | None = None) -> None:
    whole = isinstance(number, Integral) and not isinstance(number, bool)
    if not whole or not least <= number <= (most or number):
        bounds = f"from {least} to {most}" if most else f"of at least {least}"
        raise CodecError(f"{name} must be a whole number {bounds}, not {number!r}")


def check_coverage(coverage: Any) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) <= 1:
        raise CodecError(f"the coverage must be over 0 and at most 1, such as 0.95, not {coverage!r}")


@dataclass(frozen=True, eq=False)
class Bottleneck:
    """What `prune` needs to know of the latents that were ranked."""

    shape: tuple[int, ...]
    """Of one sample."""
    baseline: np.ndarray
    groups: Sequence[Sequence[int]]
    """The channels of each player."""
    inputs: Sequence[tuple[int | str, Sequence[int], str]]
    """Position or name, shape and type of the decoder's further inputs."""


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Where channels were ranked in groups, read "group" for "channel" throughout."""

    values: np.ndarray
    """The Shapley value of each channel, in the channels' own order and the loss's own units."""
    stderr: np.ndarray
    """Standard error of each value: 0 if it is exact, NaN if the estimator cannot tell."""
    order: np.ndarray
    """The channels, best first. It respects the precedence."""
    errors: np.ndarray
    """`errors[k]` is the measured loss with the best k channels, from none to all."""
    estimator: str
    samples: int
    bottleneck: Bottleneck | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def relative_error(self) -> float:
        """The expected length of the error in `values`, over their length."""
        return Estimate(self.values, self.stderr).relative_error

    @property
    def shares(self) -> np.ndarray:
        """Each channel's part of the summed values. A harmful channel has none; if none helps, all count alike."""
        worth = self.values.clip(0) if self.values.max() > 0 else np.ones(len(self))
        return worth / worth.sum()

    @property
    def cumulative(self) -> np.ndarray:
        """`cumulative[k]` is the share that the best k channels hold, from none to all."""
        sums = np.concatenate([[0], self.shares[self.order].cumsum()])
        return sums / sums[-1]

    def k_for(self, coverage: float) -> int:
        """The fewest channels that hold the share `coverage`."""
        check_coverage(coverage)
        return max(1, int(np.searchsorted(self.cumulative, coverage - 1e-12)))

    def kept(self, k: int) -> list[int]:
        """The latents' channels that belong to the best k, ascending: those that `prune` keeps, in its order."""
        check_count("k", k, 1, len(self))
        groups = self.bottleneck.groups if self.bottleneck else [[channel] for channel in range(len(self))]
        return sorted(channel for player in self.order[:k] for channel in groups[player])

    def table(self, rows: int | None = None) -> str:
        """The best channels, one a line."""
        lines = [f"{'k':>4} {'channel':>7} {'value':>11} {'stderr':>8} {'share':>7} {'so far':>7} {'error':>10}"]
        shares, cumulative = self.shares, self.cumulative
        for k, channel in enumerate(self.order[:rows], start=1):
            lines.append(
                f"{k:4} {channel:7} {self.values[channel]:11.4g} {self.stderr[channel]:8.2g}"
                f" {shares[channel]:7.1%} {cumulative[k]:7.1%} {self.errors[k]:10.4g}"
            )
        return "\n".join(lines)

    def summary(self) -> str:
        accuracy = f", relative error {self.relative_error:.2%}" if self.relative_error > 0 else ""
        needs = ", ".join(f"{self.k_for(coverage)} hold {coverage:.0%}" for coverage in (0.9, 0.95, 0.99))
        return f"Ranking of {len(self)} channels on {self.samples:,} samples ({self.estimator}{accuracy}): {needs}"

    def __repr__(self) -> str:
        rest = f"\n ... and {len(self) - _SHOWN_ROWS} more" if len(self) > _SHOWN_ROWS else ""
        return f"{self.summary()}\n{self.table(_SHOWN_ROWS)}{rest}"

    def plot(self, path: str | PathLike[str] | None = None, *, k: int | None = None) -> Figure:
        """Values, cumulative share and error against k, with `k` marked. The suffix of `path` picks its format."""
        from codec.support.figures import new_figure, save_figure

        k = self.k_for(0.95) if k is None else k
        check_count("k", k, 1, len(self))
        figure = new_figure(panels=3, managed=path is None)
        values, shares, errors = figure.axes
        draw_values(values, self.values, self.stderr, self.order, k)
        draw_shares(shares, self.cumulative, k)
        draw_errors(errors, self.errors, k)
        if path is not None:
            save_figure(figure, Path(path))
        return figure

    def report(self, folder: str | PathLike[str], *, k: int | None = None) -> None:
        """Write ranking.json and ranking.png into `folder`."""
        numbers, plot = (Path(folder, name) for name in RANKING_FILES)
        write_atomically(numbers, self.to_json().encode(), overwrite=True)
        self.plot(plot, k=k)

    def to_json(self) -> str:
        def plain(array: np.ndarray) -> Any:
            return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]

        return json.dumps(asdict(self), default=plain)

    @classmethod
    def from_json(cls, text: str | bytes) -> Ranking:
        try:
            fields = json.loads(text)
            values, stderr, errors = (np.array(fields[name], float) for name in ("values", "stderr", "errors"))
            order, count = np.array(fields["order"], int), len(values)
            if (values.shape, stderr.shape, errors.shape) != ((count,), (count,), (count + 1,)) or not count:
                raise ValueError("its lists differ in length")
            if sorted(order.tolist()) != [*range(count)] or not np.isfinite(values).all():
                raise ValueError("it must have a value and a place for every channel")
            bottleneck = fields["bottleneck"] and _read_bottleneck(fields["bottleneck"], count)
            return cls(values, stderr, order, errors, str(fields["estimator"]), int(fields["samples"]), bottleneck)
        except (ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
            raise CodecError(f"this is not a ranking in JSON: {error!r}") from error


def _read_bottleneck(fields: dict[str, Any], players: int) -> Bottleneck:
    shape, groups = tuple(map(int, fields["shape"])), [tuple(map(int, group)) for group in fields["groups"]]
    members = sorted(channel for group in groups for channel in group)
    if len(groups) != players or len(members) != shape[0] or members != [*range(len(members))]:
        raise ValueError("its groups do not cover its channels")
    baseline = np.array(fields["baseline"], float)
    np.broadcast_to(baseline, shape)
    inputs = [(key, tuple(map(int, size)), kind) for key, size, kind in fields["inputs"]]
    for _, _, kind in inputs:
        if not re.fullmatch(r"bool|u?int(8|16|32|64)|b?float\w+|complex(64|128)", kind):
            raise ValueError(f"an input has the type {kind!r}")
    return Bottleneck(shape, baseline, groups, inputs)
