"""The gain map: applying it, coding it, and the statistics that an encoder chooses it by."""

from typing import NamedTuple

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import Int32_1D, Int32_3D, Int64_3D
from codec.compiled.range_coder import MOST_TOTAL, Coders, code_symbols
from codec.compiled.vector import log2_fixed, pointer, stack

FACTOR_BITS = 16
MOST_QUARTERS = 16
"""A cell's gain lies within so many quarter octaves of 1."""
LOG_BITS = 4

_SPREADS, _QUESTIONS = 3, 5
_COUNTS, _COUNT_LIMIT = 2 * _SPREADS * _QUESTIONS, 512


class Factors(NamedTuple):
    """A factor for each coefficient of a window. With no `lines`, all of them are 1."""

    lines: Int32_1D
    """For each line of the window, its row of the table."""
    table: Int32_3D
    """Brightness or colour, row, column of the window."""


@inline
def scaled(value: int, factor: int) -> int:
    return np.int64(np.int32(value)) * factor + (1 << FACTOR_BITS - 1) >> FACTOR_BITS


@inline
def scale_line(line: np.ndarray, factors: Factors, role: int, y: int) -> None:
    if len(factors.lines):
        row = factors.table[min(role, 1), factors.lines[y]]
        for x in range(len(line)):
            line[x] = scaled(line[x], row[x])


@kernel
def scale_details(quad: Int32_3D, factors: Factors, role: int) -> None:
    for plane, y in np.ndindex(3, quad.shape[1]):
        scale_line(quad[plane + 1, y], factors, role, y)


@kernel
def sum_cells(quad: Int32_3D, shift: int, floor: int, sums: Int64_3D) -> None:
    """Add up, for each cell of `1 << shift` places a side: the size of the details, and the log of that plus `floor`.

    `sums` has those two, then a row for each row of cells and a column for each place.
    """
    for y in range(quad.shape[1]):
        across, down, both = quad[1, y], quad[2, y], quad[3, y]
        sizes, logs = sums[0, y >> shift], sums[1, y >> shift]
        for x in range(len(across)):
            size = abs(across[x]) + abs(down[x]) + abs(both[x])
            sizes[x] += size
            logs[x] += log2_fixed(min(size + floor, (1 << 24) - 1), LOG_BITS)


@inline
def _ask(coders: Coders, counts: np.ndarray, answer: bool) -> bool:
    """Code one answer by the counts of those before it. A decoder's `answer` means nothing."""
    frequencies, symbol = stack(np.uint16, 2), stack(np.int32, 1)
    frequencies[1] = (2 * counts[1] + 1) * (MOST_TOTAL // 2) // (counts[0] + counts[1] + 1)
    frequencies[0], symbol[0] = MOST_TOTAL - frequencies[1], answer
    if not code_symbols(coders[0], frequencies, symbol, 1, 2):
        return False
    counts[symbol[0]] += 1
    if counts[0] + counts[1] == _COUNT_LIMIT:
        counts[0], counts[1] = counts[0] >> 1, counts[1] >> 1
    return symbol[0] == 1


@kernel
def code_cells(cells: Int32_3D, coders: Coders) -> None:
    """Reads `cells` when encoding and writes them when decoding. Each is told as its distance from a guess."""
    counts = stack(np.int32, _COUNTS)
    for one_map in cells:
        for index in range(_COUNTS):
            counts[index] = 0
        for y, x in np.ndindex(one_map.shape):
            left = one_map[y, x - 1] if x else one_map[y - 1, x] if y else 0
            above, corner = one_map[y - 1, x] if y else left, one_map[y - 1, x - 1] if x and y else left
            guess = (3 * (left + above) - 2 * corner + 2 >> 2) if x and y else left
            guess = min(max(guess, min(left, above)), max(left, above))
            after = one_map[y - 1, x + 1] if y and x + 1 < one_map.shape[1] else above
            spread = min(abs(left - above) + abs(after - above), _SPREADS - 1)
            questions, change = pointer(counts, 2 * _QUESTIONS * spread), one_map[y, x] - guess
            distance = sign = 0
            if _ask(coders, questions, change != 0):
                leans_up = left + above + after > 3 * guess
                distance, sign = (
                    1,
                    1 if _ask(coders, pointer(questions, 2), (change > 0) == leans_up) == leans_up else -1,
                )
                while distance < 2 * MOST_QUARTERS and _ask(
                    coders, pointer(questions, 2 * min(1 + distance, _QUESTIONS - 1)), abs(change) > distance
                ):
                    distance += 1
            one_map[y, x] = min(max(guess + sign * distance, -MOST_QUARTERS), MOST_QUARTERS)
