"""Shapley values from every coalition that the precedence allows."""

from collections.abc import Callable

import numpy as np

from codec.errors import CodecError
from codec.shapley.game import Estimate, Game
from codec.shapley.precedence import Lattice

MOST_COALITIONS = 1 << 18
_BATCH_COALITIONS = 1 << 16


def enumerate_values(game: Game, report: Callable[[float], None] = lambda done: None) -> Estimate:
    # Most games are refused by their unrelated players alone, before anything is listed.
    unrelated = sum(not needs for needs in game.order.needs)
    lattice = Lattice.of(game.order, MOST_COALITIONS) if 2**unrelated <= MOST_COALITIONS else None
    if lattice is None:
        raise CodecError(
            f"{game.players} channels make more than the {MOST_COALITIONS:,} coalitions that the exact estimator"
            " lists; group them, or use the default estimator"
        )
    gains = np.zeros(len(lattice.player))
    batch = max(1, _BATCH_COALITIONS // len(lattice.coalitions))
    for start in range(0, game.samples, batch):
        samples = np.arange(start, min(start + batch, game.samples))
        gains += game.step_gains(samples, lattice)
        report((samples[-1] + 1) / game.samples)
    values = np.bincount(lattice.player, lattice.chance * gains) / game.samples
    return Estimate(values, np.zeros_like(values))
