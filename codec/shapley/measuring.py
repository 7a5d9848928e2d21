"""The loss against k, measured, and the order that makes it fall soonest.

A value is an average over all coalitions, so the k highest values need not make the best set of k. Twins both score
well though one would do, and a channel may do harm until a humble partner joins it.
"""

from collections.abc import Sequence

import numpy as np

from codec.shapley.game import Game
from codec.shapley.panel import Panel

_FEWEST_SEARCHED, _MOST_SEARCHED = 8, 256  # samples
_HASTY_SHARE = 0.25  # of the undecided players, settled in one round
_CERTAINTY = 1  # standard errors by which a set must beat the one by value
_DOUBT = 3  # standard errors
_NEGLIGIBLE = 0.01  # of the whole drop in loss
_TIE = 1e-3


def errors_against_k(game: Game, order: np.ndarray, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """The mean loss with the first k of `order`, for each k, and how much higher it could be."""
    losses = game.common_losses(panel.samples, np.argsort(order)[None], np.arange(1, game.players + 1))[:, 0]
    none, whole = game.ends[panel.samples].T
    losses += (whole - losses[:, -1])[:, None]  # what a game in low precision adds to every loss
    errors, variances = panel.mean(np.column_stack([none, losses]))
    variances[[0, -1]] = 0
    return errors, _DOUBT * np.sqrt(variances)


def improved_order(game: Game, by_value: np.ndarray, budget: int, random: np.random.Generator) -> np.ndarray:
    """An order whose first k make a better set, where about `budget` losses show one. Otherwise `by_value`.

    The rivals are the players' own order, which is the right one after nested training, and greedy searches.
    """
    players = game.players
    thorough = budget >= 2 * _FEWEST_SEARCHED * players**2 or players <= _FEWEST_SEARCHED
    count = budget // (2 * players**2 if thorough else 20 * players)
    count = min(max(count, _FEWEST_SEARCHED), _MOST_SEARCHED)
    searched = Panel.of(game, count, random)
    rivals = [_greedy(game, searched, 0 if thorough else _HASTY_SHARE, joining=False)]
    if thorough:
        rivals.append(_greedy(game, searched, 0, joining=True))
    if all(earlier < later for earlier, later in game.order.pairs):
        rivals.append(np.arange(players))
    orders = [np.array(order) for order in dict.fromkeys(map(tuple, [by_value, *rivals]))]
    if len(orders) == 1:
        return by_value
    judges = Panel.of(game, max(2 * count, budget // (2 * players * len(orders))), random)
    return _best_splice(orders, _costs(game, orders, judges))


def _greedy(game: Game, panel: Panel, share: float, joining: bool) -> np.ndarray:
    """From no player, add those that help most; or from all, remove those that are missed least."""
    blockers = np.zeros((game.players, game.players), bool)
    for earlier, later in game.order.pairs:
        blockers[(later, earlier) if joining else (earlier, later)] = True
    undecided, settled = np.ones(game.players, bool), []
    while undecided.any():
        free = np.flatnonzero(undecided & ~(blockers & undecided).any(axis=1))
        if len(free) > 1:
            others = undecided & (np.arange(game.players) != free[:, None])
            losses = game.common_losses(panel.samples, others if joining else ~others, np.ones(1, int))[..., 0]
            free = free[np.argsort((1 / panel.chances) @ losses, kind="stable")[: max(1, int(share * len(free)))]]
        undecided[free] = False
        settled += free.tolist()
    return np.array(settled if joining else settled[::-1])


def _costs(game: Game, orders: Sequence[np.ndarray], panel: Panel) -> np.ndarray:
    """(orders, players): for 1 to all, the logarithm of the loss still to recover. Doubt counts for the first order."""
    absent = np.argsort(orders)[:, None] >= np.arange(1, game.players)[:, None]
    sets, places = np.unique(np.packbits(absent.reshape(-1, game.players), axis=1), axis=0, return_inverse=True)
    losses = game.common_losses(panel.samples, np.unpackbits(sets, axis=1, count=game.players), np.ones(1, int))
    first, *others = losses[:, places.reshape(len(orders), -1), 0].swapaxes(0, 1)
    curves = [panel.mean(first)[0]]
    for each in others:
        difference, variance = panel.mean(each - first)
        curves.append(curves[0] + difference + _CERTAINTY * np.sqrt(variance))
    none, whole = game.ends.mean(axis=0)
    least, most = min(whole, np.min(curves)), max(none, np.max(curves))
    costs = np.log(np.array(curves) - least + _NEGLIGIBLE * (most - least) + 1e-300)
    costs[1:] += _TIE
    return np.pad(costs, [(0, 0), (0, 1)])


def _best_splice(orders: Sequence[np.ndarray], costs: np.ndarray) -> np.ndarray:
    """The cheapest chain of sets, which may pass from one order to another wherever one player more leads there."""
    chains: list[tuple[float, list[int]]] = [(0.0, [])]
    for k, column in enumerate(costs.T, start=1):
        longer = []
        for order, cost in zip(orders, column, strict=True):
            members = set(order[:k].tolist())
            total, chain = min(each for each in chains if members.issuperset(each[1]))
            longer.append((total + cost, [*chain, *members.difference(chain)]))
        chains = longer
    return np.array(min(chains)[1])
