"""Between float layers and the integer layers of a weights file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from codec.compiled.dense import BYTE_BITS, BYTE_LIMIT
from codec_image.tensors import StoredLayer

_BYTE_WEIGHT_BITS = 6  # at least; larger weights are clipped

FloatLayer = tuple[torch.Tensor, torch.Tensor]
"""A weight, inputs by outputs, and a bias."""


class Form(NamedTuple):
    """How a layer computes in integers."""

    input_bits: int
    output_bits: int
    """The fraction bits of its inputs and of its outputs."""
    takes_bytes: bool = False
    most_bits: int = 13
    """Fraction bits of the weights. A layer with large weights gets fewer."""


def _rounded(weight: torch.Tensor, form: Form) -> tuple[torch.Tensor, int]:
    """The weight's integers, and their fraction bits."""
    limit = 127 if form.takes_bytes else 32767
    bits = min(form.most_bits, int(np.log2(limit / max(float(weight.abs().max()), 1e-9))))
    bits = max(bits, _BYTE_WEIGHT_BITS) if form.takes_bytes else bits
    return (weight * 2**bits).round().clamp(-limit, limit), bits


def as_stored(weight: torch.Tensor, form: Form) -> torch.Tensor:
    """A weight with the coarse values of bytes and the gradient of the exact ones, so that training allows for them."""
    if not form.takes_bytes:
        return weight
    rounded, bits = _rounded(weight.detach(), form)
    return weight + (rounded / 2**bits - weight.detach())


def to_bytes(hidden: torch.Tensor) -> torch.Tensor:
    """Hidden values, rectified and rounded as the inputs of a layer of bytes are. The rounding passes gradients."""
    hidden.data.mul_(1 << BYTE_BITS).round_().div_(1 << BYTE_BITS)
    return functional.hardtanh(hidden, 0, BYTE_LIMIT / (1 << BYTE_BITS))


def to_integers(prefix: str, layers: Sequence[FloatLayer], forms: Sequence[Form]) -> dict[str, np.ndarray]:
    tensors, shifts = {}, []
    for depth, (layer, form) in enumerate(zip(layers, forms, strict=True)):
        weight, bias = (tensor.detach().cpu().double() for tensor in layer)
        rounded, bits = _rounded(weight, form)
        shifts.append(shift := form.input_bits + bits - form.output_bits)
        tensors[f"{prefix}.{depth}.weight"] = rounded.numpy().astype(
            np.int8 if form.takes_bytes else np.int16, order="C"
        )
        rounding = 1 << shift >> 1
        tensors[f"{prefix}.{depth}.bias"] = np.rint(bias.numpy() * 2 ** (form.input_bits + bits) + rounding).astype(
            np.int32
        )
    return tensors | {f"{prefix}.shifts": np.array(shifts, np.int32)}


def to_floats(stored: Sequence[StoredLayer], forms: Sequence[Form]) -> list[FloatLayer]:
    layers = []
    for (weight, bias, shift), (input_bits, output_bits, *_) in zip(stored, forms, strict=True):
        weight = weight / 2 ** (shift + output_bits - input_bits)
        bias = (bias - (1 << shift >> 1)) / 2 ** (shift + output_bits)
        layers.append((torch.tensor(weight, dtype=torch.float32), torch.tensor(bias, dtype=torch.float32)))
    return layers
