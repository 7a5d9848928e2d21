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

COVERAGE = 0.95
"""The share of the drop in loss that is kept by default."""

_SHOWN_ROWS = 12


def check_count(name: str, number: Any, least: int, most: int | None = None) -> None:
    whole = isinstance(number, Integral) and not isinstance(number, bool)
    if not whole or not least <= number <= (most or number):
        bounds = f"from {least} to {most}" if most else f"of at least {least}"
        raise CodecError(f"{name} must be a whole number {bounds}, not {number!r}")


def check_coverage(coverage: Any) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) <= 1:
        raise CodecError(f"the coverage must be over 0 and at most 1, such as 0.95, not {coverage!r}")


def check_error(error: Any) -> None:
    if not isinstance(error, Real) or not np.isfinite(float(error)):
        raise CodecError(f"the error must be a number in the loss's units, not {error!r}")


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
    axis: int = 1
    """Where a batch of latents has its channels, counted from the samples' axis, 0."""
    rotation: np.ndarray | None = None
    """If principal axes were ranked in place of the channels, a row for each. The baseline is then rotated too."""

    @property
    def channels(self) -> int:
        return self.shape[self.axis - 1]


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Where channels were ranked in groups, read "group" for "channel" throughout."""

    values: np.ndarray
    """The Shapley value of each channel, in the channels' own order and the loss's own units."""
    stderr: np.ndarray
    """Standard error of each value: 0 if it is exact, NaN if the estimator cannot tell."""
    order: np.ndarray
    """The channels, best first: by value, unless measurement showed better sets. It respects the precedence."""
    errors: np.ndarray
    """`errors[k]` is the measured loss with the best k channels, from none to all."""
    estimator: str
    samples: int
    bottleneck: Bottleneck | None = None
    by_value: np.ndarray | None = None
    """The paper's order, by value alone. None stands for `order`."""
    doubts: np.ndarray | None = None
    """How much higher each of `errors` could be, if they were measured on only some of the samples."""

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
        """The paper's curve: `cumulative[k]` is the share that the k highest values hold, from none to all."""
        sums = np.concatenate([[0], self.shares[self.order if self.by_value is None else self.by_value].cumsum()])
        return sums / sums[-1]

    @property
    def recovered(self) -> np.ndarray:
        """`recovered[k]` is the share of the whole drop in loss that the best k channels recover, less any doubt.

        If the channels together do not lower the loss, it is 1 wherever the loss is no higher than with none.
        """
        if np.isnan(self.errors).any():  # a model that cannot measure its error
            return self.cumulative
        none, whole, errors = self.errors[0], self.errors[-1], self._sure_errors
        if none > whole:
            return 1 - (errors - whole) / (none - whole)
        return np.append(errors[:-1] <= none, True).astype(float)

    @property
    def _sure_errors(self) -> np.ndarray:
        return self.errors if self.doubts is None else self.errors + self.doubts

    def k_for(self, coverage: float | None = None, *, error: float | None = None) -> int:
        """The fewest channels that recover the share `coverage` of the drop in loss, or lose at most `error`."""
        if (coverage is None) == (error is None):
            raise CodecError("give either a coverage or an error")
        if error is None:
            check_coverage(coverage)
            return 1 + int(np.argmax(self.recovered[1:] >= coverage))
        check_error(error)
        errors = self._sure_errors[1:]
        if not (errors <= error).any():
            least = f"the least is {errors.min():.4g}, at k={errors.argmin() + 1}"
            raise CodecError(f"no number of channels brings the error down to {error:.4g}; {least}")
        return 1 + int(np.argmax(errors <= error))

    def kept(self, k: int) -> list[int]:
        """The latents' channels that belong to the best k, ascending: those that `prune` keeps, in its order."""
        check_count("k", k, 1, len(self))
        groups = self.bottleneck.groups if self.bottleneck else [[channel] for channel in range(len(self))]
        return sorted(channel for player in self.order[:k] for channel in groups[player])

    def table(self, rows: int | None = None) -> str:
        """The best channels, one a line."""
        lines = [f"{'k':>4} {'channel':>7} {'value':>11} {'stderr':>8} {'share':>7} {'error':>10} {'recovered':>9}"]
        shares, recovered = self.shares, np.floor(1000 * self.recovered) / 1000  # 94.96% must not pass for 95%
        for k, channel in enumerate(self.order[:rows], start=1):
            lines.append(
                f"{k:4} {channel:7} {self.values[channel]:11.4g} {self.stderr[channel]:8.2g}"
                f" {shares[channel]:7.1%} {self.errors[k]:10.4g} {recovered[k]:9.1%}"
            )
        return "\n".join(lines)

    def summary(self) -> str:
        accuracy = f", relative error {self.relative_error:.2%}" if self.relative_error > 0 else ""
        needs = ", ".join(f"{self.k_for(coverage)} recover {coverage:.0%}" for coverage in (0.9, COVERAGE, 0.99))
        return f"Ranking of {len(self)} channels on {self.samples:,} samples ({self.estimator}{accuracy}): {needs}"

    def __repr__(self) -> str:
        rest = f"\n ... and {len(self) - _SHOWN_ROWS} more" if len(self) > _SHOWN_ROWS else ""
        return f"{self.summary()}\n{self.table(_SHOWN_ROWS)}{rest}"

    def plot(self, path: str | PathLike[str] | None = None, *, k: int | None = None) -> Figure:
        """Values, shares and error against k, with `k` marked. The suffix of `path` picks its format."""
        from codec.support.figures import new_figure, save_figure

        k = self.k_for(COVERAGE) if k is None else k
        check_count("k", k, 1, len(self))
        figure = new_figure(panels=3, managed=path is None)
        values, shares, errors = figure.axes
        draw_values(values, self.values, self.stderr, self.order, k)
        draw_shares(shares, self.cumulative, self.recovered, k)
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
            by_value, doubts = (
                None if fields.get(name) is None else np.array(fields[name], kind)
                for name, kind in (("by_value", int), ("doubts", float))
            )
            curves = {each.shape for each in (errors, doubts) if each is not None}
            if (values.shape, stderr.shape, *curves) != ((count,), (count,), (count + 1,)) or not count:
                raise ValueError("its lists differ in length")
            orders = [sorted(each.tolist()) for each in (order, by_value) if each is not None]
            if any(each != [*range(count)] for each in orders) or not np.isfinite(values).all():
                raise ValueError("it must have a value and a place for every channel")
            bottleneck = fields["bottleneck"] and _read_bottleneck(fields["bottleneck"], count)
            estimator, samples = str(fields["estimator"]), int(fields["samples"])
            return cls(values, stderr, order, errors, estimator, samples, bottleneck, by_value, doubts)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError) as error:
            raise CodecError(f"this is not a ranking in JSON: {error!r}") from error


def _read_bottleneck(fields: dict[str, Any], players: int) -> Bottleneck:
    shape, groups = tuple(map(int, fields["shape"])), [tuple(map(int, group)) for group in fields["groups"]]
    members = sorted(channel for group in groups for channel in group)
    if not 1 <= (axis := int(fields.get("axis", 1))) <= len(shape):
        raise ValueError(f"its latents have no axis {axis}")
    if len(groups) != players or len(members) != shape[axis - 1] or members != [*range(len(members))]:
        raise ValueError("its groups do not cover its channels")
    baseline = np.array(fields["baseline"], float)
    np.broadcast_to(baseline, shape)
    inputs = [(key, tuple(map(int, size)), kind) for key, size, kind in fields["inputs"]]
    for _, _, kind in inputs:
        if not re.fullmatch(r"bool|u?int(8|16|32|64)|b?float\w+|complex(64|128)", kind):
            raise ValueError(f"an input has the type {kind!r}")
    rotation = None if fields.get("rotation") is None else np.array(fields["rotation"], float).reshape(players, players)
    return Bottleneck(shape, baseline, groups, inputs, axis, rotation)
