"""A block through the causal coder, which serves every type of sample."""

import numpy as np

from codec.header import MAX_COMPONENTS
from codec_image.ending.block import INSIDE, Block, Plan, rounded, with_margin
from codec_image.ending.fitting import Fit, choose_shift, fit_predictor
from codec_image.ending.kernels.causal import TERMS, Plane, code_low_bits, code_plane, code_predictor
from codec_image.ending.levels import Levels


def code_high_bits(block: Block, coders: np.ndarray) -> list[Plan]:
    """Code each component but for the low bits that are mere noise."""
    return _code_components(block._replace(base=rounded(block.base, block.samples.dtype)), coders, whole=False)


def code_hidden(block: Block, coders: np.ndarray) -> None:
    """Code samples whole. The base says nothing of them, so the block's other samples stand in for it."""
    rows, columns = (slice(0, side) for side in block.samples.shape[:2])
    _code_components(block._replace(base=with_margin(block.samples, (rows, columns))), coders, whole=True)


def refine(block: Block, plans: list[Plan], last: bool, coders: np.ndarray) -> None:
    """Code the upper half of the low bits or, in the `last` layer, the lower half."""
    for index, (levels, shift) in enumerate(plans):
        lacking, rest = (shift // 2, 0) if last else (shift, shift // 2)
        if lacking:
            wanted, samples = block.wanted[..., index], block.samples[..., index]
            known = levels.numbers(samples[wanted])
            truth = known if block.truth is None else levels.numbers(block.truth[..., index][wanted])
            code_low_bits(truth, known, lacking, rest, coders)
            samples[wanted] = levels.samples(known)


def _code_components(block: Block, coders: np.ndarray, whole: bool) -> list[Plan]:
    errors, plans = np.zeros((MAX_COMPONENTS, *block.samples.shape[:2]), np.int64), []
    for index in range(block.samples.shape[2]):
        truth = None if block.truth is None else block.truth[..., index]
        wanted = np.ascontiguousarray(block.wanted[..., index])
        part = Block(block.samples[..., index], block.base[..., index], wanted, truth)
        plans.append(_code_component(part, errors, coders, whole))
        errors[1:], errors[0] = errors[:-1], 0
    return plans


def _code_component(part: Block, errors: np.ndarray, coders: np.ndarray, whole: bool) -> Plan:
    levels, weights, shift = Levels.keys(part.samples.dtype), np.zeros(TERMS, np.int64), 0
    if not (count := int(np.count_nonzero(part.wanted))):
        return Plan(levels)
    if part.truth is not None:
        truth = part.truth[part.wanted]
        levels, (weights, _, noise) = _best_fit(part, errors, truth)
        shift = 0 if whole else choose_shift(truth, part.base[INSIDE][part.wanted], levels, noise)
    levels = levels.code(count, coders)
    if len(levels) != 1:
        shift = code_predictor(weights, shift, coders)
    if coders["stopped"][0]:
        return Plan(levels)
    if len(levels) == 1:
        part.samples[part.wanted] = levels.values
        return Plan(levels)
    plane, reached = _plane(part, errors, levels), part.wanted.copy()
    reached.reshape(-1)[code_plane(plane, weights, shift, coders) :] = False
    np.copyto(part.samples, levels.samples(plane.known[INSIDE]), where=reached)
    return Plan(levels, shift)


def _best_fit(part: Block, errors: np.ndarray, truth: np.ndarray) -> tuple[Levels, Fit]:
    """With a list of levels or without."""
    grid = Levels.grid_of(truth)
    listed = grid.listed(truth)
    if len(listed) == 1:
        return listed, Fit(np.zeros(TERMS, np.int64), 0, 0)
    fits = [
        (levels, fit_predictor(_plane(part, errors, levels))) for levels in ([grid, listed] if len(listed) else [grid])
    ]
    return min(fits, key=lambda pair: pair[1].bits + pair[0].bits())


def _plane(part: Block, errors: np.ndarray, levels: Levels) -> Plane:
    truth = np.zeros(part.wanted.shape, np.int64) if part.truth is None else levels.numbers(part.truth)
    guide = levels.numbers(part.base)
    return Plane(truth, part.wanted.view(np.uint8), guide, guide.copy(), errors)
