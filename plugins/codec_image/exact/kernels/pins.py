"""Class maps from coarse to fine, and literals, with probabilities that are learned as they go."""

from typing import Any, NamedTuple

import numpy as np

from codec.compiled import helper, inline, kernel
from codec.compiled.arguments import Uint8_1D, Uint8_2D, Uint8_3D, Uint16_1D
from codec.compiled.range_coder import Coders, code_symbols
from codec.compiled.vector import stack

CLASSES = 4
CELL = 16
"""A square of this side that holds one class is a single decision."""

_TOTAL, _LEAST = 1 << 16, 16
_PATIENCE, _INHERITED = 250, 2
_HASHED = 65521
_NO_GUIDE = CLASSES
# Where each kind of decision has its contexts.
_FINE_CONTEXTS = 0
_BROAD_CONTEXTS = _FINE_CONTEXTS + _HASHED
_CHOICE_CONTEXTS = _BROAD_CONTEXTS + 256 * 3 * 2 * 2 * 2
_CELL_CONTEXTS = _CHOICE_CONTEXTS + CLASSES * CLASSES * (CLASSES + 1) * 2
_LITERAL_CONTEXTS = _CELL_CONTEXTS + 32 * 3
CONTEXTS = _LITERAL_CONTEXTS + _HASHED

# Down and across, in steps, to 16 known samples: 4 that surround a place, 4 earlier ones of its pass, and 8 beyond.
_BETWEEN_FOUR = ((-1, -1), (-1, 1), (1, -1), (1, 1), (0, -2), (-2, 0), (-2, -2), (-2, 2))
_BETWEEN_TWO = ((0, -1), (-1, 0), (0, 1), (1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0))
_BEYOND = ((-3, -1), (-3, 1), (-1, -3), (-1, 3), (1, -3), (1, 3), (3, -1), (3, 1))
_KNIGHTS = ((-2, -1), (-2, 1), (-1, -2), (-1, 2), (1, -2), (1, 2), (2, -1), (2, 1))
_NEIGHBOURS = np.array([_BETWEEN_FOUR + _BEYOND, _BETWEEN_TWO + _KNIGHTS])
_REACH = 3


class Odds(NamedTuple):
    """For each context, the chance of a one and how often it has been seen. Both start as zeros."""

    chances: Uint16_1D
    counts: Uint8_1D


@kernel
def code_classes(maps: Uint8_3D, flat: Uint8_3D, odds: Odds, coders: Coders) -> None:
    """Reads `maps` when encoding and writes them when decoding. After a cut, each sample is what was predicted for it.

    `flat` has a place for each cell of each map.
    """
    count, height, width = maps.shape
    coder, step = coders[0], CELL
    while step < max(height, width):
        step *= 2
    for index in range(count):
        maps[index, 0, 0] = _code_class(coder, odds, maps[index, 0, 0], 0, 0, _NO_GUIDE, 0, 0)
    while step > 1:
        if step == CELL:
            for index in range(count):
                _code_cells(maps, flat, index, odds, coder)
        step //= 2
        for kind in range(2):
            for index in range(count):
                _code_pass(maps, flat, index, step, kind, odds, coder)


@kernel
def code_literals(literals: Uint8_2D, odds: Odds, coders: Coders) -> int:
    """Each row is the bytes of one sample, highest first. Returns how many rows are known."""
    coder = coders[0]
    for row in range(len(literals)):
        context = 0
        for column in range(literals.shape[1]):
            byte = 0
            for shift in range(7, -1, -1):
                bit = _decide(coder, odds, _LITERAL_CONTEXTS + context, literals[row, column] >> shift & 1)
                byte, context = 2 * byte + bit, (2 * context + 1 + bit) % _HASHED
            if coder.stopped:
                return row
            literals[row, column] = byte
    return len(literals)


@helper
def _code_cells(maps: np.ndarray, flat: np.ndarray, index: int, odds: Odds, coder: Any) -> None:
    classes, cells = maps[index], flat[index]
    height, width = classes.shape
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            top, left = row * CELL, column * CELL
            own, bottom, right = classes[top, left], min(top + CELL, height), min(left + CELL, width)
            below, beside = bottom if bottom < height else top, right if right < width else left
            context = 1 + flat[index - 1, row, column] if index else 0
            context = 2 * context + (classes[top, beside] != own)
            context = 2 * context + (classes[below, left] != own)
            context = 2 * context + (classes[below, beside] != own)
            context = 2 * context + (column > 0 and not cells[row, column - 1])
            context = 2 * context + (row > 0 and not cells[row - 1, column])
            others = 0
            for y in range(top, bottom):
                for x in range(left, right):
                    others |= classes[y, x] ^ own
            cells[row, column] = _decide(coder, odds, _CELL_CONTEXTS + context, others == 0)
            if cells[row, column]:
                for y in range(top, bottom):
                    for x in range(left, right):
                        classes[y, x] = own


@helper
def _code_pass(maps: np.ndarray, flat: np.ndarray, index: int, step: int, kind: int, odds: Odds, coder: Any) -> None:
    """Of the grid of `step`, kind 0 takes the centres of the squares that are known, and kind 1 their sides."""
    classes, near = maps[index], stack(np.int64, 16)
    height, width = classes.shape
    reach = _REACH * step
    for y in range(0 if kind else step, height, step if kind else 2 * step):
        x = 0 if kind and y & step else step
        while x < width:
            if step < CELL and flat[index, y // CELL, x // CELL]:
                x = (x | CELL - 1) + 1 + (x & step)
                continue
            is_inside = reach <= y < height - reach and reach <= x < width - reach
            for number in range(16):
                down, across = y + step * _NEIGHBOURS[kind, number, 0], x + step * _NEIGHBOURS[kind, number, 1]
                if not (is_inside or (0 <= down < height and 0 <= across < width)):
                    down, across = y & ~step, x & ~step
                near[number] = classes[down, across]
            predicted = _commonest(near[0], near[1], near[2], near[3])
            pattern, rival = 0, predicted
            for number in range(15, -1, -1):
                pattern = 2 * pattern + (near[number] != predicted)
                rival = near[number] if near[number] != predicted else rival
            guide = maps[index - 1, y, x] if index else _NO_GUIDE
            setting = 2 * kind + (step == 1)
            classes[y, x] = _code_class(coder, odds, classes[y, x], predicted, rival, guide, setting, pattern)
            x += 2 * step


@inline
def _commonest(first: int, second: int, third: int, fourth: int) -> int:
    if (first == second) | (first == third) | (first == fourth):
        return first
    if (second == third) | (second == fourth):
        return second
    return third if third == fourth else first


@inline
def _code_class(
    coder: Any, odds: Odds, actual: int, predicted: int, rival: int, guide: int, setting: int, pattern: int
) -> int:
    """A context of all 16 neighbours starts from what the context of the nearest 8 has learned."""
    situation = (3 * setting + (0 if guide == _NO_GUIDE else 1 + (guide != predicted))) * 2 + (predicted != 0)
    broad = _BROAD_CONTEXTS + (situation << 8 | pattern & 255)
    fine = _FINE_CONTEXTS + (situation * 40503 + pattern) % _HASHED
    if not odds.counts[fine] and odds.counts[broad]:
        odds.chances[fine], odds.counts[fine] = odds.chances[broad], _INHERITED
    differs = _decide(coder, odds, fine, actual != predicted)
    _learn(odds, broad, differs)
    if not differs:
        return predicted
    context = _CHOICE_CONTEXTS + ((predicted * CLASSES + rival) * (CLASSES + 1) + guide) * 2
    for turn in range(2):
        if _decide(coder, odds, context + turn, actual == predicted ^ turn + 1):
            return predicted ^ turn + 1
    return predicted if coder.stopped else predicted ^ 3


@helper
def _decide(coder: Any, odds: Odds, context: int, bit: int) -> int:
    """The bit, as the encoder has it or as the decoder reads it. It is 0 after a cut."""
    frequencies, symbol = stack(np.uint16, 2), stack(np.int32, 1)
    chance = min(max(_chance(odds, context), _LEAST), _TOTAL - _LEAST)
    frequencies[0], frequencies[1], symbol[0] = _TOTAL - chance, chance, bit
    if not code_symbols(coder, frequencies, symbol, 1, 2):
        return 0
    _learn(odds, context, symbol[0])
    return int(symbol[0])


@inline
def _chance(odds: Odds, context: int) -> int:
    return int(odds.chances[context]) if odds.counts[context] else _TOTAL // 2


@inline
def _learn(odds: Odds, context: int, bit: int) -> None:
    chance, count = _chance(odds, context), np.int64(odds.counts[context])
    # Rounding towards the bit lets a long run reach certainty.
    change = (2 * (_TOTAL - 1 - chance if bit else chance) + 2 * count + 2) // (2 * count + 3)
    odds.chances[context] = chance + change if bit else chance - change
    odds.counts[context] = min(count + 1, _PATIENCE)
