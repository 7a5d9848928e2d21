"""The full prior: a small integer network that turns a decision's features into its probabilities.

Linear filters of the signed features each guess the latent. The first hidden layer sees only sizes, the guesses' too,
and weighs the guesses into one *lean*, which gives the sign. The later layers know how strong the lean is.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.dense import ACTIVATION_BITS, Inputs, apply_layer
from codec.compiled.vector import (
    log2_fixed,
    pointer,
    store,
    total,
    with_sign_of,
)
from codec_image.wavelet.kernels.features import (
    CENTRE,
    CHUNK,
    FEATURE_ROOM,
    FILTERED_AT,
    FILTERS,
    SIGNED,
    SIGNED_AT,
    SIZES,
    SIZES_AT,
    describe,
    load_wide,
)
from codec_image.wavelet.kernels.light import describe_lightly, run_light_network
from codec_image.wavelet.kernels.state import REFINE, Batch, Geometry, Rules, Tile, alphabet

FILTER_LAYER, FIRST_LAYER, GATE_LAYER, LATER_LAYERS = range(4)
FEATURE_BITS = 4  # fraction bits of the guesses, and of the sizes as the first layer reads them
MAX_WIDTH = 128

SIGNIFICANT, TRUST, GROWS, BLOCK = range(4)  # the outputs, which are logits but for `TRUST`
"""`TRUST` is the factor that makes the lean the sign's logit. The light prior gives that logit itself."""
OUTPUTS = 16
LOGIT_SHIFT, LOGIT_LIMIT = 3, 352
TOTAL = 1 << 16

_GUESSES_AT = FEATURE_ROOM
_LEANS_AT = _GUESSES_AT + CHUNK * FILTERS
_HIDDEN_AT = _LEANS_AT + CHUNK
_SPARE_AT = _HIDDEN_AT + CHUNK * MAX_WIDTH
SCRATCH = _SPARE_AT + CHUNK * MAX_WIDTH


def layer_shapes(hidden: Sequence[int]) -> list[tuple[int, int]]:
    """Inputs and outputs of each layer of a network with these hidden widths."""
    return [(SIGNED, FILTERS), (SIZES, hidden[0]), (hidden[0], FILTERS), *pairwise([*hidden, OUTPUTS])]


@inline
def deciding_output(sweep: np.record) -> int:
    return GROWS if sweep.flag == REFINE else BLOCK if sweep.block else SIGNIFICANT


@inline
def _frequency(rules: Rules, logit: int) -> int:
    return pointer(rules.sigmoid, LOGIT_LIMIT)[min(max(logit >> LOGIT_SHIFT, -LOGIT_LIMIT), LOGIT_LIMIT)]


@inline
def _dense(rules: Rules, layer: int, rows: int, scratch: np.ndarray, source: int, target: int) -> None:
    inputs = Inputs(pointer(scratch, source), lines=1, first_line=0, line_stride=0)
    apply_layer(rules.prior, layer, rows, inputs, pointer(scratch, target))


@helper
def _run_network(rules: Rules, scratch: np.ndarray, network: int, rows: int) -> int:
    """Run one network on described decisions, and say where its outputs lie."""
    base, values = network * rules.layers_per_network, pointer(scratch, 0)
    _dense(rules, base + FILTER_LAYER, rows, scratch, SIGNED_AT, _GUESSES_AT)
    for row in range(rows):
        guesses = load_wide(values, _GUESSES_AT + row * FILTERS)
        sizes = log2_fixed(abs(guesses) + (1 << FEATURE_BITS), 3) - 8 * FEATURE_BITS
        store(values, SIZES_AT + row * SIZES + FILTERED_AT, sizes)
        store(values, _GUESSES_AT + row * FILTERS, with_sign_of(sizes, guesses))

    source, target = _HIDDEN_AT, _SPARE_AT
    _dense(rules, base + FIRST_LAYER, rows, scratch, SIZES_AT, source)
    _dense(rules, base + GATE_LAYER, rows, scratch, source, target)
    width = rules.prior.table[base + FIRST_LAYER].outputs
    for row in range(rows):
        weighed = total(load_wide(values, target + row * FILTERS) * load_wide(values, _GUESSES_AT + row * FILTERS))
        lean, own = min(max(weighed >> FEATURE_BITS, -32767), 32767), values[SIGNED_AT + row * SIGNED + CENTRE]
        last = source + (row + 1) * width - 1  # the last two hidden values have served the gates, and give way
        values[_LEANS_AT + row], values[last - 1], values[last] = lean, abs(lean), lean * np.sign(own)

    for layer in range(LATER_LAYERS, rules.layers_per_network):
        _dense(rules, base + layer, rows, scratch, source, target)
        source, target = target, source
    return source


@helper
def predict(geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, sweep: np.record, lightly: bool) -> None:
    """Write a sweep's frequencies: zero, positive and negative for a new latent, else 0 and 1."""
    start, output, columns, leans = 0, deciding_output(sweep), alphabet(sweep), pointer(batch.scratch, _LEANS_AT)
    for index in range(len(geometry.bands)):
        end, network = batch.ends[index], geometry.bands[index].network
        for first in range(start, end, CHUNK):
            rows = min(CHUNK, end - first)
            if lightly:
                describe_lightly(geometry, tile, batch, sweep, index, first, rows)
                outputs = pointer(batch.scratch, run_light_network(rules, batch.scratch, network, rows))
            else:
                describe(geometry, tile, batch, sweep, index, first, rows)
                outputs = pointer(batch.scratch, _run_network(rules, batch.scratch, sweep.networks + network, rows))
            for row in range(rows):
                frequencies = pointer(batch.frequencies, (first + row) * columns)
                frequencies[1] = nonzero = _frequency(rules, outputs[row * OUTPUTS + output])
                frequencies[0] = TOTAL - nonzero
                if columns == 3:
                    trust = outputs[row * OUTPUTS + TRUST]
                    sign_logit = trust if lightly else leans[row] * trust >> ACTIVATION_BITS
                    frequencies[1] = positive = max(1, nonzero * _frequency(rules, sign_logit) >> 16)
                    frequencies[2] = nonzero - positive
        start = end
