"""What a sample's known neighbours say about it: its likely value, and how far off that is likely to be.

A map is coded from coarse to fine. Each halving of the grid takes three passes, which fill the centres of the known
squares, then the gaps in their rows, then the gaps in their columns.
"""

from typing import NamedTuple

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.vector import pointer, stack
from codec.planes.kernels.regression import apply
from codec.planes.kernels.state import UNIT, Batch, Map

STARTS = ((1, 1), (0, 1), (1, 0))
"""Each pass's first row and column, in steps of its grid."""

SPREADS = 8


def _rings(*offsets: tuple[int, int]) -> list[tuple[int, int]]:
    return [tap for y, x in offsets for tap in dict.fromkeys([(-y, -x), (y, x), (-y, x), (y, -x)])]


# The neighbours that each pass knows, nearest first. The very first is always inside the map.
TAPS = np.array(
    [
        _rings((1, 1), (1, 3), (3, 1), (3, 3)),
        _rings((0, 1), (1, 0), (1, 2), (2, 1), (0, 3), (3, 0)),
        _rings((1, 0), (0, 1), (1, 1), (1, 2), (2, 1)),
    ]
)
NEIGHBOURS = TAPS.shape[1]


class Strip(NamedTuple):
    """The samples of a batch: every other row from `top` to `bottom` of a grid, at the columns of one pass."""

    step: int
    """Of the grid."""
    turn: int
    """Which of the three passes."""
    top: int
    bottom: int


@inline
def _mirrored(at: int, last: int) -> int:
    """A mirror keeps parity, so it leads to a known sample; in a map too thin for that, the answer is negative."""
    at = abs(at)
    return at if at <= last else 2 * last - at


@helper
def predict(known: Map, strip: Strip, mean_weights: np.ndarray, scale_weights: np.ndarray, batch: Batch) -> int:
    """Fill in the batch up to its spreads, and count its samples."""
    (height, width), earlier, step, taps = known.levels.shape, len(known.errors) - 1, strip.step, TAPS[strip.turn]
    last_row, last_column = (height - 1) // step, (width - 1) // step
    levels, errors, features, spreads = (
        pointer(known.levels, 0),
        pointer(known.errors, 0),
        batch.features,
        batch.spreads,
    )
    latest = pointer(errors, min(1, earlier) * height * width)
    offsets, places = stack(np.int64, NEIGHBOURS), stack(np.int64, NEIGHBOURS)
    for tap in range(NEIGHBOURS):
        offsets[tap] = (taps[tap, 0] * width + taps[tap, 1]) * step
    sample = 0
    for row in range(strip.top, strip.bottom, 2):
        for column in range(STARTS[strip.turn][1], last_column + 1, 2):
            here = (row * width + column) * step
            if 3 <= row <= last_row - 3 and 3 <= column <= last_column - 3:
                for tap in range(NEIGHBOURS):
                    places[tap] = here + offsets[tap]
            else:
                for tap in range(NEIGHBOURS):
                    y, x = _mirrored(row + taps[tap, 0], last_row), _mirrored(column + taps[tap, 1], last_column)
                    places[tap] = (y * width + x) * step if min(y, x) >= 0 else places[0]

            anchor = 0
            for tap in range(4):
                anchor += levels[places[tap]]
            anchor >>= 2
            near = far = near_error = far_error = nearby_earlier = all_earlier = 0
            for tap in range(NEIGHBOURS):
                features[sample, tap] = levels[places[tap]] - anchor
            for tap in range(4):
                near += abs(features[sample, tap])
                near_error += abs(errors[places[tap]])
                nearby_earlier += abs(latest[places[tap]])
            for tap in range(4, 12):
                far += abs(features[sample, tap])
                far_error += abs(errors[places[tap]])
            features[sample, NEIGHBOURS] = known.baseline - anchor
            for other in range(1, earlier + 1):
                features[sample, NEIGHBOURS + other] = errors[other * height * width + here]
                all_earlier += abs(errors[other * height * width + here])

            spreads[sample, 0] = UNIT
            spreads[sample, 1] = near >> 2
            spreads[sample, 2] = far >> 3
            spreads[sample, 3] = near_error >> 2
            spreads[sample, 4] = far_error >> 3
            spreads[sample, 5] = abs(latest[here]) if earlier else 0
            spreads[sample, 6] = nearby_earlier >> 2 if earlier else 0
            spreads[sample, 7] = all_earlier // max(earlier, 1)
            batch.places[sample], batch.anchors[sample] = here, anchor
            batch.means[sample] = min(max(anchor + apply(mean_weights, features[sample]), 0), known.top * UNIT)
            batch.scales[sample] = max(apply(scale_weights, spreads[sample]), near >> 5, 1)
            sample += 1
    return sample
