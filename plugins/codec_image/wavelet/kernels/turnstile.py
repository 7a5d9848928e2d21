"""Lets threads queue for the interpreter's lock without falling asleep.

Decoding a tile alternates between a kernel, which runs without the lock, and the entropy coder, which holds it for some
tens of microseconds. A thread that finds the lock taken sleeps, and waking it takes longer than that. So a kernel ends
by spinning until the turnstile is free. This is only a hint: a race, or a wait that runs out, costs one such sleep.
"""

from typing import Any

import numpy as np
from numba import types

from codec_image.wavelet.kernels import inline, intrinsic
from codec_image.wavelet.kernels.vector import pointer

TURNSTILE = np.zeros(1, np.int64)
"""One for the process, like the lock. It holds the mark of the thread that has passed, or 0."""

_PATIENCE = 1 << 19  # looks at the turnstile: a few hundred microseconds


@intrinsic
def _read_afresh(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(values[0], "monotonic", 8)

    return types.int64(address), generate


@inline
def enter(turnstile: np.ndarray, mark: int) -> None:
    for _ in range(_PATIENCE):
        if not _read_afresh(pointer(turnstile, 0)):
            break
    turnstile[0] = mark


@inline
def leave(turnstile: np.ndarray, mark: int) -> None:
    if turnstile[0] == mark:
        turnstile[0] = 0
