"""From a front's features, through the network and the coder, to its outcomes."""

from typing import Any

from codec.compiled import inline
from codec.compiled.dense import apply_rows
from codec.compiled.range_coder import code_symbols
from codec.compiled.vector import Pointer, pointer
from codec_image.ending.kernels.state import (
    ABOVE,
    ANY_OUTPUT,
    BELOW,
    CHOICE_BITS,
    FRONT,
    LARGEST_LOGIT,
    MEMBERS,
    MOST_WIDTH,
    OUTPUTS,
    Front,
    Network,
    of_member,
)

_IMPOSSIBLE = -1 << 20  # a logit


@inline
def code_outcomes(network: Network, front: Front, count: int, screened: bool, coder: Any) -> None:
    """Most pixels have nothing beyond a wide radius, so where they are `screened` one symbol says that first."""
    logits, chances = _run_network(network, front, count), pointer(network.chances, 0)
    frequencies, symbols, busy = pointer(front.frequencies, 0), pointer(front.symbols, 0), pointer(front.busy, 0)
    if screened:
        for index in range(count):
            logit = logits[index * OUTPUTS + ANY_OUTPUT]
            frequencies[2 * index] = _chance(chances, 0, max(logit, 0))
            frequencies[2 * index + 1] = _chance(chances, logit, max(logit, 0))
            symbols[index] = pointer(front.outcomes, 0)[index] != 0
        code_symbols(coder, frequencies, symbols, count, 2)
    busy_count = 0
    for index in range(count):
        busy[busy_count] = index
        busy_count += (symbols[index] != 0) | (not screened)
    if busy_count:
        _code_member(front, logits, chances, busy_count, screened, coder, 0)
        _code_member(front, logits, chances, busy_count, screened, coder, 1)
        _code_member(front, logits, chances, busy_count, screened, coder, MEMBERS - 1)


@inline
def _run_network(network: Network, front: Front, count: int) -> Pointer:
    source = pointer(front.activations, 0)
    for depth in range(len(network.layers.table)):
        target = pointer(front.activations, (depth + 1 & 1) * FRONT * MOST_WIDTH)
        apply_rows(network.layers, depth, count, source, target)
        source = target
    return source


@inline
def _chance(chances: Pointer, logit: int, largest: int) -> int:
    return chances[min(largest - logit, LARGEST_LOGIT)]


@inline
def _code_member(
    front: Front, logits: Pointer, chances: Pointer, busy_count: int, screened: bool, coder: Any, member: int
) -> None:
    frequencies, symbols, asked = pointer(front.frequencies, 0), pointer(front.symbols, 0), pointer(front.asked, 0)
    outcomes, count, shift = pointer(front.outcomes, 0), 0, CHOICE_BITS * member
    for turn in range(busy_count):
        index = pointer(front.busy, 0)[turn]
        choices, earlier = pointer(front.choices, 0)[index] >> shift, outcomes[index] & (1 << shift) - 1
        node = 4 + 3 * of_member(earlier, 0) + of_member(earlier, 1) if member == 2 else member + earlier
        pair = pointer(logits, index * OUTPUTS + 2 * node)
        within = _IMPOSSIBLE * (screened & (earlier == 0) & (choices >> CHOICE_BITS == 0))
        below = pair[0] + _IMPOSSIBLE * (choices & BELOW == 0)
        above = pair[1] + _IMPOSSIBLE * (choices & ABOVE == 0)
        largest, row = max(within, below, above), pointer(frequencies, 3 * count)
        row[0] = _chance(chances, within, largest)
        row[1] = _chance(chances, below, largest)
        row[2] = _chance(chances, above, largest)
        asked[count], symbols[count] = index, of_member(outcomes[index], member)
        count += of_member(choices, 0) != 0
    for turn in range(code_symbols(coder, frequencies, symbols, count, 3)):
        outcomes[asked[turn]] |= symbols[turn] << shift
