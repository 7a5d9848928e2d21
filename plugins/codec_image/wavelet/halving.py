"""A reduced view, from the low-pass picture of twice its size: Lanczos's filter, centred on each cell."""

from functools import lru_cache

import numpy as np

from codec.model import View
from codec_image.wavelet.kernels.lifting import LIFT_BITS
from codec_image.wavelet.kernels.pixels import TAP_BITS, filter_and_turn
from codec_image.wavelet.weights import Weights
from codec_image.wavelet.windows import LANCZOS_LOBES, Window, finest_level

_TAPS = 4 * LANCZOS_LOBES
_LEAST_GAIN = 0.5  # keeps the taps within 32 bits, whatever a weights file's lifting is


def halved(weights: Weights, shape: tuple[int, ...], view: View, lowpass: np.ndarray, window: Window) -> np.ndarray:
    """The components of `view`. `lowpass` lies at `window`, and is right wherever the view reads it."""
    level = finest_level(view) - 1
    edges = (view.top, view.bottom), (view.left, view.right)
    for (start, stop), span, size in zip(edges, window, shape, strict=False):
        lifted = min(level, (size - 1).bit_length())  # a side of one sample is not transformed further
        places, taps = _filter(start, stop, level, -(-size >> level), _lowpass_gain(weights) ** lifted)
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
def _filter(start: int, stop: int, level: int, samples: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell from pixel `start` to `stop`, the samples of `level` that it is made from, and their factors."""
    firsts = np.arange(start, stop, 2 << level)
    lasts = np.minimum(firsts + (2 << level), stop) - 1
    centres = (firsts + lasts)[:, None] / (2 << level)  # sample i lies on the pixel i << level
    places = centres.astype(np.int64) + np.arange(1 - _TAPS // 2, 1 + _TAPS // 2)
    distances = (places - centres) / 2
    taps = np.sinc(distances) * np.sinc(distances / LANCZOS_LOBES) * ((places >= 0) & (places < samples))
    taps *= (1 << TAP_BITS) / gain / taps.sum(axis=1, keepdims=True)
    return places.clip(0, samples - 1), np.rint(taps).astype(np.int32)
