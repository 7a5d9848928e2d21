"""The encoder's choices for the causal coder. The format leaves them free."""

from typing import NamedTuple

import numpy as np

from codec_image.ending.block import INSIDE
from codec_image.ending.kernels.causal import LARGEST_SHIFT, TERMS, WEIGHT_BITS, Plane, middle, record_terms
from codec_image.ending.kernels.fitting import fit_weights
from codec_image.ending.levels import Levels

_FITTED = 3000  # samples, about
_WEIGHTS_COST = 170  # bits
_STRETCH, _QUIETEST = 8, 0.02


class Fit(NamedTuple):
    weights: np.ndarray
    bits: float
    """A guess, good for comparing fits."""
    noise: float
    """The size of the errors where the plane is quietest."""


def fit_predictor(plane: Plane) -> Fit:
    """Fitted weights, or none if they would not pay for themselves."""
    places = np.flatnonzero(plane.wanted)
    count, places = len(places), places[:: len(places) // _FITTED | 1].copy()
    rows, known = np.empty((len(places), TERMS + 1), np.int64), plane.guide.copy()
    np.copyto(known[INSIDE], plane.truth, where=plane.wanted.view(bool))
    record_terms(plane._replace(known=known), places, rows)
    terms, targets = rows[:, :TERMS].astype(float), rows[:, TERMS].astype(float)

    def judged(weights: np.ndarray, cost: int) -> Fit:
        errors = abs(np.rint(targets - np.einsum("ij,j->i", terms, weights.astype(float)) / (1 << WEIGHT_BITS)))
        stretches = errors[: len(errors) // _STRETCH * _STRETCH].reshape(-1, _STRETCH).mean(1)
        quiet = int(len(stretches) * _QUIETEST)
        noise = np.partition(stretches, quiet)[quiet] if len(stretches) else 0
        return Fit(weights, count * np.log2(1 + 2 * errors).mean() + cost, noise)

    weights = np.zeros(TERMS, np.int64)
    fit_weights(rows, int(np.median(abs(targets)) / 2) + 1, weights)
    return min(judged(np.zeros(TERMS, np.int64), 0), judged(weights, _WEIGHTS_COST), key=lambda fit: fit.bits)


def choose_shift(truth: np.ndarray, base: np.ndarray, levels: Levels, noise: float) -> int:
    """As many low bits as are mere noise, if the samples are then far nearer to the truth than the base is."""
    most = min(int(noise).bit_length() - 1, LARGEST_SHIFT)
    if truth.dtype == np.uint8:  # errors of at most 2, and then of 1
        most = 0 if len(levels) or levels.exponent else min(most, 2)
    if most <= 0 or not np.isfinite(truth).all():
        return 0
    numbers = levels.numbers(truth)

    def errors(samples: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            sizes = abs(samples - truth.astype(float))
            return np.array([sizes.max(), sizes.mean()])

    def serves(shift: int) -> bool:
        samples = levels.samples(middle(numbers >> shift, shift))
        # The later layers find the high bits again in the samples.
        return (errors(samples) <= allowed).all() and (levels.numbers(samples) >> shift == numbers >> shift).all()

    allowed = errors(base) / 2
    return next((shift for shift in range(most, 0, -1) if serves(shift) and serves(shift // 2)), 0)
