"""What each layer will cost and gain, guessed without a base."""

import math
from itertools import pairwise

import numpy as np

from codec_image.ending.keys import to_keys

_SAMPLED = 1 << 10  # pixels, about
_SAVED_BY_CONTEXT = 0.85
_SAMPLED_ROWS = 32
_RADII = (2, 1, 0)
_DEEP_GAINS = (0.9, 0.09, 0.01)


def estimate_layers(truth: np.ndarray, rms: float) -> tuple[list[float], list[float]]:
    """Each layer's bytes, and how much it lowers the summed squared error, for a base whose error is `rms`."""
    bits, drops = _of_bytes(rms) if truth.dtype == np.uint8 else _of_deep_samples(truth, rms)
    return [truth.size * share / 8 + 1 for share in bits], [truth.size * drop for drop in drops]


def estimate_hidden(truth: np.ndarray) -> float:
    """A generous guess at the last layer's bytes for the colour under clear pixels, if the last component is alpha."""
    rows = truth[:: math.ceil(len(truth) / _SAMPLED_ROWS)]
    pixels = rows.reshape(-1, rows.shape[2])
    steps = np.diff(to_keys(pixels[pixels[:, -1] == 0, :-1]), axis=0).astype(float)
    return float(np.log2(1 + 2 * abs(steps)).sum()) / 8 * len(truth) / len(rows)


def _of_bytes(rms: float) -> tuple[list[float], list[float]]:
    """For a normal error, of which each layer tells the values beyond its radius."""
    errors = np.arange(-255, 256)
    chances = np.exp(-0.5 * (errors / max(rms, 0.25)) ** 2) + 1e-12
    chances /= chances.sum()
    bits, squares = [], []
    for radius in (255, *_RADII):
        inside = abs(errors) <= radius
        outcomes = np.append(chances[~inside], chances[inside].sum())
        bits.append(-_SAVED_BY_CONTEXT * float(outcomes @ np.log2(outcomes)))
        squares.append(float(chances[inside] @ errors[inside] ** 2))
    return [after - before for before, after in pairwise(bits)], [before - after for before, after in pairwise(squares)]


def _of_deep_samples(truth: np.ndarray, rms: float) -> tuple[list[float], list[float]]:
    """How the bits fall to the layers depends on the noise, so each is given a third."""
    steps = np.ones(1)
    if truth.dtype.kind == "f":
        spacing = max(1, math.isqrt(truth.shape[0] * truth.shape[1] // _SAMPLED))
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.spacing(abs(truth[::spacing, ::spacing])).astype(float), nan=np.inf)
    with np.errstate(over="ignore"):
        bits = float(np.minimum(np.log2(1 + 4 * (rms / steps)), 8 * truth.itemsize).mean())
    return [bits / 3] * 3, [rms * rms * gain for gain in _DEEP_GAINS]
