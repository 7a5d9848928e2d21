"""What a stream's coarse record says of each channel's share of the Shapley value."""

import math
from collections.abc import Sequence
from itertools import accumulate

from codec.frames import NO_SHARE, SHARE_STEPS_PER_OCTAVE

_HALF_STEP = 2 ** (0.5 / SHARE_STEPS_PER_OCTAVE)
_LEAST_STORED = 2 ** (-NO_SHARE / SHARE_STEPS_PER_OCTAVE) * _HALF_STEP
_GRAIN = 2.0**-50  # multiples of this add up without rounding, in any order


def known_shares(stored: Sequence[float], complete: bool) -> list[tuple[float, float, float]]:
    """For each stored share: an estimate of the true one, the least that it can be, and the most.

    A stored share is within half a step of the true one. The true ones add up to 1 if the stream is `complete`, and
    else to no more, which tells far more about a large share than its own record does.
    """
    least = [share / _HALF_STEP for share in stored]
    most = [min(1.0, share * _HALF_STEP) or _LEAST_STORED for share in stored]
    spare, surplus = 1 - sum(least), sum(most) - 1
    if spare < 0:  # no encoder writes such shares, so nothing is known but their proportions
        return [(_rounded_down(share / sum(stored)), 0.0, 1.0) for share in stored]
    complete = complete and surplus >= 0  # if no channel is worth anything, all shares are 0
    gap = 1 - sum(stored) if complete else min(0.0, 1 - sum(stored))

    # Least squares: each share closes the gap in proportion to its squared uncertainty. The largest meet their bounds
    # first, so taking those first leaves the rest of the gap to the others.
    ascending = sorted(range(len(stored)), key=stored.__getitem__)
    weights = accumulate(stored[index] ** 2 for index in ascending)
    known = {}
    for index, weight in reversed(list(zip(ascending, weights, strict=True))):
        low = max(least[index], most[index] - surplus) if complete else least[index]
        high = min(most[index], least[index] + spare)
        moved = stored[index] + (gap * stored[index] ** 2 / weight if weight else 0.0)
        estimate = _rounded_down(min(max(moved, low), high))
        gap -= estimate - stored[index]
        known[index] = estimate, min(low, estimate), high
    return [known[index] for index in range(len(stored))]


def _rounded_down(share: float) -> float:
    return max(0, math.floor(share / _GRAIN) - 1) * _GRAIN
