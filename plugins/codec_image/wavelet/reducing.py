"""A reduced view, from the low-pass picture of two or four times its size: Lanczos's filter, centred on each cell."""

from functools import lru_cache

import numpy as np

from codec.model import View
from codec_image.wavelet.kernels.lifting import LIFT_BITS
from codec_image.wavelet.kernels.pixels import TAP_BITS, filter_and_turn
from codec_image.wavelet.weights import Weights
from codec_image.wavelet.windows import LANCZOS_LOBES, Window, finest_level

_LEAST_GAIN = 0.5  # keeps the taps within 32 bits, whatever a weights file's lifting is


def reduced(weights: Weights, shape: tuple[int, ...], view: View, lowpass: np.ndarray, window: Window) -> np.ndarray:
    """The components of `view`. `lowpass` lies at `window`, and is right wherever the view reads it."""
    level = finest_level(view) - 1
    edges = (view.top, view.bottom), (view.left, view.right)
    for (start, stop), span, size in zip(edges, window, shape, strict=False):
        lifted = min(level, (size - 1).bit_length())  # a side of one sample is not transformed further
        places, taps = _filter(start, stop, view.reduce, level, size, _lowpass_gain(weights) ** lifted)
        turned = np.empty((len(lowpass), lowpass.shape[2], len(taps)), np.int32)
        filter_and_turn(lowpass, places - span.start, taps, np.empty(lowpass.shape[2], np.int64), turned)
        lowpass = turned
    return lowpass


def _lowpass_gain(weights: Weights) -> float:
    """What one level makes of a flat line of ones."""
    low = high = 1.0
    for predict, update in (weights.lifting.reshape(-1, 2) / (1 << LIFT_BITS)).tolist():
        high += 2 * predict * low
        low += 2 * update * high
    return max(low, _LEAST_GAIN)


@lru_cache(maxsize=64)
def _filter(start: int, stop: int, reduce: int, level: int, size: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell from pixel `start` to `stop`, the samples of `level` that it is made from, and their factors."""
    ratio, samples, firsts = reduce >> level, -(-size >> level), np.arange(start, stop, reduce)
    lasts = np.minimum(firsts + reduce, stop) - 1
    centres = (firsts + lasts)[:, None] / (2 << level)  # sample i lies on the pixel i << level
    places = centres.astype(np.int64) + np.arange(1 - ratio * LANCZOS_LOBES, 1 + ratio * LANCZOS_LOBES)
    distances = (places - centres) / ratio
    # The first sample stands for half as many pixels as the others, and the last for all that are left.
    lows = np.maximum(places - 0.5, -0.5 / (1 << level))
    highs = np.where(places < samples - 1, places + 0.5, (size - 0.5) / (1 << level))
    shares = (highs - lows) * ((places >= 0) & (places < samples))
    taps = np.sinc(distances) * np.sinc(distances / LANCZOS_LOBES) * shares
    taps *= (1 << TAP_BITS) / gain / taps.sum(axis=1, keepdims=True)
    return places.clip(0, samples - 1), np.rint(taps).astype(np.int32)
