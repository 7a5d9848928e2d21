"""What a sample's known neighbours say about it: its likely value, and how far off that is likely to be.

A map is coded from coarse to fine. Each halving of the grid takes three passes, which fill the centres of the known
squares, then the gaps in their rows, then the gaps in their columns.
"""

import numpy as np
from numba import njit

from codec.planes.regression import apply

UNIT = 64
"""Predictions and errors are in this many parts of a level."""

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


@njit(cache=True, nogil=True)
def _mirrored(at: int, last: int) -> int:
    """A mirror keeps parity, so it leads to a known sample; in a map too thin for that, the answer is negative."""
    at = abs(at)
    return at if at <= last else 2 * last - at


@njit(cache=True, nogil=True)
def predict(
    levels: np.ndarray,
    errors: np.ndarray,
    step: int,
    taps: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    baseline: int,
    top: int,
    mean_weights: np.ndarray,
    scale_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For a batch of samples: mean, expected error, the four nearest's average, and the features of both predictors.

    `errors[0]` is how wrong the predictions of `levels` were; the rest are the same for earlier channels, latest first.
    """
    earlier = len(errors) - 1
    count, width = len(rows) * len(columns), levels.shape[1]
    means, scales, anchors = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int32)
    features = np.empty((count, NEIGHBOURS + 1 + earlier), np.int16)
    spreads = np.zeros((count, SPREADS), np.int16)
    last_row, last_column = (levels.shape[0] - 1) // step, (width - 1) // step
    flat_levels, flat_errors = levels.ravel(), errors.reshape(earlier + 1, -1)
    offsets = (taps[:, 0] * width + taps[:, 1]) * step
    places = np.empty(NEIGHBOURS, np.uint64)
    sample = 0
    for row in rows:
        for column in columns:
            here = (row * width + column) * step
            if 3 <= row <= last_row - 3 and 3 <= column <= last_column - 3:
                for tap in range(NEIGHBOURS):
                    places[tap] = here + offsets[tap]
            else:
                for tap in range(NEIGHBOURS):
                    y, x = _mirrored(row + taps[tap, 0], last_row), _mirrored(column + taps[tap, 1], last_column)
                    places[tap] = (y * width + x) * step if min(y, x) >= 0 else np.int64(places[0])

            anchor = 0
            for tap in range(4):
                anchor += flat_levels[places[tap]]
            anchor >>= 2
            near = far = near_error = far_error = nearby_earlier = all_earlier = 0
            for tap in range(NEIGHBOURS):
                features[sample, tap] = flat_levels[places[tap]] - anchor
            for tap in range(4):
                near += abs(features[sample, tap])
                near_error += abs(flat_errors[0, places[tap]])
                nearby_earlier += abs(flat_errors[min(1, earlier), places[tap]])
            for tap in range(4, 12):
                far += abs(features[sample, tap])
                far_error += abs(flat_errors[0, places[tap]])
            features[sample, NEIGHBOURS] = baseline - anchor
            for other in range(1, earlier + 1):
                features[sample, NEIGHBOURS + other] = flat_errors[other, here]
                all_earlier += abs(flat_errors[other, here])

            spreads[sample, 0] = UNIT
            spreads[sample, 1] = near >> 2
            spreads[sample, 2] = far >> 3
            spreads[sample, 3] = near_error >> 2
            spreads[sample, 4] = far_error >> 3
            if earlier:
                spreads[sample, 5] = abs(flat_errors[1, here])
                spreads[sample, 6] = nearby_earlier >> 2
                spreads[sample, 7] = all_earlier // earlier
            anchors[sample] = anchor
            means[sample] = min(max(anchor + apply(mean_weights, features[sample]), 0), top * UNIT)
            scales[sample] = max(apply(scale_weights, spreads[sample]), near >> 5, 1)
            sample += 1
    return means, scales, anchors, features, spreads
