"""The tensors `ending.*` of a weights file. Kernels check no bounds, so all that they index by is checked here."""

from collections.abc import Mapping

import numpy as np

from codec.compiled.dense import Layer, pack_layers
from codec.compiled.range_coder import MOST_TOTAL
from codec.compiled.vector import LANES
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

MOST_CHANCE = MOST_TOTAL // 3
_MOST_DEPTH = 8


class EndingWeights:
    """Raises `ValueError` for tensors that make no sense. Without any, the causal coder serves 8-bit samples too."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("ending.")}
        self.networks = [self._network(layer) for layer in range(LAYERS)] if self.tensors else []

    def layers(self, layer: int) -> list[Layer]:
        """Of the network that codes one layer of the ending."""
        shifts = self._tensor(f"{layer}.shifts", np.int32, (None,), 0, 24)
        if len(shifts) > _MOST_DEPTH:
            raise ValueError(f"ending.{layer} has more than {_MOST_DEPTH} layers")
        layers: list[Layer] = []
        for depth, shift in enumerate(shifts.tolist()):
            last = depth == len(shifts) - 1
            shape = len(layers[-1].bias) if layers else None, OUTPUTS if last else None
            weight = self._tensor(f"{layer}.{depth}.weight", np.int8, shape, -128, 127)
            bias = self._tensor(f"{layer}.{depth}.bias", np.int32, weight.shape[1:], -1 << 31, (1 << 31) - 1)
            if len(weight) % QUAD or len(weight) > MOST_INPUTS or len(bias) % LANES or len(bias) > MOST_WIDTH:
                raise ValueError(f"ending.{layer}.{depth}.weight has the shape {weight.shape}")
            layers.append(Layer(weight, bias, shift, rectified=not last, gives_bytes=not last))
        return layers

    def _network(self, layer: int) -> Network:
        layers = self.layers(layer)
        shapes, errors = (
            self._tensor(f"{layer}.{name}", np.int32, (None, 2), -MARGIN, MARGIN)
            @ np.array([STRIDE, 1], np.int64)
            * QUAD
            for name in ("shape_taps", "error_taps")
        )
        habits = len(layers[0].weight) - QUAD * (len(errors) + len(shapes)) - TRAITS
        if len(shapes) % 4 or len(errors) % 2 or not 0 <= habits <= HABITS:
            raise ValueError(f"the taps of ending.{layer} do not fit its network")
        chances = self._tensor("chances", np.int32, (LARGEST_LOGIT + 1,), 1, MOST_CHANCE)
        return Network(pack_layers(layers), shapes, errors, chances.astype(np.uint16))

    def _tensor(self, name: str, dtype: type, shape: tuple[int | None, ...], low: int, high: int) -> np.ndarray:
        if (tensor := self.tensors.get(f"ending.{name}")) is None:
            raise ValueError(f"it has no tensor ending.{name}")
        sizes = zip(shape, tensor.shape, strict=False)
        if tensor.ndim != len(shape) or not tensor.size or any(want not in (None, size) for want, size in sizes):
            raise ValueError(f"ending.{name} has the shape {tensor.shape}")
        if tensor.dtype != dtype or tensor.min() < low or tensor.max() > high:
            raise ValueError(f"ending.{name} is out of range")
        return tensor
