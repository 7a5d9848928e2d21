"""What each channel is worth and what it will cost, before any of it is coded.

The wavelet is nearly orthogonal, so squared error is a sum over coefficients, and a channel lowers it by the same
amount in every order that respects precedence. That is its Shapley value. It follows from a census of the latents.
"""

from dataclasses import dataclass

import numpy as np

from codec.compiled.vector import MASK_WIDTH
from codec.support.threads import parallel_map
from codec_image.wavelet.kernels.latents import census
from codec_image.wavelet.kernels.state import PLANES
from codec_image.wavelet.latents import ImageLatents
from codec_image.wavelet.tile import TileLatents
from codec_image.wavelet.weights import Weights

# Bits that the prior spends for each bit of a memoryless code. On photographs, sizes come within about 13%.
_LIKELY_COST, _UNLIKELY_COST, _SIGN_COST, _REFINEMENT_COST = 0.9, 0.7, 0.9, 0.95
_SQUARED_STEPS_LEFT = 0.12  # a little over a twelfth, for the dead zone
_COARSE_LEAD, _FINE_LEAD = 4, 2  # stages by which a group may run ahead of a finer one, and of a coarser one

_plane = np.arange(PLANES)
_own, _near = (index.reshape(-1, 1) for index in np.divmod(np.arange(256), 16))  # a census class: two plane counts
_ARRIVES = [(_own == _plane + 1) & (_near <= _own), (_own == _plane + 1) & (_near > _own)]  # unlikely, likely
_IS_LIKELY = (_own <= _plane + 1) & (_near > _plane + 1)
_IS_REFINED = _own > _plane + 1


@dataclass(frozen=True)
class Valuation:
    """Arrays by band and stage."""

    drops: np.ndarray
    """The fall in the sum of squared errors, in steps."""
    costs: np.ndarray
    """Bits of a memoryless code: for likely latents, unlikely ones, signs and refinements, along a last axis."""


def rank_channels(latents: ImageLatents, perceptual: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's Shapley value, as a fall in mean squared error on a scale of 0 to 1, and its estimated bytes.

    Each error counts times its gain. Where there are no gains for the eye, `perceptual` weighs it by level instead.
    """
    weights, bands = latents.weights, latents.tiles[0].layout.geometry.bands
    valuation = value_stages(latents)
    importance = weights.energy[bands["level"], bands["orientation"]] / np.prod(latents.shape)
    if perceptual and not weights.masking:
        importance = importance * weights.visibility[bands["level"]]
    bits = valuation.costs @ [_LIKELY_COST, _UNLIKELY_COST, _SIGN_COST, _REFINEMENT_COST]
    return by_channel(latents, valuation.drops * importance[:, None]), by_channel(latents, bits) / 8


def error_left(latents: ImageLatents) -> float:
    """About the mean squared error after every channel, on a scale of 0 to 1."""
    bands = latents.tiles[0].layout.geometry.bands
    energy, counts = latents.weights.energy[bands["level"], bands["orientation"]], bands["height"] * bands["width"]
    steps = latents.side.gains.steps(latents.weights)[bands["role"], bands["level"], bands["orientation"]]
    energy = np.abs(energy) * (steps / latents.weights.steps[bands["level"], bands["orientation"]]) ** 2
    return _SQUARED_STEPS_LEFT * float(energy @ counts / counts.sum())


def close_precedence(weights: Weights) -> list[tuple[int, int]]:
    """For sampling a user's metric: the model's own pairs, and more that keep the groups within reach of each other.

    In an order that leaves one group far behind, that group's error swamps what the others' channels add, and the noise
    in their values can strand a whole group at the end of the stream.
    """
    group, _, last = weights.channels.T
    lead = np.where(group > group[:, None], _COARSE_LEAD, _FINE_LEAD)
    return weights.precedence + [
        (earlier, later) for earlier, later in np.argwhere(last[:, None] > last + lead).tolist()
    ]


def by_channel(latents: ImageLatents, amounts: np.ndarray) -> np.ndarray:
    """Sum amounts that are given by band and stage."""
    group, first, last = latents.weights.channels.T[:, :, None]
    stage = np.arange(2 * PLANES)
    in_group = latents.tiles[0].layout.geometry.bands["group"] == group
    return (np.einsum("cb,bs->cs", in_group, amounts) * ((last <= stage) & (stage <= first))).sum(1)


def value_stages(latents: ImageLatents) -> Valuation:
    counts, sums, totals = (np.sum(parts, axis=0) for parts in zip(*parallel_map(_census, latents.tiles), strict=True))

    def tally(amounts: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.einsum("bc,cp->bp", amounts, classes.astype(np.float64))

    step = 2.0**_plane
    rebuilt = step * 23 / 16  # where a newly significant latent is put
    arrivals = [tally(counts, classes) for classes in _ARRIVES]
    magnitudes = [tally(sums + 0.45 * counts, classes) for classes in _ARRIVES]  # quantising cut off about 0.45
    refined, likely = tally(counts, _IS_REFINED), tally(counts, _IS_LIKELY)
    drops = np.stack([rebuilt * (2 * total - n * rebuilt) for n, total in zip(arrivals, magnitudes, strict=True)], 2)
    drops[:, :, 0] += refined * step**2 / 4
    costs = np.zeros((*drops.shape, 4))
    costs[:, :, 1, 0] = _entropy(arrivals[1], likely)
    costs[:, :, 0, 1] = _entropy(arrivals[0], totals[:, None] - likely - refined)
    costs[:, :, :, 2] = np.stack(arrivals, 2)
    costs[:, :, 0, 3] = refined
    return Valuation(drops.reshape(len(drops), -1), costs.reshape(len(drops), -1, 4))


def _census(tile: TileLatents) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bands = tile.layout.geometry.bands
    counts, sums = np.zeros((2, len(bands), 256), np.int64)
    census(tile.layout.geometry, tile.state, counts, sums, np.zeros(tile.box.width + MASK_WIDTH, np.uint8))
    return counts.astype(np.float64), sums.astype(np.float64), bands["height"] * bands["width"]


def _entropy(ones: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Bits to say which `ones` of `total` decisions are set."""
    counts = np.stack([ones, total - ones])
    return (counts * np.log2(np.maximum(total, 1) / np.maximum(counts, 1))).sum(axis=0)
