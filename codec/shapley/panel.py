"""Means over all samples from a few of them, chosen the more readily the more is at stake in each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from codec.shapley.game import Game

_POWER, _FLOOR = 0.75, 0.1  # noise grows a little slower than a sample's drop in loss, and no sample is without any
_SAMPLES_A_SLOPE = 4


def stakes_of(game: Game) -> np.ndarray:
    """How much attention each sample deserves, with a mean of 1 (Neyman's allocation)."""
    if game.totals is None or not game.totals.any():
        return np.ones(game.samples)
    stakes = np.abs(game.totals) ** _POWER
    return (stakes / stakes.mean() + _FLOOR) / (1 + _FLOOR)


@dataclass(frozen=True)
class Panel:
    samples: np.ndarray
    chances: np.ndarray
    """How likely each of them was to be chosen."""
    known: np.ndarray
    """(all samples, facts): what is known of every sample. The first fact is positive."""

    @classmethod
    def of(cls, game: Game, count: int, random: np.random.Generator) -> Self:
        """`count` samples by priority sampling (Duffield, Lund and Thorup, 2007), or all if there are no more."""
        stakes = stakes_of(game)
        known = np.column_stack([stakes, game.ends])
        if count >= game.samples:
            return cls(np.arange(game.samples), np.ones(game.samples), known)
        arrivals = random.random(game.samples) / stakes
        queue = np.argpartition(arrivals, count)
        return cls(queue[:count], np.minimum(1, arrivals[queue[count]] * stakes[queue[:count]]), known)

    def mean(self, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (panel, columns), each column's mean over all samples, and the variance that the choice of panel adds.

        The columns are regressed on the known facts, and only what those leave unexplained is carried over by weight.
        A column that is a sum of facts therefore comes out exactly.
        """
        count, population = len(self.samples), len(self.known)
        if count == population and self.chances.min() == 1:
            return measured.mean(axis=0), np.zeros(measured.shape[1])
        known = self.known if count >= _SAMPLES_A_SLOPE * self.known.shape[1] else self.known[:, :1]
        facts, weighted = known[self.samples] / self.chances[:, None], measured / self.chances[:, None]
        scales = np.linalg.norm(facts, axis=0) + 1e-300
        units = facts / scales
        slopes = np.linalg.lstsq(units.T @ units, units.T @ weighted, 1e-9)[0] / scales[:, None]
        unexplained = weighted - facts @ slopes
        freedom = count / (count - len(slopes)) if count > len(slopes) else np.nan
        variance = freedom * (1 - self.chances) @ np.square(unexplained) / population**2
        return known.mean(axis=0) @ slopes + unexplained.sum(axis=0) / population, variance
