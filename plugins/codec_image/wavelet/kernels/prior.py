"""The full prior: a small integer network that turns a decision's features into its probabilities.

Linear filters of the signed features each guess the latent. The first hidden layer sees only sizes, the guesses' too,
and weighs the guesses into one *lean*, which gives the sign. The later layers know how strong the lean is.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.dense import ACTIVATION_BITS, BYTE_BITS, BYTE_LIMIT, apply_rows
from codec.compiled.vector import (
    SHORT_LANES,
    Pointer,
    cast,
    load,
    pointer,
    reinterpret,
    smaller,
    stack,
    store,
    total,
    with_sign_of,
)
from codec_image.wavelet.kernels.features import (
    CENTRE,
    CHUNK,
    FEATURE_BITS,
    FEATURE_ROOM,
    FILTERED_AT,
    FILTERS,
    SIGNED,
    SIGNED_AT,
    SIZES,
    SIZES_AT,
    describe,
    load_wide,
    strengths,
)
from codec_image.wavelet.kernels.light import describe_lightly, run_light_network
from codec_image.wavelet.kernels.state import REFINE, Batch, Geometry, Rules, Run, Tile, alphabet

FILTER_LAYER, FIRST_LAYER, GATE_LAYER, LATER_LAYERS = range(4)
MAX_WIDTH = 128
LEAN_OFFSET = 64  # added to a signed lean, where hidden values are bytes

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
    apply_rows(rules.prior, layer, rows, pointer(scratch, source), pointer(scratch, target))


@inline
def _as_byte(value: int, offset: int) -> int:
    return min(max((value + 8 >> ACTIVATION_BITS - BYTE_BITS) + offset, 0), BYTE_LIMIT)


@helper
def _run_network(rules: Rules, scratch: np.ndarray, network: int, rows: int) -> int:
    """Run one network on described decisions, and say where its outputs lie."""
    base, values = network * rules.layers_per_network, pointer(scratch, 0)
    _dense(rules, base + FILTER_LAYER, rows, scratch, SIGNED_AT, _GUESSES_AT)
    for row in range(rows):
        guesses = load_wide(values, _GUESSES_AT + row * FILTERS)
        sizes = strengths(guesses)
        store(values, SIZES_AT + row * SIZES + FILTERED_AT, sizes)
        store(values, _GUESSES_AT + row * FILTERS, with_sign_of(sizes, guesses))

    source, target, first = _HIDDEN_AT, _SPARE_AT, rules.prior.table[base + FIRST_LAYER]
    of_bytes, row_size = first.takes_bytes, first.row_size
    for at in range(0, rows * SIZES if of_bytes else 0, SHORT_LANES):
        narrow = cast(smaller(load(values, SIZES_AT + at, SHORT_LANES), BYTE_LIMIT), np.int8)
        store(values, target + (at >> 1), reinterpret(narrow, np.int16))
    _dense(rules, base + FIRST_LAYER, rows, scratch, target if of_bytes else SIZES_AT, source)
    _dense(rules, base + GATE_LAYER, rows, scratch, source, target)
    for row in range(rows):
        weighed = total(load_wide(values, target + row * FILTERS) * load_wide(values, _GUESSES_AT + row * FILTERS))
        values[_LEANS_AT + row] = lean = min(max(weighed >> FEATURE_BITS, -32767), 32767)
        outwards = lean * np.sign(values[SIGNED_AT + row * SIGNED + CENTRE])
        last = source + (row + 1) * row_size - 1  # the last two hidden values have served the gates, and give way
        if of_bytes:
            values[last] = _as_byte(abs(lean), 0) | _as_byte(outwards, LEAN_OFFSET) << 8
        else:
            values[last - 1], values[last] = abs(lean), outwards

    for layer in range(LATER_LAYERS, rules.layers_per_network):
        _dense(rules, base + layer, rows, scratch, source, target)
        source, target = target, source
    return source


@helper
def _write_frequencies(
    rules: Rules, batch: Batch, sweep: np.record, network: int, decisions: Pointer, rows: int
) -> None:
    """Run a network on the rows that are described. `decisions` says which one each row is."""
    output, columns, leans = deciding_output(sweep), alphabet(sweep), pointer(batch.scratch, _LEANS_AT)
    lightly = rules.layers_per_light_network > 0
    if lightly:
        outputs = pointer(batch.scratch, run_light_network(rules, batch.scratch, sweep.networks + network, rows))
    else:
        outputs = pointer(batch.scratch, _run_network(rules, batch.scratch, sweep.networks + network, rows))
    for row in range(rows):
        frequencies = pointer(batch.frequencies, decisions[row] * columns)
        frequencies[1] = nonzero = _frequency(rules, outputs[row * OUTPUTS + output])
        frequencies[0] = TOTAL - nonzero
        if columns == 3:
            trust = outputs[row * OUTPUTS + TRUST]
            sign_logit = trust if lightly else leans[row] * trust >> ACTIVATION_BITS
            frequencies[1] = positive = max(1, nonzero * _frequency(rules, sign_logit) >> 16)
            frequencies[2] = nonzero - positive


@helper
def predict(geometry: Geometry, tile: Tile, rules: Rules, batch: Batch, sweep: np.record) -> None:
    """Write a sweep's frequencies: zero, positive and negative for a new latent, else 0 and 1.

    A coarse band has only a few decisions in a sweep, so the bands of one network share its chunks.
    """
    decisions, rows, network = stack(np.int32, CHUNK), 0, 0
    for index in geometry.by_network:
        first, end = batch.ends[index - 1] if index else 0, batch.ends[index]
        while first < end:
            if rows == CHUNK or (rows and network != geometry.bands[index].network):
                _write_frequencies(rules, batch, sweep, network, decisions, rows)
                rows = 0
            run, network = Run(index, first, min(CHUNK - rows, end - first), rows), geometry.bands[index].network
            if rules.layers_per_light_network:
                describe_lightly(geometry, tile, batch, sweep, run)
            else:
                describe(geometry, tile, batch, sweep, run)
            for offset in range(run.rows):
                decisions[rows + offset] = first + offset
            first, rows = first + run.rows, rows + run.rows
    if rows:
        _write_frequencies(rules, batch, sweep, network, decisions, rows)
