"""The ending's networks in floating point, and their way to and from a weights file."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from codec.compiled.dense import BYTE_BITS
from codec.training.muon import has_fast_bfloat16
from codec_image.ending.kernels.state import (
    ABOVE,
    ANY_OUTPUT,
    BELOW,
    CHOICE_BITS,
    FEATURE_BITS,
    FEATURE_ZERO,
    HABITS,
    LARGEST_LOGIT,
    LOGIT_BITS,
    MEMBERS,
    OUTPUTS,
    QUAD,
    TRAITS,
    radius_of,
)
from codec_image.ending.weights import MOST_CHANCE, TAPS, EndingWeights
from codec_image.fixed_point import Form, as_stored, to_bytes, to_floats, to_integers
from codec_image.tensors import stored_layers

Taps = list[tuple[int, int]]

_CROSS = [(0, -1), (-1, 0), (0, 1), (1, 0)]
_RING = [*_CROSS, (-1, -1), (-1, 1), (1, -1), (1, 1)]
_DIAMOND = [*_RING, (0, -2), (-2, 0), (0, 2), (2, 0)]
_BEHIND = [(0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0)]
_FAR_BEHIND = [(-1, -2), (-2, -1), (-2, 1)]
_IMPOSSIBLE = -30.0
_OFFSET = FEATURE_ZERO / 2**FEATURE_BITS  # the networks learn on features about 0, and the first bias allows for that


class Design(NamedTuple):
    shape_taps: Taps
    error_taps: Taps
    habits: int
    hidden: tuple[int, ...]


DESIGNS = {
    "default": [
        Design(_RING, _BEHIND[:4], 16, (32,)),
        Design(_RING, [(0, 0), *_RING, *_BEHIND[4:], (-1, -2)], 16, (64, 32)),
        Design(_DIAMOND, [(0, 0), *_DIAMOND, *_FAR_BEHIND], HABITS, (64, 64)),
    ],
    "fast": [
        Design(_CROSS, _BEHIND[:2], 0, (16,)),
        Design(_CROSS, [(0, 0), *_BEHIND[:5]], 0, (32,)),
        Design(_RING, [(0, 0), *_RING, (0, -2)], 16, (32, 32)),
    ],
}


def chances() -> np.ndarray:
    return np.rint(MOST_CHANCE * np.exp(-np.arange(LARGEST_LOGIT + 1) / 2**LOGIT_BITS)).clip(1).astype(np.int32)


class LayerNetwork(nn.Module):
    """The network of one layer of the ending."""

    def __init__(self, layer: int, design: Design) -> None:
        super().__init__()
        self.layer, self.design = layer, design
        self.inputs = QUAD * (len(design.shape_taps) + len(design.error_taps)) + TRAITS + design.habits
        widths = [self.inputs, *design.hidden, OUTPUTS]
        self.matrices = nn.ParameterList(torch.randn(shape) / math.sqrt(2 * shape[0]) for shape in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])
        self.matrices[-1].data *= 0.1

    @classmethod
    def of(cls, weights: EndingWeights, layer: int) -> Self:
        prefix = f"ending.{layer}"
        shapes, errors = ([(y, x) for y, x in weights.tensors[f"{prefix}.{name}"].tolist()] for name in TAPS)
        stored = stored_layers(weights.tensors, prefix)
        inputs, *hidden = (len(each.weight) for each in stored)
        network = cls(layer, Design(shapes, errors, inputs - QUAD * len(shapes + errors) - TRAITS, tuple(hidden)))
        for depth, (weight, bias) in enumerate(to_floats(stored, network._forms())):
            network.matrices[depth].data = weight
            network.biases[depth].data = bias if depth else bias + _OFFSET * weight.sum(0)
        return network

    def forward(self, features: Tensor) -> Tensor:
        values = features / 2**FEATURE_BITS - _OFFSET
        for depth, (matrix, bias, form) in enumerate(zip(self.matrices, self.biases, self._forms(), strict=True)):
            values = torch.addmm(bias, to_bytes(values) if depth else values, as_stored(matrix, form))
        return values

    def bits(self, examples: Tensor) -> Tensor:
        """The mean cost of rows of features, choices and outcomes, as the kernels code them."""
        with torch.autocast(examples.device.type, torch.bfloat16, enabled=has_fast_bfloat16(examples.device)):
            logits = self(examples[:, :-2].float()).float()
        choices, outcomes = examples[:, -2].long(), examples[:, -1].long()
        nats, screened = logits.new_zeros(()), radius_of(self.layer) > 0
        if screened:
            busy = outcomes != 0
            nats = nn.functional.binary_cross_entropy_with_logits(logits[:, ANY_OUTPUT], busy.float(), reduction="sum")
            logits, choices, outcomes = logits[busy], choices[busy], outcomes[busy]
        shifts = CHOICE_BITS * torch.arange(MEMBERS, device=examples.device)[:, None]
        choices, earlier, symbols = choices >> shifts, outcomes & (1 << shifts) - 1, outcomes >> shifts & 3
        nodes = torch.stack([0 * symbols[0], 1 + symbols[0], 4 + 3 * symbols[0] + symbols[1]])
        below, above = logits.T.gather(0, torch.cat([2 * nodes, 2 * nodes + 1])).chunk(2)
        within = _IMPOSSIBLE * (screened & (earlier == 0) & (choices >> CHOICE_BITS == 0) & (choices != 0))
        options = [
            within,
            below.where(choices & BELOW != 0, _IMPOSSIBLE),
            above.where(choices & ABOVE != 0, _IMPOSSIBLE),
        ]
        nats = nats - torch.stack(options).log_softmax(0).gather(0, symbols[None]).sum()
        return nats / (len(examples) * math.log(2))

    def tensors(self) -> dict[str, np.ndarray]:
        prefix, forms = f"ending.{self.layer}", self._forms()
        first = as_stored(self.matrices[0], forms[0])
        layers = [
            (self.matrices[0], self.biases[0] - _OFFSET * first.sum(0)),
            *zip(self.matrices[1:], self.biases[1:], strict=True),
        ]
        taps = {f"{prefix}.{name}": np.array(getattr(self.design, name), np.int32) for name in TAPS}
        return to_integers(prefix, layers, forms) | taps

    def _forms(self) -> list[Form]:
        bits = [FEATURE_BITS, *[BYTE_BITS] * len(self.design.hidden), LOGIT_BITS]
        return [Form(*pair, takes_bytes=True) for pair in pairwise(bits)]
