"""Shapley values by sampling: every sample gets an order of its own, and that order's opposite.

The wanted value is a mean over samples, so noise that differs from sample to sample cancels, where one order shared
by all would not. The opposite order cancels the interactions of pairs exactly.
"""

import math
from collections.abc import Callable

import numpy as np

from codec.shapley.game import Estimate, Game

_FEWEST_DRAWS = 16  # before the estimated error is believed
_MOST_REPEATS = 256
_GROWTH = 1.5
_BATCH_POSITIONS = 1 << 17


def sample(
    game: Game,
    *,
    tolerance: float,
    max_orders: int,
    seed: int,
    report: Callable[[float], None] = lambda done: None,
) -> Estimate:
    """Sample until the relative error is estimated at `tolerance`, or `max_orders` are spent."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(game.samples)
    tally = _Tally(game, shuffled)
    budget = max(1, max_orders // 2)
    # Only a sample that is drawn twice tells the noise of the orders from the differences between samples.
    repeats = min(max(_FEWEST_DRAWS, game.samples // 32), _MOST_REPEATS, game.samples, budget // 2)
    batch = max(1, min(_BATCH_POSITIONS // game.players, game.samples // 16 + _FEWEST_DRAWS))
    done, goal, expected = 0, min(max(2 * repeats, _FEWEST_DRAWS), budget), budget
    while True:
        for start in range(done, goal, batch):
            draws = np.arange(start, min(start + batch, goal))
            slots = np.where(draws < repeats, draws, draws - repeats) % game.samples
            tally.add(slots, _draw(game, shuffled[slots], random))
            report((draws[-1] + 1) / expected)
        done, estimate = goal, tally.estimate()
        if done >= budget or (tolerance and estimate.relative_error <= tolerance):
            return estimate
        needed = done * (estimate.relative_error / tolerance) ** 2 if tolerance else budget
        expected = min(math.ceil(max(needed, 1.1 * done)), budget)
        # The error falls fastest as the last unseen samples come in, so always look there.
        whole_pass = game.samples + repeats
        goal = min(expected, math.ceil(_GROWTH * done), whole_pass if done < whole_pass else budget)


def sample_once(game: Game, seed: int = 0) -> np.ndarray:
    """Values from one pair of orders for each sample, with nothing spent on knowing their error."""
    return _draw(game, np.arange(game.samples), np.random.default_rng(seed)).mean(axis=0)


def _draw(game: Game, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(samples, players): what each player gains in a new order and its opposite, on average."""
    positions = game.order.draw(len(samples), random)
    return np.take_along_axis(game.gains(samples, positions), positions, axis=2).mean(axis=1)


class _Tally:
    """Two-stage sampling (Cochran, 1977): samples without replacement, then orders for each with replacement."""

    def __init__(self, game: Game, shuffled: np.ndarray) -> None:
        self.totals = None if game.totals is None else game.totals[shuffled]
        self.seen = 0
        self.counts = np.zeros(game.samples)
        self.first = np.zeros((game.samples, game.players))  # pages that are never touched cost nothing
        self.excess = np.zeros((game.samples, game.players))  # sums of later draws, less the first
        self.squared_excess = np.zeros(game.players)

    def add(self, slots: np.ndarray, gains: np.ndarray) -> None:
        unique, earliest = np.unique(slots, return_index=True)
        new = earliest[unique >= self.seen]
        self.first[slots[new]] = gains[new]
        self.seen += len(new)
        np.add.at(self.counts, slots, 1)
        again = np.delete(np.arange(len(slots)), new)
        excess = gains[again] - self.first[slots[again]]
        np.add.at(self.excess, slots[again], excess)
        self.squared_excess += np.square(excess).sum(axis=0)

    def estimate(self) -> Estimate:
        seen, counts = self.seen, self.counts[: self.seen]
        draws, coverage = int(counts.sum()), seen / len(self.counts)
        shift = self.excess[:seen] / counts[:, None]
        means = self.first[:seen] + shift
        values = means.mean(axis=0)
        if draws == seen:
            return Estimate(values, np.full_like(values, np.nan), 2 * draws)
        within = (self.squared_excess - counts @ np.square(shift)).clip(0) / (draws - seen)
        variance = coverage * within * np.mean(1 / counts)
        if coverage < 1:
            values, between = self._extrapolate(values, means - values)
            variance += (1 - coverage) * between
        return Estimate(values, np.sqrt(variance / seen), 2 * draws)

    def _extrapolate(self, values: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values for all samples from those seen, and the variance between samples.

        The totals of the unseen samples are known. Regressing on them removes noise, and keeps the sum exact.
        """
        if self.totals is not None and self.seen >= _FEWEST_DRAWS:
            totals = self.totals[: self.seen]
            centred = totals - totals.mean()
            if np.abs(centred).max() > 1e-6 * np.abs(totals).max():
                slopes = centred @ deviations / (centred @ centred)
                values = values + slopes * (self.totals.mean() - totals.mean())
                deviations = deviations - np.outer(centred, slopes)
        return values, np.square(deviations).sum(axis=0) / max(1, self.seen - 2)
