"""What the dropped channels, which are constant, used to add to the layer that read them."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from codec.networks.pruning.layers import bias_of, by_inputs, channels_last, make_identity, set_weights


@dataclass(frozen=True)
class Remainder:
    """A forward hook that adds what a bias cannot: padding and strides make a constant's effect vary over space."""

    ghost: nn.Module
    """Like the layer, but for one input that is 1 everywhere."""
    frame: tuple[int, ...]
    """The padding that the layer's input already has, as `pad` counts it."""

    def __call__(self, layer: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor:
        ones = torch.ones_like(channels_last(layer, args[0])[..., :1])
        if not isinstance(layer, nn.Linear):
            ones = nn.functional.pad(ones.movedim(-1, 1), [-width for width in self.frame])
            ones = nn.functional.pad(ones, self.frame)
        return output + self.ghost.to(output)(ones, *args[1:])


def absorb(layer: Any, effect: Tensor, frame: tuple[int, ...] = ()) -> Remainder:
    """Add the usual size of `effect`, (outputs, ...), to the layer's bias. Returns a hook that would add the rest."""
    shift = effect.reshape(len(effect), -1).sum(1)
    if getattr(layer, "transposed", False):
        shift = shift / math.prod(layer.stride)
    ghost = copy.deepcopy(layer).requires_grad_(False)
    ghost._forward_hooks.clear()
    set_weights(ghost, effect[None], -shift)
    set_weights(layer, by_inputs(layer), bias_of(layer) + shift.to(layer.weight))
    return Remainder(ghost, frame)


def frame_of(taken: Tensor) -> tuple[int, ...]:
    """The border of zeros around constant columns, (..., columns), as `pad` counts it."""
    places = taken.ne(0).any(-1).nonzero()
    if not len(places):
        return ()
    ends = zip(places.amin(0).tolist(), places.amax(0).tolist(), taken.shape, strict=False)
    return tuple(width for first, last, size in reversed(list(ends)) for width in (first, size - 1 - last))


def fold_forward(pointwise: Any, offset: Tensor, layer: Any) -> Tensor:
    """Narrow the link from `pointwise`, whose inputs are already cut, to `layer`. Returns the effect that is left.

    `offset` is what `pointwise` adds beyond its bias. Its matrix moves into `layer`, and it keeps as much of its shift
    as the narrower link can carry, since that part then stops at the padding just as it did.
    """
    matrix, kernels = by_inputs(pointwise).flatten(1).cpu().double(), by_inputs(layer).cpu().double()
    folded = torch.tensordot(matrix, kernels, dims=1)
    effect = torch.tensordot((bias_of(pointwise) + offset.flatten()).cpu().double(), kernels, dims=1)
    shift = effect.flatten() @ torch.linalg.pinv(folded.flatten(1), rtol=1e-3) * (pointwise.bias is not None)
    make_identity(pointwise, len(matrix), shift)
    set_weights(layer, folded)
    return effect - torch.tensordot(shift, folded, dims=1)
