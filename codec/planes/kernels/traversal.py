"""The traversal of one map. Encoder and decoder share it."""

from typing import Any

from codec.compiled import helper, kernel
from codec.compiled.range_coder import Coders
from codec.compiled.vector import log2_fixed, pointer
from codec.planes.kernels.prediction import STARTS, Strip, predict
from codec.planes.kernels.regression import Regressions, fade, learn
from codec.planes.kernels.state import UNIT, Batch, Counts, Map
from codec.planes.kernels.symbols import code_ranks, to_level

_SMALLEST_BATCH, LARGEST_BATCH = 64, 2048
"""Samples, before they are rounded up to whole rows. Batches grow as the model settles."""
_FEWEST_USEFUL = 64  # samples; a picture guessed from fewer may be worse than none


@kernel
def code_map(known: Map, means: Regressions, scales: Regressions, counts: Counts, batch: Batch, coders: Coders) -> bool:
    """Whether enough of the map arrived to be of use. Past a cut, each sample is its prediction."""
    (height, width), coder, levels = known.levels.shape, coders[0], pointer(known.levels, 0)
    batch.places[0], batch.means[0], batch.scales[0] = 0, known.baseline, known.top * UNIT // 4
    if not code_ranks(known, counts, batch, coder, 1):
        return False
    levels[0], done = to_level(batch.ranks[0], known.baseline, known.top) * UNIT, 1
    for power in range(log2_fixed(2 * max(height, width) - 1, 0) - 1, -1, -1):
        rows, columns = -(-height >> power), -(-width >> power)
        for turn in range(len(STARTS)):
            top, across = STARTS[turn][0], (columns - STARTS[turn][1] + 1) // 2
            if top < rows and across:
                fade(means, turn)
                fade(scales, turn)
            while top < rows and across:
                size = min(_SMALLEST_BATCH + top // 2 * across, LARGEST_BATCH)
                strip = Strip(1 << power, turn, top, bottom=min(top + 2 * -(-size // across), rows))
                done, top = done + _code_strip(known, means, scales, counts, batch, coder, strip), strip.bottom
                if coder.stopped and done < _FEWEST_USEFUL:
                    return False
    return True


@helper
def _code_strip(
    known: Map, means: Regressions, scales: Regressions, counts: Counts, batch: Batch, coder: Any, strip: Strip
) -> int:
    """How many samples were coded: all of the strip's, or none."""
    levels, errors = pointer(known.levels, 0), pointer(known.errors, 0)
    count = predict(known, strip, means.weights[strip.turn], scales.weights[strip.turn], batch)
    if coder.stopped or not code_ranks(known, counts, batch, coder, count):
        for i in range(count):
            levels[batch.places[i]] = batch.means[i]
        return 0
    for i in range(count):
        level = to_level(batch.ranks[i], batch.means[i], known.top) * UNIT
        levels[batch.places[i]], errors[batch.places[i]] = level, level - batch.means[i]
        batch.targets[i], batch.importance[i] = (
            level - batch.anchors[i],
            1 + 256 * UNIT // (batch.scales[i] + UNIT // 2),
        )
    learn(means, strip.turn, batch.features[:count], batch.targets, batch.importance)
    for i in range(count):
        batch.targets[i] = abs(errors[batch.places[i]])
    learn(scales, strip.turn, batch.spreads[:count], batch.targets, batch.importance)
    return count
