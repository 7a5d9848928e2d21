"""A block of 8-bit samples through the networks."""

import threading
from collections.abc import Sequence

import numpy as np

from codec.compiled.dense import aligned_zeros
from codec_image.ending.block import INSIDE, Block, Plan, rounded
from codec_image.ending.kernels.causal import BLOCK
from codec_image.ending.kernels.peeling import peel
from codec_image.ending.kernels.state import (
    FRONT,
    HABITS,
    LEVELS,
    MEMBERS,
    MOST_INPUTS,
    MOST_WIDTH,
    QUAD,
    STRIDE,
    Front,
    Group,
    Network,
    Planes,
    radius_of,
)
from codec_image.ending.levels import Levels

_COLOUR = (1, 0, 2)  # green first
_LARGEST_MEAN_ERROR = 2
_NOISE = 2.5  # levels: a gap that is wider than the base's errors saves no more
_VALUES = np.arange(LEVELS, dtype=np.uint8)
_NO_TRUTH, _NO_EXAMPLES = np.empty((0, 0, 0), np.uint8), np.empty((0, 0), np.uint8)
_own = threading.local()


def suits(block: Block) -> bool:
    """Whether the base is near enough to the truth for the networks to beat the causal coder."""
    assert block.truth is not None
    errors = np.maximum(block.truth, block.samples) - np.minimum(block.truth, block.samples)
    return bool((errors * block.wanted).sum() <= _LARGEST_MEAN_ERROR * np.count_nonzero(block.wanted))


def code_plans(block: Block, coders: np.ndarray) -> list[Plan]:
    """Code each component's list of levels."""
    plans = []
    for index in range(block.samples.shape[2]):
        levels, wanted = Levels.keys(block.samples.dtype), block.wanted[..., index]
        if wanted.any():
            if block.truth is not None:
                levels = levels.listed(block.truth[..., index][wanted], _NOISE)
            levels = levels.code_list(LEVELS, coders)
        plans.append(Plan(levels))
    return plans


def code_layer(
    network: Network,
    layer: int,
    block: Block,
    plans: Sequence[Plan],
    coders: np.ndarray,
    examples: np.ndarray = _NO_EXAMPLES,
) -> int:
    """The colour together, and any other component alone. Returns how many `examples` the last group wrote."""
    samples, count, written = np.ascontiguousarray(block.samples), block.samples.shape[2], 0
    truth = _NO_TRUTH if block.truth is None else np.ascontiguousarray(block.truth)
    nearest = np.array([_nearest(plan.levels) for plan in plans])
    listed = {index: plan.levels for index, plan in enumerate(plans) if len(plan.levels)}
    values = rounded(block.base[INSIDE], samples.dtype) if listed else samples

    def replace_untold(index: int, old: np.ndarray, new: np.ndarray) -> None:
        own, value = samples[..., index], values[..., index]
        np.copyto(own, new.take(value), where=block.wanted[..., index] & (own == old.take(value)))

    for index, levels in listed.items():
        replace_untold(index, _shown(levels, layer), nearest[index])
    colour = [_COLOUR] if count >= MEMBERS else []
    for members in [*colour, *((alone,) * MEMBERS for alone in range(MEMBERS * len(colour), count))]:
        if block.wanted[..., min(members) : max(members) + 1].any():
            group = Group(samples, truth, block.wanted.view(np.uint8), block.base, nearest, np.array(members, np.int64))
            written = peel(group, network, *_room(), layer, examples, coders)
    for index, levels in listed.items():
        replace_untold(index, nearest[index], _shown(levels, layer + (not coders["stopped"][0])))
    block.samples[:] = samples
    return written


def _shown(levels: Levels, layers: int) -> np.ndarray:
    """What each rounded base stands for if so many layers have not told its sample.

    That is the nearest value that lies between the levels which are still possible, and within the radius of each.
    """
    if not layers:
        return _VALUES
    centres, radius, values = _nearest(levels).astype(int), radius_of(layers - 1), levels.values
    lowest = values[values.searchsorted(centres - radius)].astype(int)
    highest = values[values.searchsorted(centres + radius, "right") - 1].astype(int)
    return _VALUES.clip(np.maximum(lowest, highest - radius), np.minimum(highest, lowest + radius)).astype(np.uint8)


def _room() -> tuple[Planes, Front]:
    """Working memory. Each thread keeps its own, with some to spare for vectors that run over an end."""
    if not hasattr(_own, "room"):
        pixels = STRIDE * (STRIDE + 1)
        planes = Planes(
            samples=aligned_zeros(pixels * QUAD),
            shapes=aligned_zeros(pixels * QUAD),
            errors=aligned_zeros(pixels * QUAD),
            choices=np.zeros(pixels, np.uint8),
            outcomes=np.zeros(pixels, np.uint8),
            habits=aligned_zeros(BLOCK * HABITS),
        )
        front = Front(
            places=np.zeros(FRONT, np.int32),
            choices=np.zeros(FRONT, np.int32),
            outcomes=np.zeros(FRONT, np.int32),
            habits=aligned_zeros(FRONT * HABITS),
            features=aligned_zeros((FRONT + 1) * MOST_INPUTS),
            activations=aligned_zeros(2 * FRONT * MOST_WIDTH),
            busy=np.zeros(FRONT, np.int32),
            asked=np.zeros(FRONT, np.int32),
            symbols=np.zeros(FRONT, np.int32),
            frequencies=np.zeros(3 * FRONT, np.uint16),
        )
        _own.room = planes, front
    return _own.room


def _nearest(levels: Levels) -> np.ndarray:
    return levels.samples(levels.numbers(_VALUES)) if len(levels) else _VALUES
