"""Which orders of the players are allowed, and how to draw one of them uniformly."""

from __future__ import annotations  # or they would import numpy.random, which takes as long as a small picture

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import index

import numpy as np

from codec.errors import CodecError

Pairs = Iterable[Sequence[int]]
"""A precedence: pairs of players, (earlier, later)."""

_LARGEST_LATTICE = 1 << 16  # coalitions that are worth listing only to draw orders from them


def direct_needs(players: int, precedence: Pairs) -> dict[int, set[int]]:
    """The players that each player directly waits for. The keys are in an order that respects the precedence."""
    needs: dict[int, set[int]] = {player: set() for player in range(players)}
    for earlier, later in _checked_pairs(players, precedence):
        needs[later].add(earlier)
    try:
        return {player: needs[player] for player in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        raise CodecError(f"the precedence has a cycle: {' before '.join(map(str, error.args[1]))}") from None


class PartialOrder:
    """Players 0 to n - 1, and the pairs that every order must respect."""

    def __init__(self, players: int, precedence: Pairs = ()) -> None:
        self.players = players
        self.pairs = tuple(sorted(set(_checked_pairs(players, precedence))))
        needs = direct_needs(players, self.pairs)
        self.needs = [needs[player] for player in range(players)]
        self.valid_order = list(needs)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, 2, players): the position of each player in a uniformly drawn order, and in that order's opposite.

        Without precedence the opposite is the reverse. With it, the opposite reverses the way in which unrelated
        parts interleave, so it is as valid and as uniform as the order itself.
        """
        first = random.permuted(np.tile(np.arange(self.players, dtype=np.int32), (count, 1)), axis=1)
        positions = np.stack([first, self.players - 1 - first], axis=1).reshape(-1, self.players)
        rows = np.arange(2 * count)[:, None]
        for members, part in self._parts:
            positions[rows, members[part._draw_connected(2 * count, random)]] = np.sort(positions[:, members], axis=1)
        return positions.reshape(count, 2, self.players)

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, PartialOrder]]:
        """The connected parts that have several players, each renumbered along a valid order."""
        labels = np.arange(self.players)
        for earlier, later in self.pairs:
            labels[labels == labels[later]] = labels[earlier]
        parts = []
        for label in np.flatnonzero(np.bincount(labels) > 1):
            members = [player for player in self.valid_order if labels[player] == label]
            number = {player: place for place, player in enumerate(members)}
            pairs = [(number[earlier], number[later]) for earlier, later in self.pairs if later in number]
            parts.append((np.array(members), PartialOrder(len(members), pairs)))
        return parts

    @cached_property
    def _lattice(self) -> Lattice | None:
        return Lattice.of(self, _LARGEST_LATTICE)

    def _draw_connected(self, count: int, random: np.random.Generator) -> np.ndarray:
        orders = np.tile(np.arange(self.players), (count, 1))
        if all(earlier in self.needs[later] for earlier, later in pairwise(range(self.players))):
            return orders  # a chain has one order
        return self._lattice.walk(count, random) if self._lattice else self._shuffle(orders, random)

    def _shuffle(self, orders: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Swap unrelated neighbours at random, for the n^2 log n sweeps that leave an order all but uniform."""
        free = np.ones((self.players, self.players), bool)
        free[tuple(np.transpose(self.pairs))] = False
        for sweep in range(math.ceil(self.players**2 * math.log(self.players))):
            left, right = orders[:, sweep % 2 : -1 : 2], orders[:, sweep % 2 + 1 :: 2]
            change = (right - left) * (free[left, right] & random.integers(2, size=left.shape, dtype=bool))
            left += change
            right -= change
        return orders


def _checked_pairs(players: int, precedence: Pairs) -> list[tuple[int, int]]:
    try:
        pairs = [(index(earlier), index(later)) for earlier, later in precedence]
    except (TypeError, ValueError):
        raise CodecError("precedence must be pairs of whole numbers, (earlier, later)") from None
    for pair in pairs:
        if not all(0 <= player < players for player in pair):
            raise CodecError(f"the precedence has the pair {pair}, but the channels are 0 to {players - 1}")
    return pairs


@dataclass(frozen=True)
class Lattice:
    """Every coalition that a valid order passes through, smallest first, and the steps between them."""

    coalitions: np.ndarray
    """(coalitions, players) booleans."""
    before: np.ndarray
    """For each step, the coalition that it leaves. Ascending."""
    after: np.ndarray
    player: np.ndarray
    chance: np.ndarray
    """The share of all valid orders that take the step."""

    @classmethod
    def of(cls, order: PartialOrder, limit: int) -> Lattice | None:
        """None if there are more than `limit` coalitions."""
        kind = np.int64 if order.players < 63 else object
        bits = np.array([1 << player for player in range(order.players)], kind)
        needs = np.array([sum(1 << earlier for earlier in needed) for needed in order.needs], kind)
        levels, steps = [np.zeros(1, kind)], []
        for _ in range(order.players):
            level = levels[-1]
            before, player = np.nonzero(level[:, None] & (bits | needs) == needs)
            following, after = np.unique(level[before] | bits[player], return_inverse=True)
            levels.append(following)
            steps.append((before, after, player))
            if sum(map(len, levels)) > limit:
                return None

        # Counts of orders are rescaled at each size, since the counts themselves overflow.
        ways_in = [np.ones(1)]
        for before, after, _ in steps:
            ways_in.append(_shares(np.bincount(after, ways_in[-1][before])))
        ways_out, columns = np.ones(1), []
        starts = np.cumsum([0, *map(len, levels)])
        for size, (before, after, player) in reversed(list(enumerate(steps))):
            chance = _shares(ways_in[size][before] * ways_out[after])
            columns.append((before + starts[size], after + starts[size + 1], player, chance))
            ways_out = _shares(np.bincount(before, ways_out[after]))
        members = np.concatenate([level[:, None] & bits != 0 for level in levels])
        return cls(members, *(np.concatenate(column) for column in zip(*reversed(columns), strict=True)))

    def walk(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, players): valid orders, each as likely as any other."""
        # The steps that leave coalition c share the interval from c to c + 1.
        ends = np.cumsum(self.chance / np.bincount(self.before, self.chance)[self.before])
        first = np.searchsorted(self.before, np.arange(len(self.coalitions)))
        at, order = np.zeros(count, int), []
        for _ in range(self.coalitions.shape[1]):
            step = np.searchsorted(ends, at + random.random(count)).clip(first[at], first[at + 1] - 1)
            order.append(self.player[step])
            at = self.after[step]
        return np.stack(order, axis=1)


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / amounts.sum()
