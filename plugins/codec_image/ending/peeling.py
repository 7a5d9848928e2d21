"""A block of 8-bit samples through the networks."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from codec.compiled.dense import aligned_zeros
from codec_image.ending.block import Block, Plan
from codec_image.ending.kernels.causal import BLOCK
from codec_image.ending.kernels.peeling import peel
from codec_image.ending.kernels.state import (
    FRONT,
    HABITS,
    LARGEST_BASE,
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
    """Code each component's list of levels, and move the samples to their centres."""
    plans = []
    for index in range(block.samples.shape[2]):
        levels, wanted, samples = Levels.none(block.samples.dtype), block.wanted[..., index], block.samples[..., index]
        if wanted.any():
            if block.truth is not None:
                levels = Levels.promising(block.truth[..., index][wanted], _NOISE)
            levels = levels.code(LEVELS, coders)
        if len(levels) and not coders["stopped"][0]:
            np.copyto(samples, _nearest(levels)[samples], where=wanted)
        plans.append(Plan(levels))
    return plans


def code_layer(network: Network, layer: int, block: Block, plans: Sequence[Plan], coders: np.ndarray) -> None:
    for group in groups(block, plans):
        peel(group, network, *room(), layer, _NO_EXAMPLES, coders)


def groups(block: Block, plans: Sequence[Plan]) -> Iterator[Group]:
    """The colour together, and any other component alone. The block takes their samples at the end."""
    samples, count = np.ascontiguousarray(block.samples), block.samples.shape[2]
    truth = _NO_TRUTH if block.truth is None else np.ascontiguousarray(block.truth)
    base = np.minimum(np.maximum(block.base, 0), LARGEST_BASE)  # the kernel indexes by it
    nearest = np.array([_nearest(plan.levels) for plan in plans])
    colour = [_COLOUR] if count >= MEMBERS else []
    for members in [*colour, *((alone,) * MEMBERS for alone in range(MEMBERS * len(colour), count))]:
        if block.wanted[..., min(members) : max(members) + 1].any():
            yield Group(samples, truth, block.wanted.view(np.uint8), base, nearest, np.array(members, np.int64))
    block.samples[:] = samples


def room() -> tuple[Planes, Front]:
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
