"""One layer of one group through the coder, front by front. Encoder and decoder share it."""

from typing import Any

import numpy as np

from codec.compiled import inline, kernel
from codec.compiled.arguments import Uint8_2D
from codec.compiled.range_coder import ECHOING, Coders
from codec.compiled.vector import Pointer, Vector, clip, load, pointer, stack, store, where
from codec_image.ending.kernels.causal import MARGIN
from codec_image.ending.kernels.features import describe, learn_habits
from codec_image.ending.kernels.numbers import COUNTS, SPREAD_BITS, code_number, followed, reset_counts
from codec_image.ending.kernels.outcomes import code_outcomes
from codec_image.ending.kernels.planes import as_errors, fill_planes, first_beside_others, return_samples
from codec_image.ending.kernels.state import (
    ABOVE,
    BELOW,
    FEATURE_BITS,
    LEVELS,
    MEMBERS,
    PACKED,
    QUAD,
    STRIDE,
    Front,
    Group,
    Network,
    Planes,
    of_member,
    radius_of,
)

_BOTH_COUNTS = 2 * COUNTS
_DIRECTIONS = PACKED * QUAD


@kernel
def peel(
    group: Group, network: Network, planes: Planes, front: Front, layer: int, examples: Uint8_2D, coders: Coders
) -> int:
    """Returns how many pixels had choices. Training passes room for a row of `examples` for each, and others none."""
    height, width, _ = group.samples.shape
    coder, counts, spread, done = coders[0], stack(np.uint16, _BOTH_COUNTS), stack(np.int64, 1), 0
    directions, places, outcomes = stack(np.int16, _DIRECTIONS), pointer(front.places, 0), pointer(front.outcomes, 0)
    spread[0] = 0
    reset_counts(counts)
    reset_counts(pointer(counts, COUNTS))
    _tabulate_directions(group, directions)
    fill_planes(group, planes, layer)
    for number in range(width + 2 * height - 2):
        count = describe(network, planes, front, height, width, number)
        if len(examples):
            _record(front, count, examples[done:])
        if count and coder.mode != ECHOING:
            code_outcomes(network, front, count, radius_of(layer) > 0, coder)
        if coder.stopped:
            break
        for index in range(count):
            step = load(directions, outcomes[index] * QUAD, QUAD)
            if layer > 0:  # what is beyond the radius is just beyond it
                _move(planes, places[index], step * (radius_of(layer) + 1), radius_of(layer) == 0)
            elif outcomes[index]:
                distances = _code_distances(group, places[index], outcomes[index], counts, spread, coder)
                _move(planes, places[index], step * distances * (1 - coder.stopped), False)
        if network.has_habits:
            learn_habits(planes, front, count)
        done += count
    return_samples(group, planes)
    return done


@inline
def _tabulate_directions(group: Group, directions: Pointer) -> None:
    """For each pixel's outcomes, a quad of -1, 0 and 1. A component that is alone moves in all three places."""
    for outcomes in range(PACKED):
        for member in range(MEMBERS):
            outcome = of_member(outcomes, member if group.members[member] != group.members[0] else 0)
            directions[outcomes * QUAD + member] = np.int64(outcome == ABOVE) - np.int64(outcome == BELOW)
        directions[outcomes * QUAD + MEMBERS] = 0


@inline
def _record(front: Front, count: int, examples: np.ndarray) -> None:
    """Each pixel's features in bytes, its choices and its outcomes."""
    inputs = examples.shape[1] - 2
    for index in range(count):
        for column in range(inputs):
            examples[index, column] = front.activations[index * inputs + column >> 1] >> 8 * (column & 1)
        examples[index, inputs], examples[index, inputs + 1] = front.choices[index], front.outcomes[index]


@inline
def _move(planes: Planes, place: int, step: Vector, last: bool) -> None:
    """The samples that move are then exact, and after the `last` layer all are."""
    samples = clip(load(planes.samples, place * QUAD, QUAD) + step, 0, LEVELS - 1)
    store(planes.samples, place * QUAD, samples)
    shape = load(planes.shapes, place * QUAD, QUAD)
    differences = (samples << FEATURE_BITS) - shape - first_beside_others(shape)
    if last:
        store(planes.errors, place * QUAD, as_errors(differences, step | -1))
    else:
        told = as_errors(differences, where(step == 0, step, -1))
        store(planes.errors, place * QUAD, load(planes.errors, place * QUAD, QUAD) + told)


@inline
def _code_distances(group: Group, place: int, outcomes: int, counts: Pointer, spread: Pointer, coder: Any) -> Vector:
    """How far from their centres a pixel's samples are. Each later member expects what the one before had."""
    y, x = place // STRIDE - MARGIN, place % STRIDE - MARGIN
    distances, least, latest = stack(np.int16, QUAD), radius_of(0) + 1, -1
    distances[MEMBERS] = 0
    for member in range(MEMBERS):
        if of_member(outcomes, member):
            at = y, x, group.members[member]
            excess = abs(np.int64(group.truth[at]) - np.int64(group.samples[at])) - least if len(group.truth) else 0
            if latest < 0:
                latest = code_number(coder, counts, excess, spread[0], False) & LEVELS - 1
                spread[0] = followed(spread[0], latest)
            else:
                latest = code_number(coder, pointer(counts, COUNTS), excess, latest << SPREAD_BITS, False) & LEVELS - 1
        distances[member] = least + latest
    return load(distances, 0, QUAD)
