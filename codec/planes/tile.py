"""The adaptive context model of one tile: what it carries from one channel to the next."""

import copy

import numpy as np

from codec.entropy import kernel_coders
from codec.model import Coder
from codec.planes.counts import fresh_counts
from codec.planes.kernels.prediction import NEIGHBOURS, SPREADS, STARTS
from codec.planes.kernels.regression import regressions
from codec.planes.kernels.state import MOST_BITS, Batch, Counts, Map
from codec.planes.kernels.traversal import LARGEST_BATCH, code_map

_EARLIER = 15  # channels whose errors help to predict the next
_MEAN_RIDGE, _SCALE_RIDGE = 1 << 20, 1 << 18


class Tile:
    """Each channel is predicted from those coded before it, so both sides must take them in the same order."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.levels: dict[int, np.ndarray] = {}
        """What is known of each coded channel, in `UNIT`s. Where a channel was cut, the rest of it is predicted."""
        self._errors = np.zeros((0, *shape), np.int16)
        self._counts: dict[int, Counts] = {}
        self._scales = regressions(len(STARTS), [0.125, 0.25, 0.0625, 0.125, 0.125, 0, 0, 0], _SCALE_RIDGE)

    def copy(self) -> "Tile":
        shared = {id(array): array for array in (self._errors, *self.levels.values())}  # these never change
        return copy.deepcopy(self, shared)

    def code(self, channel: int, bits: int, baseline: int, truth: np.ndarray | None, coder: Coder) -> None:
        if bits not in self._counts:
            self._counts[bits] = fresh_counts(bits)
        known = Map(
            truth=np.empty((0, 0), np.uint8) if truth is None else np.ascontiguousarray(truth, np.uint8),
            levels=np.full(self.shape, baseline, np.int16),
            errors=np.concatenate([np.zeros((1, *self.shape), np.int16), self._errors[:_EARLIER]]),
            top=(1 << bits) - 1,
            baseline=baseline,
        )
        features = NEIGHBOURS + len(known.errors)
        means, batch = regressions(len(STARTS), [0] * features, _MEAN_RIDGE), _batch(self.shape, features)
        with kernel_coders([coder], encoding=truth is not None) as coders:
            useful = code_map(known, means, self._scales, self._counts[bits], batch, coders)
        if useful:
            self.levels[channel], self._errors = known.levels, known.errors


def _batch(shape: tuple[int, int], features: int) -> Batch:
    room = min(LARGEST_BATCH + shape[1], shape[0] * shape[1])
    arrays = {name: np.empty(room, np.int32) for name in Batch._fields}
    return Batch(**arrays)._replace(
        features=np.empty((room, features), np.int16),
        spreads=np.empty((room, SPREADS), np.int16),
        frequencies=np.empty(room * (MOST_BITS + 1), np.uint16),
    )
