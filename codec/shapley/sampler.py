"""Shapley values by sampling. A *draw* gives one sample an order of its own, and that order's opposite.

The wanted value is a mean over samples, so noise that differs from sample to sample cancels, where one order shared
by all would not. The opposite order cancels the interactions of pairs exactly. Samples are drawn as often as their
stakes deserve, and a cheap guess at every sample's values, where the game has one, speaks for those never drawn.
"""

from collections.abc import Callable

import numpy as np

from codec.shapley.game import Estimate, Game
from codec.shapley.panel import Panel, stakes_of

_FEWEST_DRAWS = 32  # before the estimated error is believed
_MOST_IN_A_CENSUS = 64  # samples; so few cannot speak for each other
_FIRST_REPEATED, _REPEATED_EVERY = 12, 32
_LEAST_GROWTH, _MOST_GROWTH = 1.04, 4
_ROUND = 8  # draws; batches of few different sizes let a backend reuse its kernels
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
    budget = max(1, max_orders // 2)
    census = game.samples <= min(_MOST_IN_A_CENSUS, budget // 2)
    random, tally = np.random.default_rng(seed), _Tally(game, census, np.random.default_rng([seed, 1]))
    batch = max(1, min(_BATCH_POSITIONS // game.players, game.samples // 16 + 4 * _FEWEST_DRAWS))
    goal, expected = min(max(_FEWEST_DRAWS, 2 * game.samples * census), budget), budget
    while True:
        slots = tally.schedule(goal)
        for start in range(0, len(slots), batch):
            some = slots[start : start + batch]
            tally.add(some, _draw(game, tally.queue[some], random))
            report((goal - len(slots) + start + len(some)) / expected)
        estimate = tally.estimate()
        if goal >= budget or (tolerance and estimate.relative_error <= tolerance):
            return estimate
        shortfall = (estimate.relative_error / tolerance) ** 2 if tolerance else np.inf
        expected = np.fmin(max(shortfall, _LEAST_GROWTH) * goal + _ROUND, budget)
        # The error falls faster than by the square-root law while unseen samples come in, so aim short.
        growth = np.fmin(max(shortfall**0.7, _LEAST_GROWTH), _MOST_GROWTH)
        goal = min(_ROUND * int(np.ceil(growth * goal / _ROUND)), budget)


def sample_once(game: Game, seed: int = 0) -> np.ndarray:
    """Values from one pair of orders for each sample, with nothing spent on knowing their error."""
    return _draw(game, np.arange(game.samples), np.random.default_rng(seed)).mean(axis=0)


def _draw(game: Game, samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(samples, players): what each player gains in a new order and its opposite, on average."""
    positions = game.order.draw(len(samples), random)
    return np.take_along_axis(game.gains(samples, positions), positions, axis=2).mean(axis=1)


class _Tally:
    """Each sample is drawn at even intervals of one clock, at the rate of its stake and from a random phase.

    A sample's *slot* is its place in the `queue` of first draws, so those seen so far are always the first slots.
    In a `census`, every sample is drawn at once.
    """

    def __init__(self, game: Game, census: bool, random: np.random.Generator) -> None:
        self._census = census
        stakes, phases = stakes_of(game), 1 - random.random(game.samples)
        self.queue = np.argsort(phases / stakes)
        self._stakes, self._phases = stakes[self.queue], phases[self.queue]
        self._known = np.column_stack([self._stakes, *([] if game.totals is None else [game.totals[self.queue]])])
        self._guesses = None if census or game.guesses is None else game.guesses[self.queue]
        self._guessed = 0 if self._guesses is None else self._guesses.mean(axis=0)
        # Only a sample that is drawn twice tells the noise of the orders from the differences between samples.
        slots = np.arange(game.samples)
        self._repeated = (slots < _FIRST_REPEATED) | (slots % _REPEATED_EVERY == 0)
        self._clock, self._counts = 0.0, np.zeros(game.samples, int)
        self._sums, self._squares = np.zeros((2, game.samples, game.players))  # untouched pages cost nothing

    def schedule(self, draws: int) -> np.ndarray:
        """Run the clock on until there are `draws` in all, and give the slots of the new ones."""
        reach = slice(draws + 1)
        stakes, phases, repeated = self._stakes[reach], self._phases[reach], self._repeated[reach]

        def due(clock: float) -> np.ndarray:
            counts = (clock * stakes + (1 - phases)).astype(int)
            counts += self._census & (counts == 0)
            return np.minimum(counts + (repeated & (counts == 1)), draws)

        late = (draws + len(stakes) + 1) / stakes.sum()
        while late - self._clock > late / draws / 64:
            middle = (self._clock + late) / 2
            self._clock, late = (middle, late) if due(middle).sum() <= draws else (self._clock, middle)
        self._clock = max(self._clock, phases[0] / stakes[0] * (1 + 1e-9))  # however soon the second sample follows
        new = due(self._clock) - self._counts[reach]
        self._counts[reach] += new
        return np.repeat(np.arange(len(new)), new)

    def add(self, slots: np.ndarray, gains: np.ndarray) -> None:
        unique, starts = np.unique(slots, return_index=True)
        self._sums[unique] += np.add.reduceat(gains, starts)
        self._squares[unique] += np.add.reduceat(np.square(gains), starts)

    def estimate(self) -> Estimate:
        seen = np.count_nonzero(self._counts)
        counts, stakes = self._counts[:seen, None], self._stakes[:seen]
        panel = Panel(np.arange(seen), (self._clock * stakes).clip(self._census, 1), self._known)
        means = self._sums[:seen] / counts
        # A guess may be worse than none, so both ways are tried.
        ways = np.hstack([means, *([] if self._guesses is None else [means - self._guesses[:seen]])])
        each_values, each_between = (part.reshape(-1, means.shape[1]) for part in panel.mean(ways))
        guessed = each_between[-1].sum() < each_between[0].sum()
        values, between = each_values[int(guessed)] + guessed * self._guessed, each_between[int(guessed)]

        noise = (self._squares[:seen] - counts * np.square(means)).clip(0) / np.maximum(counts - 1, 1)
        repeated, once = self._repeated[:seen], counts[:, 0] == 1
        typical = (noise[repeated] / stakes[repeated, None]).sum(axis=0) / stakes[repeated].sum()
        noise[once] = np.outer(np.square(stakes[once]), typical if counts.max() > 1 else np.nan)
        within = (1 / panel.chances) @ (noise / counts) / len(self._counts) ** 2
        return Estimate(values, np.sqrt(between + within), 2 * int(counts.sum()))
