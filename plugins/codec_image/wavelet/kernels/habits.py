"""What the prior learns from the picture in hand: for each band and kind of sweep, how far off its logits have been."""

import numpy as np

from codec.compiled import helper
from codec.compiled.dense import ACTIVATION_BITS
from codec.compiled.range_coder import MOST_TOTAL
from codec.compiled.vector import pointer
from codec_image.wavelet.kernels.state import Batch, Rules, Tile, alphabet

OFFSET, EVIDENCE = range(2)
_MOST_OFFSET = 4 << ACTIVATION_BITS


@helper
def learn(tile: Tile, rules: Rules, batch: Batch, sweep: np.record) -> None:
    """Take a step of Newton's method after a sweep. Earlier sweeps' evidence fades, and holds the step back."""
    start, columns, kind = 0, alphabet(sweep), rules.kinds[batch.turn[0]]
    zeros, symbols = pointer(batch.frequencies, 0), pointer(batch.symbols, 0)
    for index in range(len(tile.habits)):
        end, surprise, evidence = batch.ends[index], 0, 0
        if start < end:
            for decision in range(start, end):
                zero = np.int64(zeros[decision * columns])
                surprise += zero - MOST_TOTAL * (symbols[decision] == 0)
                evidence += zero * (MOST_TOTAL - zero) >> 16
            habit = tile.habits[index, kind]
            habit[EVIDENCE] += evidence - (habit[EVIDENCE] >> 2)
            step = (abs(surprise) << ACTIVATION_BITS) // (habit[EVIDENCE] + rules.doubt * MOST_TOTAL)
            habit[OFFSET] = min(max(habit[OFFSET] + (step if surprise > 0 else -step), -_MOST_OFFSET), _MOST_OFFSET)
        start = end
