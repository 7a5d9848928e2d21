"""The working memory of a traversal. Each thread keeps its own: mapping it anew costs more than a small channel."""

import threading

import numpy as np

from codec.header import MAX_COMPONENTS
from codec_image.wavelet.kernels.dense import aligned_zeros
from codec_image.wavelet.kernels.features import CHUNK, CONTEXT
from codec_image.wavelet.kernels.prior import SCRATCH
from codec_image.wavelet.kernels.state import Batch
from codec_image.wavelet.kernels.sweeps import PLACES_AT_A_TIME
from codec_image.wavelet.kernels.turnstile import TURNSTILE
from codec_image.wavelet.weights import LEVELS

_own = threading.local()


def batch_for(latents: int) -> Batch:
    """Room for a sweep that takes so many latents. Pages that no sweep reaches are never mapped."""
    if not hasattr(_own, "batch") or len(_own.batch.symbols) < latents:
        _own.batch = Batch(
            ends=np.zeros(MAX_COMPONENTS * (3 * LEVELS + 1), np.int64),
            places=np.empty(latents + PLACES_AT_A_TIME, np.int32),
            notes=np.empty(latents, np.int32),
            masks=np.empty(latents, np.int64),
            symbols=np.empty(latents, np.int32),
            frequencies=np.empty(3 * latents, np.uint16),
            scratch=aligned_zeros(SCRATCH),
            gathered=aligned_zeros(CHUNK * CONTEXT, np.int8),
            turnstile=TURNSTILE,
        )
    return _own.batch
