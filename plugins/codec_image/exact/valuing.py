"""What the pins and the ending are worth, and what they will cost."""

import math
from dataclasses import replace

import numpy as np

from codec.model import Analysis
from codec.pictures.ranges import distance
from codec_image.ending.estimates import estimate_hidden, estimate_layers
from codec_image.ending.latents import LAYERS
from codec_image.exact.latents import ExactLatents

_SAFE_TO_SQUARE = 1e-100, 1e100


def with_pins_and_ending(lossy: Analysis, latents: ExactLatents, truth: np.ndarray, error: float) -> Analysis:
    """Extend the values and sizes of the lossy channels, after all of which the mean squared error is `error`."""
    side, sizes = latents.side, list(lossy.sizes)
    pin_size, pin_drop = latents.pins.estimate() if side.pins else (0, 0)
    sizes[latents.carrier] += pin_size
    rms = float(np.clip(math.sqrt(error) * distance(side.colour.high, side.colour.low), *_SAFE_TO_SQUARE))
    layer_sizes, drops = estimate_layers(truth, rms)
    coded = sum(part.stop - part.start for part, scale in side.parts if not scale.is_constant) / side.components
    visible_sizes = [size * coded for size in layer_sizes]
    sizes += visible_sizes
    if side.alpha and not side.colour.is_constant:
        sizes[-1] += estimate_hidden(truth)
    if lossy.values is None:
        return replace(lossy, sizes=sizes, closing=LAYERS)
    values = [value * side.lossy_components / side.components for value in lossy.values]
    values[latents.carrier] += pin_drop / truth.size
    # A channel is judged with all that it waits for, so a rich ending would drag the others along out of their order.
    poorest = min((value / (size + 1) for value, size in zip(values, sizes, strict=False) if value > 0), default=1)
    for size, drop in zip(visible_sizes, drops, strict=True):
        values.append(min(coded * error * drop / sum(drops), poorest * size / 2))
    return replace(lossy, values=values, sizes=sizes, closing=LAYERS)
