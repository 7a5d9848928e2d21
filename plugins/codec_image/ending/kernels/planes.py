"""Between a block's own arrays and the planes that a layer works on."""

import numpy as np

from codec.compiled import helper, inline
from codec.compiled.vector import (
    SHORT_LANES,
    Pointer,
    Vector,
    clip,
    load,
    pointer,
    reinterpret,
    stack,
    store,
)
from codec_image.ending.kernels.causal import MARGIN
from codec_image.ending.kernels.state import (
    ABOVE,
    BELOW,
    CHOICE_BITS,
    FEATURE_BITS,
    FRACTION_BITS,
    LEVELS,
    MEMBERS,
    ONE,
    QUAD,
    STRIDE,
    Group,
    Planes,
    place_of,
    radius_of,
)

_LARGEST_ERROR = 4 * ONE - 1
_TABLE = MEMBERS * LEVELS


@inline
def first_beside_others(quads: Vector) -> Vector:
    """Quads of 0, the first value, the first value, and 0."""
    first = reinterpret(quads, np.int64) & 0xFFFF
    return reinterpret(first << 16 | first << 32, np.int16)


@inline
def as_errors(differences: Vector, known: Vector) -> Vector:
    """Quads of the plane of errors, from each member's sample less its base. `known` has all bits set, or none."""
    errors = clip(differences, -_LARGEST_ERROR, _LARGEST_ERROR) & known
    words = reinterpret(abs(errors), np.int64)
    sizes = (words << 16) + (words << 32) + (words << 48) & -1 << 48
    members = reinterpret(reinterpret(errors - first_beside_others(errors), np.int64) & (1 << 48) - 1, np.int16)
    return members | reinterpret(sizes, np.int16)


@inline
def _tabulate(group: Group, layer: int, centres: Pointer, choices: Pointer) -> None:
    """For each member, the centre of each rounded base, and the choices of each centre."""
    for member in range(MEMBERS):
        nearest, reach = pointer(group.nearest, group.members[member] * LEVELS), radius_of(layer) + 1
        repeated = member > 0 and group.members[member] == group.members[0]
        for centre in range(LEVELS):
            below, above = centre - reach, centre + reach
            if layer == 0:
                own = BELOW * (nearest[0] <= below) + ABOVE * (nearest[LEVELS - 1] >= above)
            else:
                own = BELOW * (nearest[max(below, 0)] == below) + ABOVE * (nearest[min(above, LEVELS - 1)] == above)
            centres[member * LEVELS + centre] = nearest[centre]
            choices[member * LEVELS + centre] = 0 if repeated else own << CHOICE_BITS * member


@helper
def fill_planes(group: Group, planes: Planes, layer: int) -> None:
    height, width, count = group.samples.shape
    members, radius = (group.members[0], group.members[1], group.members[2]), radius_of(layer)
    centres, table = stack(np.uint8, _TABLE), stack(np.uint8, _TABLE)
    _tabulate(group, layer, centres, table)
    planes.habits[:] = 0
    for y in range(-MARGIN, height + MARGIN):
        base, first = pointer(group.base, (y + MARGIN) * (width + 2 * MARGIN) * count), place_of(y, -MARGIN) * QUAD
        shapes, errors = pointer(planes.shapes, first), pointer(planes.errors, first)
        for x in range(width + 2 * MARGIN):
            for member in range(QUAD):
                shapes[x * QUAD + member] = base[x * count + members[member % MEMBERS]]
        for at in range(STRIDE * QUAD):
            errors[at] = 0

        if 0 <= y < height:
            start, place = y * width * count, place_of(y, 0)
            own, wanted, base = (
                pointer(group.samples, start),
                pointer(group.wanted, start),
                pointer(base, MARGIN * count),
            )
            samples, known = pointer(planes.samples, place * QUAD), pointer(errors, MARGIN * QUAD)
            choices, outcomes = pointer(planes.choices, place), pointer(planes.outcomes, place)
            for x in range(width):
                packed = 0
                for member in range(MEMBERS):
                    at = x * count + members[member]
                    sample = own[at]
                    value = base[at] + (1 << FRACTION_BITS - 1) >> FRACTION_BITS
                    told = np.int64(wanted[at] & (sample == centres[member * LEVELS + value])) - 1
                    samples[x * QUAD + member], known[x * QUAD + member] = sample, told
                    packed |= table[member * LEVELS + sample] & ~told
                choices[x], outcomes[x] = packed, 0
            truth = pointer(group.truth, start)
            for x in range(width if len(group.truth) else 0):
                packed = 0
                for member in range(MEMBERS):
                    error = np.int64(truth[x * count + members[member]]) - samples[x * QUAD + member]
                    packed |= BELOW * (error < -radius) + ABOVE * (error > radius) << CHOICE_BITS * member
                outcomes[x] = packed & choices[x]

        for at in range(0, (width + 2 * MARGIN) * QUAD, SHORT_LANES):
            bases = (load(shapes, at, SHORT_LANES) >> FRACTION_BITS - FEATURE_BITS - 1) + 1 >> 1
            differences = (load(planes.samples, first + at, SHORT_LANES) << FEATURE_BITS) - bases
            store(errors, at, as_errors(differences, load(errors, at, SHORT_LANES)))
            store(shapes, at, bases - first_beside_others(bases))


@helper
def return_samples(group: Group, planes: Planes) -> None:
    height, width, count = group.samples.shape
    members = group.members[0], group.members[1], group.members[2]
    for y in range(height):
        own, samples = pointer(group.samples, y * width * count), pointer(planes.samples, place_of(y, 0) * QUAD)
        for x in range(width):
            for member in range(MEMBERS):
                own[x * count + members[member]] = samples[x * QUAD + member]
