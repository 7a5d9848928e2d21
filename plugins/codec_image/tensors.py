"""The tensors of a weights file, checked as they are read: kernels check no bounds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from codec.compiled.dense import Layer, Layers, pack_layers
from codec.compiled.vector import LANES


class StoredLayer(NamedTuple):
    weight: np.ndarray
    """int16 or int8: inputs by outputs, after an axis of networks if there are several."""
    bias: np.ndarray
    shift: int


def shaped(tensors: Mapping[str, np.ndarray], name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """None stands for any size but 0."""
    if name not in tensors:
        raise ValueError(f"it has no tensor {name}")
    tensor = tensors[name]
    sizes = zip(shape, tensor.shape, strict=False)
    if tensor.ndim != len(shape) or not tensor.size or any(want not in (None, size) for want, size in sizes):
        raise ValueError(f"{name} has the shape {tensor.shape}")
    return tensor


def integers(
    tensors: Mapping[str, np.ndarray], name: str, shape: tuple[int | None, ...], low: object, high: object
) -> np.ndarray:
    tensor = shaped(tensors, name, shape)
    if tensor.dtype != np.int32 or (tensor < low).any() or (tensor > high).any():
        raise ValueError(f"{name} is out of range")
    return tensor.astype(np.int64)


def stored_layers(tensors: Mapping[str, np.ndarray], prefix: str) -> list[StoredLayer]:
    """The layers of a network, or none if the file has no such network."""
    if f"{prefix}.shifts" not in tensors:
        return []
    layers = []
    for depth, shift in enumerate(integers(tensors, f"{prefix}.shifts", (None,), 0, 24).tolist()):
        weight, bias = tensors[f"{prefix}.{depth}.weight"], tensors[f"{prefix}.{depth}.bias"]
        fits = weight.ndim >= 2 and bias.shape == (*weight.shape[:-2], weight.shape[-1]) and weight.size
        if not fits or weight.shape[-1] % LANES or weight.dtype not in (np.int16, np.int8) or bias.dtype != np.int32:
            raise ValueError(f"a layer of {prefix} has the wrong shape or type")
        layers.append(StoredLayer(weight, bias, shift))
    return layers


def packed(layers: Sequence[StoredLayer], linear: Sequence[int] = ()) -> Layers:
    """One network after another. All but the last layer and the `linear` ones are rectified."""
    rectified = [depth not in (*linear, len(layers) - 1) for depth in range(len(layers))]
    gives_bytes = [rectified[depth] and layers[depth + 1].weight.dtype == np.int8 for depth in range(len(layers))]
    networks = np.ndindex(layers[0].weight.shape[:-2]) if layers else ()
    return pack_layers(
        [
            Layer(weight[network], bias[network], shift, rectified[depth], gives_bytes[depth])
            for network in networks
            for depth, (weight, bias, shift) in enumerate(layers)
        ]
    )
