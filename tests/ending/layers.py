"""Codes the ending by itself, over a base that a test makes up."""

import numpy as np

from codec.entropy import LaneEncoder, lane_decoder
from codec.lanes import Lane
from codec_image.ending.latents import FRACTION_BITS, LAYERS, Ending


def noisy_base(truth, rms=1.0, seed=0):
    with np.errstate(all="ignore"):
        base = np.nan_to_num(truth.astype(float), posinf=0, neginf=0)
        base += np.random.default_rng(seed).normal(0, rms, truth.shape)
        if truth.dtype == np.uint8:
            return np.rint(base * 2**FRACTION_BITS).clip(-32768, 32767).astype(np.int16)
        if truth.dtype.kind in "iu":
            base = np.rint(base).clip(np.iinfo(truth.dtype).min, np.iinfo(truth.dtype).max)
        return np.nan_to_num(base.astype(truth.dtype))


def encode(weights, truth, base, **masks):
    """For each lane, the bytes of its layers."""
    ending = Ending(weights, truth.shape, truth.dtype, truth)
    ending.start(base, **masks)
    lanes = [[LaneEncoder() for _ in range(LAYERS)] for _ in range(ending.lanes)]
    for lane, coders in enumerate(lanes):
        ending.code_run(range(LAYERS), lane, coders)
    return [[coder.finish() for coder in coders] for coders in lanes]


def decode(weights, like, base, lanes, layers=LAYERS, **masks):
    """A fraction in `layers` cuts the last of them."""
    ending = Ending(weights, like.shape, like.dtype)
    ending.start(base, **masks)
    whole = int(layers)
    for lane, parts in enumerate(lanes):
        arrived = [Lane(part, True) for part in parts[:whole]]
        if layers > whole:
            arrived.append(Lane(parts[whole][: int(len(parts[whole]) * (layers - whole))], False))
        ending.code_run(range(len(arrived)), lane, [lane_decoder(part) for part in arrived])
    return ending.samples()


def size(lanes):
    return sum(len(part) for parts in lanes for part in parts)
