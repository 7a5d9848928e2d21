"""The working memory of a traversal. Each thread keeps its own: mapping it anew costs more than a small channel."""

import threading

import numpy as np

from codec.compiled.dense import aligned_zeros
from codec.header import MAX_COMPONENTS
from codec_image.wavelet.geometry import Layout
from codec_image.wavelet.kernels.features import CHUNK, CONTEXT
from codec_image.wavelet.kernels.prior import SCRATCH
from codec_image.wavelet.kernels.state import Batch
from codec_image.wavelet.kernels.sweeps import PLACES_AT_A_TIME
from codec_image.wavelet.weights import LEVELS

_own = threading.local()


def batch_for(layout: Layout) -> Batch:
    """Room for any sweep of such a tile. Pages that no sweep reaches are never mapped."""
    latents, pictures = layout.latents, 8 * int(layout.geometry.sizes[2].prod())
    if not hasattr(_own, "batch") or len(_own.batch.symbols) < latents or len(_own.batch.pictures) < pictures:
        _own.batch = Batch(
            turn=np.zeros(1, np.int64),
            ends=np.zeros(MAX_COMPONENTS * (3 * LEVELS + 1), np.int64),
            places=np.empty(latents + PLACES_AT_A_TIME, np.int32),
            notes=np.empty(latents, np.int32),
            masks=np.empty(latents, np.int64),
            symbols=np.empty(latents, np.int32),
            frequencies=np.empty(3 * latents, np.uint16),
            scratch=aligned_zeros(SCRATCH),
            gathered=aligned_zeros(CHUNK * CONTEXT, np.int8),
            pictures=np.empty(pictures, np.int32),
        )
    return _own.batch
