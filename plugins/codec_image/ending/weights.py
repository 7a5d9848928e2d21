"""The tensors `ending.*` of a weights file. Kernels check no bounds, so all that they index by is checked here."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from codec.compiled.range_coder import MOST_TOTAL
from codec_image.ending.kernels.causal import MARGIN
from codec_image.ending.kernels.state import (
    HABITS,
    LARGEST_LOGIT,
    LAYERS,
    MOST_INPUTS,
    MOST_WIDTH,
    OUTPUTS,
    QUAD,
    STRIDE,
    TRAITS,
    Network,
)
from codec_image.tensors import integers, packed, stored_layers

TAPS = ("shape_taps", "error_taps")
MOST_CHANCE = MOST_TOTAL // 3
_MOST_DEPTH = 8


class EndingWeights:
    """Raises `ValueError` for tensors that make no sense. Without any, the causal coder serves 8-bit samples too."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("ending.")}
        self.networks = [self._network(f"ending.{layer}") for layer in range(LAYERS)] if self.tensors else []

    def _network(self, prefix: str) -> Network:
        layers = stored_layers(self.tensors, prefix)
        shapes, errors = (
            integers(self.tensors, f"{prefix}.{name}", (None, 2), -MARGIN, MARGIN) @ (STRIDE * QUAD, QUAD)
            for name in TAPS
        )
        if not 0 < len(layers) <= _MOST_DEPTH or any(layer.weight.dtype != np.int8 for layer in layers):
            raise ValueError(f"{prefix} must have from 1 to {_MOST_DEPTH} layers of bytes")
        widths = [len(layers[0].weight), *(len(layer.bias) for layer in layers)]
        fitting = [layer.weight.shape for layer in layers] == list(pairwise(widths))
        if not fitting or widths[0] > MOST_INPUTS or max(widths[1:]) > MOST_WIDTH or widths[-1] != OUTPUTS:
            raise ValueError(f"the layers of {prefix} do not fit together")
        habits = widths[0] - QUAD * (len(shapes) + len(errors)) - TRAITS
        if len(shapes) % 4 or len(errors) % 2 or habits not in range(0, HABITS + 1, QUAD):
            raise ValueError(f"the taps of {prefix} do not fit its network")
        chances = integers(self.tensors, "ending.chances", (LARGEST_LOGIT + 1,), 1, MOST_CHANCE)
        return Network(packed(layers), shapes, errors, habits > 0, chances.astype(np.uint16))
