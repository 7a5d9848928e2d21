"""Between float layers and the integer layers of a weights file."""

from collections.abc import Sequence

import numpy as np
import torch

from codec_image.wavelet.weights import Weights

_WEIGHT_BITS = 13  # at most; a layer with large weights gets fewer

FloatLayer = tuple[torch.Tensor, torch.Tensor]
"""A weight, inputs by outputs, and a bias."""


def to_integers(prefix: str, layers: Sequence[FloatLayer], bits: Sequence[tuple[int, int]]) -> dict[str, np.ndarray]:
    """`bits` gives the fraction bits of each layer's inputs and outputs."""
    tensors, shifts = {}, []
    for depth, (layer, (input_bits, output_bits)) in enumerate(zip(layers, bits, strict=True)):
        weight, bias = (tensor.detach().cpu().double().numpy() for tensor in layer)
        weight_bits = min(_WEIGHT_BITS, int(np.log2(32767 / max(abs(weight).max(), 1e-9))))
        shifts.append(shift := input_bits + weight_bits - output_bits)
        tensors[f"{prefix}.{depth}.weight"] = np.rint(weight * 2**weight_bits).astype(np.int16, order="C")
        rounding = 1 << shift >> 1
        tensors[f"{prefix}.{depth}.bias"] = np.rint(bias * 2 ** (input_bits + weight_bits) + rounding).astype(np.int32)
    return tensors | {f"{prefix}.shifts": np.array(shifts, np.int32)}


def to_floats(weights: Weights, prefix: str, bits: Sequence[tuple[int, int]]) -> list[FloatLayer]:
    layers = []
    for (weight, bias, shift), (input_bits, output_bits) in zip(weights.layers(prefix), bits, strict=True):
        weight = weight / 2 ** (shift + output_bits - input_bits)
        bias = (bias - (1 << shift >> 1)) / 2 ** (shift + output_bits)
        layers.append((torch.tensor(weight, dtype=torch.float32), torch.tensor(bias, dtype=torch.float32)))
    return layers
