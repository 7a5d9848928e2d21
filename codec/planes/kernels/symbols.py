"""A sample as bit planes, and adaptive counts of how those fall.

The levels are ranked by distance from the prediction. A batch sends how many planes each rank has, then the planes
below that leading 1, highest first. A context is the expected error, and how near the prediction is to a level.
"""

from typing import Any

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.range_coder import code_symbols
from codec.compiled.vector import log2_fixed, pointer
from codec.planes.kernels.state import MOST_BITS, UNIT, Batch, Counts, Map

FRACTIONS = 8
_STEP = 96  # what one sample adds to a count
_MOST_COUNT = 1 << 16


@inline
def _nearest(mean: int) -> tuple[int, int]:
    """The level nearest to a prediction, and the side on which the prediction lies."""
    level = (mean + UNIT // 2) // UNIT
    return level, 1 if mean >= level * UNIT else -1


@inline
def _context(counts: Counts, mean: int, scale: int) -> int:
    fraction = min(abs(mean - _nearest(mean)[0] * UNIT) * 2 * FRACTIONS // UNIT, FRACTIONS - 1)
    if scale > 2 * UNIT:
        fraction = FRACTIONS // 2  # it no longer matters, and would only thin the counts
    return counts.scale_contexts[min(scale, len(counts.scale_contexts) - 1)] * FRACTIONS + fraction


@inline
def _to_rank(level: int, mean: int, top: int) -> int:
    nearest, side = _nearest(mean)
    room, distance = min(nearest, top - nearest), (level - nearest) * side
    return room + abs(distance) if abs(distance) > room else 2 * abs(distance) - (distance > 0)


@inline
def to_level(rank: int, mean: int, top: int) -> int:
    nearest, side = _nearest(mean)
    if rank > 2 * min(nearest, top - nearest):
        return rank if 2 * nearest < top else top - rank
    return nearest + side * ((rank + 1) // 2 if rank % 2 else -rank // 2)


@helper
def code_ranks(known: Map, counts: Counts, batch: Batch, coder: Any, count: int) -> bool:
    """Code a predicted batch, which leaves its `ranks` there. False where the stream was cut inside it."""
    ranks, lengths, contexts = batch.ranks, batch.lengths, batch.contexts
    for i in range(count):
        batch.rows[i] = contexts[i] = _context(counts, batch.means[i], batch.scales[i])
        level = pointer(known.truth, 0)[batch.places[i]] if len(known.truth) else 0
        ranks[i] = _to_rank(level, batch.means[i], known.top) if len(known.truth) else 0
        batch.symbols[i] = log2_fixed(2 * ranks[i] + 1, 0)
    if not _code_and_count(counts.lengths, batch, coder, count):
        return False
    longest = 0
    for i in range(count):
        lengths[i], longest = batch.symbols[i], max(longest, batch.symbols[i])
        ranks[i] |= 1 << lengths[i] >> 1
    for plane in range(longest - 2, -1, -1):
        active = 0
        for i in range(count):  # which samples have this plane is random, so none is a branch
            batch.rows[active] = (contexts[i] * (MOST_BITS + 1) + lengths[i]) * MOST_BITS + plane
            batch.symbols[active], batch.targets[active] = ranks[i] >> plane & 1, i
            active += lengths[i] > plane + 1
        if not _code_and_count(counts.planes, batch, coder, active):
            return False
        for i in range(active):
            ranks[batch.targets[i]] |= batch.symbols[i] << plane
    return True


@helper
def _code_and_count(table: np.ndarray, batch: Batch, coder: Any, count: int) -> bool:
    """Code the batch's symbols, each by its row of `table`, and then add them to it."""
    alphabet, frequencies = table.shape[1], pointer(batch.frequencies, 0)
    for i in range(count):
        row = pointer(table, batch.rows[i] * alphabet)
        for column in range(alphabet):
            frequencies[i * alphabet + column] = row[column]
    if code_symbols(coder, frequencies, pointer(batch.symbols, 0), count, alphabet) < count:
        return False
    for i in range(count):
        row, total = pointer(table, batch.rows[i] * alphabet), 0
        row[batch.symbols[i]] += _STEP
        for column in range(alphabet):
            total += row[column]
        for column in range(alphabet if total > _MOST_COUNT else 0):
            row[column] -= row[column] >> 2
    return True
