"""A sample as bit planes, and adaptive counts of how those fall.

The levels are ranked by distance from the prediction. A batch sends how many planes each rank has, then the planes
below that leading 1, highest first. A context is the expected error, and how near the prediction is to a level.
"""

from functools import cache
from math import isqrt

import numpy as np
from numba import njit

from codec.model import Coder
from codec.planes.binarisers import MOST_BITS
from codec.planes.prediction import UNIT

_FRACTIONS = 8
_PRIOR_COUNT = 1 << 13
_STEP = 96  # what one sample adds to a count
_MOST_COUNT = 1 << 16

# Expected errors at which the context changes: about three to an octave.
_SCALES = np.unique([step << octave >> 2 for octave in range(13) for step in (4, 5, 6)])
_SCALE_CONTEXT = np.searchsorted(_SCALES, np.arange(_SCALES[-1] + 1), side="right") - 1
_LENGTHS = np.array([rank.bit_length() for rank in range(1 << MOST_BITS)], np.int32)


@cache
def _prior() -> tuple[np.ndarray, np.ndarray]:
    """Counts to start from, for lengths and for planes: Student's t with four degrees of freedom."""
    ranks = np.arange(1 << MOST_BITS)
    distances = np.where(ranks % 2, ranks + 1, -ranks) // 2 * UNIT
    fractions = (2 * np.arange(_FRACTIONS) + 1) * UNIT // (4 * _FRACTIONS)
    edges = distances[:, None] + [-UNIT // 2, UNIT // 2] - fractions[:, None, None]
    x = (64 * edges // _SCALES[:, None, None, None]).clip(-4096, 4096)
    cumulative = np.array([(t * (t * t + 6 * 64**2) << 24) // isqrt((t * t + 4 * 64**2) ** 3) for t in range(4097)])
    masses = np.diff(np.sign(x) * cumulative[abs(x)]).reshape(-1, len(ranks)).clip(1)
    has_length = _LENGTHS[:, None] == np.arange(MOST_BITS + 1)
    has_bit = (ranks[:, None] >> np.arange(MOST_BITS) & 1)[..., None] == np.arange(2)
    tables = masses @ has_length, np.tensordot(masses, has_length[..., None, None] & has_bit[:, None], 1)
    lengths, planes = (1 + _PRIOR_COUNT * table // table.sum(-1, keepdims=True).clip(1) for table in tables)
    return lengths.astype(np.int32), planes.astype(np.int32).reshape(-1, 2)


@njit(cache=True, nogil=True)
def _nearest(mean: int) -> tuple[int, int]:
    """The level nearest to a prediction, and the side on which the prediction lies."""
    level = (mean + UNIT // 2) // UNIT
    return level, 1 if mean >= level * UNIT else -1


@njit(cache=True, nogil=True)
def _contexts(means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    contexts = np.empty(len(means), np.int32)
    for i, mean in enumerate(means):
        fraction = min(abs(mean - _nearest(mean)[0] * UNIT) * 2 * _FRACTIONS // UNIT, _FRACTIONS - 1)
        if scales[i] > 2 * UNIT:
            fraction = _FRACTIONS // 2  # it no longer matters, and would only thin the counts
        contexts[i] = _SCALE_CONTEXT[min(scales[i], len(_SCALE_CONTEXT) - 1)] * _FRACTIONS + fraction
    return contexts


@njit(cache=True, nogil=True)
def _to_ranks(levels: np.ndarray, means: np.ndarray, top: int) -> np.ndarray:
    ranks = np.empty(len(means), np.int32)
    for i, mean in enumerate(means):
        nearest, side = _nearest(mean)
        room, distance = min(nearest, top - nearest), (levels[i] - nearest) * side
        ranks[i] = room + abs(distance) if abs(distance) > room else 2 * abs(distance) - (distance > 0)
    return ranks


@njit(cache=True, nogil=True)
def _to_levels(ranks: np.ndarray, means: np.ndarray, top: int) -> np.ndarray:
    levels = np.empty(len(ranks), np.int32)
    for i, rank in enumerate(ranks):
        nearest, side = _nearest(means[i])
        if rank > 2 * min(nearest, top - nearest):
            levels[i] = rank if 2 * nearest < top else top - rank
        else:
            levels[i] = nearest + side * ((rank + 1) // 2 if rank % 2 else -rank // 2)
    return levels


@njit(cache=True, nogil=True)
def _count(counts: np.ndarray, contexts: np.ndarray, symbols: np.ndarray) -> None:
    for i, symbol in enumerate(symbols):
        row = contexts[i]
        counts[row, symbol] += _STEP
        total = 0
        for column in range(counts.shape[1]):
            total += counts[row, column]
        if total > _MOST_COUNT:
            for column in range(counts.shape[1]):
                counts[row, column] -= counts[row, column] >> 2


class SymbolModel:
    """The counts for maps of one depth."""

    def __init__(self, bits: int) -> None:
        lengths, planes = _prior()
        self._top = (1 << bits) - 1
        self._lengths, self._planes = lengths[:, : bits + 1].copy(), planes.copy()

    def code(self, coder: Coder, levels: np.ndarray | None, means: np.ndarray, scales: np.ndarray) -> np.ndarray | None:
        """The levels of a batch, or None where the stream was cut inside it."""
        contexts = _contexts(means, scales)
        truth = None if levels is None else _to_ranks(levels, means, self._top)
        lengths = _adapt(coder, self._lengths, contexts, None if truth is None else _LENGTHS[truth])
        if lengths is None:
            return None
        ranks = 1 << lengths >> 1
        contexts = (contexts * (MOST_BITS + 1) + lengths) * MOST_BITS
        for plane in reversed(range(lengths.max() - 1)):
            active = np.flatnonzero(lengths > plane + 1)
            wanted = None if truth is None else truth[active] >> plane & 1
            bits = _adapt(coder, self._planes, contexts[active] + plane, wanted)
            if bits is None:
                return None
            ranks[active] += bits << plane
        return _to_levels(ranks, means, self._top)


def _adapt(coder: Coder, counts: np.ndarray, contexts: np.ndarray, symbols: np.ndarray | None) -> np.ndarray | None:
    symbols = coder.code(counts.take(contexts, axis=0), symbols)
    if len(symbols) < len(contexts):
        return None
    _count(counts, contexts, symbols)
    return symbols
