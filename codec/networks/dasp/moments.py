"""The mean and variance of each layer's output, for inputs that are independent Gaussians."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from codec.networks.dasp.tape import Slot, Step, unsupported


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor


Slots = Mapping[int, Moments]
Rule = Callable[[Slots], Moments]

_WEIGHTED = {"linear", "matmul", "mm", *(f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3))}
_SUMS = {"add", "sub", "rsub"}
_SCALINGS = {"batch_norm", "div", "dropout", "dropout1d", "dropout2d", "dropout3d", "mul", "neg"}
_MOVES = {
    *("T", "cat", "chunk", "clone", "concat", "contiguous", "detach", "double", "expand", "flatten", "flip", "float"),
    *("getitem", "interpolate", "mT", "movedim", "pad", "permute", "pixel_shuffle", "pixel_unshuffle", "repeat"),
    *("repeat_interleave", "reshape", "split", "squeeze", "stack", "t", "to", "transpose", "unflatten", "unsqueeze"),
    "view",
}
_RECTIFIERS = {"relu", "leaky_relu", "prelu"}
_POINTWISE = {
    *("abs", "celu", "clamp", "clip", "cos", "elu", "exp", "expm1", "gelu", "hardsigmoid", "hardswish", "hardtanh"),
    *("log_sigmoid", "mish", "relu6", "selu", "sigmoid", "silu", "sin", "softplus", "softsign", "square", "tanh"),
}
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


def is_affine(step: Step) -> bool:
    """Whether the step is an affine function of its slots."""
    if step.name in _SUMS or step.name in ("cat", "concat", "stack"):
        return True
    if step.name == "mul":
        return len(step.sources) == 1
    rounds = step.kwargs.get("rounding_mode") or step.kwargs.get("training")
    return step.name in _WEIGHTED | _SCALINGS | _MOVES and _only_first(step) and not rounds


def _only_first(step: Step) -> bool:
    return len(step.sources) == 1 and isinstance(step.argument(0, "input"), Slot)


def rule_for(step: Step) -> Rule:
    if is_affine(step):
        variance = _affine_variance(step)
        return lambda slots: Moments(step.run(lambda slot: slots[slot].mean), variance(slots))
    if step.name == "mul" and len(set(step.sources)) == 2:
        return lambda slots: _product(*(slots[slot] for slot in step.sources))
    if step.name in _RECTIFIERS and _only_first(step):
        return lambda slots: _rectified(step, *slots[step.sources[0]])
    if step.name == "mul" or (step.name in _POINTWISE and _only_first(step)):
        return lambda slots: _integrated(step, *slots[step.sources[0]])
    raise unsupported(step.name, step.layer)


def _affine_variance(step: Step) -> Callable[[Slots], Tensor]:
    if step.name in _WEIGHTED:
        weight = step.argument(1, "weight", step.kwargs.get("other"))
        args = (Slot(step.sources[0]), weight.square(), *([None, *step.args[3:]] if len(step.args) > 2 else []))
        kwargs = {key: value for key, value in step.kwargs.items() if key not in ("input", "weight", "other", "bias")}
        squared = replace(step, args=args, kwargs=kwargs)
        return lambda slots: squared.run(lambda slot: slots[slot].variance)
    if step.name in _MOVES:
        if step.name == "interpolate" and not step.kwargs["mode"].startswith("nearest"):
            raise unsupported(f"{step.kwargs['mode']} interpolation", step.layer)
        moved = replace(step, args=step.args[:3], kwargs=step.kwargs | {"value": None}) if step.name == "pad" else step
        return lambda slots: moved.run(lambda slot: slots[slot].variance, _without_variance)

    gains: dict[int, Tensor] = {}

    def scaled(slots: Slots) -> Tensor:
        """Each element depends on one element of each source, with a slope that a trial finds once."""
        if not gains:
            zero = step.run(lambda slot: torch.zeros_like(slots[slot].mean))
            for source in step.sources:
                one = step.run(lambda slot, source=source: torch.full_like(slots[slot].mean, slot == source))  # type: ignore[misc]
                gains[source] = (one - zero).square()
        first, *rest = (gain * slots[source].variance for source, gain in gains.items())
        return sum(rest, first)

    return scaled


def _without_variance(constant: Any) -> Any:
    return torch.zeros_like(constant) if isinstance(constant, Tensor) and constant.is_floating_point() else constant


def _product(a: Moments, b: Moments) -> Moments:
    return Moments(a.mean * b.mean, a.variance * (b.variance + b.mean.square()) + b.variance * a.mean.square())


def _rectified(step: Step, mean: Tensor, variance: Tensor) -> Moments:
    """In closed form. The variance is taken in units of the input's, where it cannot cancel to noise."""
    deviation = variance.clamp(min=1e-30).sqrt_()
    t = (mean / deviation).clamp_(-6, 6)
    below = torch.erfc(t * math.sqrt(0.5)).mul_(0.5)
    above, density = 1 - below, t.square().mul_(-0.5).exp_().mul_(1 / math.sqrt(2 * math.pi))
    positive_mean = (mean * above).addcmul_(deviation, density)
    shortfall = density.addcmul_(t, below, value=-1)
    share = (t + shortfall).mul_(shortfall).neg_().add_(above).clamp_(min=0)
    if step.name == "relu":
        return Moments(positive_mean, share.mul_(variance))
    # slope x + (1 - slope) relu(x), whose parts have the covariance `above` (Stein's lemma).
    slope = -step.run(lambda _: mean.new_full((1, *mean.shape[1:2], *[1] * (mean.ndim - 2)), -1))
    share = share.mul_((1 - slope) ** 2).addcmul_(above, 2 * slope * (1 - slope)).add_(slope**2)
    return Moments(torch.lerp(positive_mean, mean, slope), share.mul_(variance))


def _integrated(step: Step, mean: Tensor, variance: Tensor) -> Moments:
    """By Gauss-Hermite quadrature, around the value at the mean."""
    deviation, centre = variance.clamp(min=0).sqrt_(), step.run(lambda _: mean)
    first, second = torch.zeros_like(centre), torch.zeros_like(centre)
    for node, weight in zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True):
        point = mean.add(deviation, alpha=node)
        offset = step.run(lambda _, point=point: point) - centre  # type: ignore[misc]
        first.add_(offset, alpha=weight)
        second.addcmul_(offset, offset, value=weight)
    return Moments(centre + first, second.sub_(first.square()).clamp_(min=0))
