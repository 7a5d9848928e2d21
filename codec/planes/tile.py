"""The adaptive context model of one tile: one traversal, for encoding and decoding alike."""

import copy
from collections.abc import Iterator

import numpy as np

from codec.model import Coder
from codec.planes.prediction import NEIGHBOURS, STARTS, TAPS, UNIT, predict
from codec.planes.regression import Regression
from codec.planes.symbols import SymbolModel

_EARLIER = 15  # channels whose errors help to predict the next
_FEWEST_USEFUL = 64  # samples; a picture guessed from fewer may be worse than none
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 2048
_MEAN_RIDGE, _SCALE_RIDGE = 1 << 20, 1 << 18


class Tile:
    """Each channel is predicted from those coded before it, so both sides must take them in the same order."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.levels: dict[int, np.ndarray] = {}
        """What is known of each coded channel, in `UNIT`s. Where a channel was cut, the rest of it is predicted."""
        self._errors = np.zeros((0, *shape), np.int16)
        self._symbols: dict[int, SymbolModel] = {}
        self._scales = [Regression([0.125, 0.25, 0.0625, 0.125, 0.125, 0, 0, 0], _SCALE_RIDGE) for _ in STARTS]

    def copy(self) -> "Tile":
        shared = {id(array): array for array in (self._errors, *self.levels.values())}  # these never change
        return copy.deepcopy(self, shared)

    def code(self, channel: int, bits: int, baseline: int, truth: np.ndarray | None, coder: Coder) -> None:
        if bits not in self._symbols:
            self._symbols[bits] = SymbolModel(bits)
        symbols, top = self._symbols[bits], (1 << bits) - 1
        levels = np.full(self.shape, baseline, np.int16)
        errors = np.concatenate([np.zeros((1, *self.shape), np.int16), self._errors[:_EARLIER]])
        mean_models = [Regression([0] * (NEIGHBOURS + len(errors)), _MEAN_RIDGE) for _ in STARTS]

        wanted = None if truth is None else truth[0, :1].astype(np.int32)
        coded = symbols.code(coder, wanted, np.full(1, baseline, np.int32), np.full(1, top * UNIT // 4, np.int32))
        if coded is None:
            return
        levels[0, 0], done = coded[0] * UNIT, 1
        for step, kind, rows, columns in _batches(*self.shape):
            mean, scale = mean_models[kind], self._scales[kind]
            if rows[0] < 2:  # a pass begins, on a finer grid
                mean.fade()
                scale.fade()
            means, scales, anchors, features, spreads = predict(
                levels, errors, step, TAPS[kind], np.arange(*rows), np.arange(*columns), baseline, top,
                mean.weights, scale.weights,
            )  # fmt: skip
            where = tuple(slice(*(number * step for number in axis)) for axis in (rows, columns))
            shape = levels[where].shape
            if coded is not None:
                wanted = None if truth is None else truth[where].astype(np.int32).ravel()
                coded = symbols.code(coder, wanted, means, scales)
            if coded is None:
                if done < _FEWEST_USEFUL:
                    return
                levels[where] = means.reshape(shape)
                continue
            exact = coded * UNIT
            levels[where], errors[0][where] = exact.reshape(shape), (exact - means).reshape(shape)
            importance = 1 + 256 * UNIT // (scales + UNIT // 2)
            mean.learn(features, exact - anchors, importance)
            scale.learn(spreads, abs(exact - means), importance)
            done += len(coded)
        self.levels[channel], self._errors = levels, errors


def _batches(height: int, width: int) -> Iterator[tuple[int, int, tuple[int, int, int], tuple[int, int, int]]]:
    """Step of the grid, pass, and ranges of rows and columns on that grid. Batches grow as the model settles."""
    for level in reversed(range((max(height, width) - 1).bit_length())):
        step = 1 << level
        rows, columns = -(-height // step), -(-width // step)
        for kind, (first_row, first_column) in enumerate(STARTS):
            row, across = first_row, len(range(first_column, columns, 2))
            while row < rows and across:
                size = min(_SMALLEST_BATCH + row // 2 * across, _LARGEST_BATCH)
                end = min(row + 2 * -(-size // across), rows)
                yield step, kind, (row, end, 2), (first_column, columns, 2)
                row = end
