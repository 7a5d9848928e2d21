"""Cutting channels out of single layers, in place."""

from typing import Any

import torch
from torch import Tensor, nn

WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
    *(nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d),
)


def channels_last(layer: nn.Module, tensor: Tensor) -> Tensor:
    """A view of a layer's input or output."""
    return tensor if isinstance(layer, nn.Linear) else tensor.movedim(1, -1)


def widths(layer: Any) -> tuple[int, int]:
    """Inputs and outputs of a weighted layer."""
    dense = isinstance(layer, nn.Linear)
    return (layer.in_features, layer.out_features) if dense else (layer.in_channels, layer.out_channels)


def is_pointwise(layer: Any) -> bool:
    """Whether a convolution only mixes the channels at each place, into as many."""
    plain = {*layer.kernel_size, *layer.stride} == {1} and (isinstance(layer.padding, str) or not any(layer.padding))
    return plain and layer.in_channels == layer.out_channels


def _input_axis(layer: nn.Module) -> int:
    return 0 if getattr(layer, "transposed", False) else 1


def replace(layer: nn.Module, name: str, tensor: Tensor) -> None:
    old = getattr(layer, name)
    tensor = tensor.detach().to(old).clone(memory_format=torch.contiguous_format)
    setattr(layer, name, nn.Parameter(tensor, old.requires_grad) if isinstance(old, nn.Parameter) else tensor)


def by_inputs(layer: Any) -> Tensor:
    """A view of a layer's weight as (inputs, outputs, ...)."""
    return layer.weight.detach().movedim(_input_axis(layer), 0)


def by_outputs(layer: Any) -> Tensor:
    """A view of a layer's weight as (outputs, inputs, ...)."""
    return by_inputs(layer).transpose(0, 1)


def set_weights(layer: Any, weight: Tensor, bias: Tensor | None = None) -> None:
    """`weight` is (inputs, outputs, ...), of any new widths. A layer without a bias is given none."""
    replace(layer, "weight", weight.movedim(0, _input_axis(layer)))
    if bias is not None and layer.bias is not None:
        replace(layer, "bias", bias)
    kind = "features" if isinstance(layer, nn.Linear) else "channels"
    setattr(layer, f"in_{kind}", weight.shape[0])
    setattr(layer, f"out_{kind}", weight.shape[1])


def bias_of(layer: Any) -> Tensor:
    return layer.weight.new_zeros(widths(layer)[1]) if layer.bias is None else layer.bias.detach()


def cut_outputs(layer: Any, keep: Tensor) -> None:
    set_weights(layer, by_inputs(layer)[:, keep], bias_of(layer)[keep])


def cut_inputs(layer: Any, dropped: Tensor, levels: Tensor) -> Tensor:
    """Remove the `dropped` columns, which are always at their `levels`. Returns their effect, (outputs, ...)."""
    weight = by_inputs(layer)
    set_weights(layer, weight[~dropped])
    return torch.tensordot(levels[dropped].to(weight), weight[dropped], dims=1)


def make_identity(layer: Any, width: int, bias: Tensor | None = None) -> None:
    weight = torch.eye(width).reshape(width, width, *layer.kernel_size)
    set_weights(layer, weight, torch.zeros(width) if bias is None else bias)


def cut_through(layer: Any, keep: Tensor) -> None:
    """Narrow a layer that treats each channel by itself, if it has anything to narrow."""
    if isinstance(layer, nn.Unflatten) and layer.dim == 1 and layer.unflattened_size[0] == len(keep):
        layer.unflattened_size = (int(keep.sum()), *layer.unflattened_size[1:])
    count = "num_features" if isinstance(layer, _NORMS) else "num_parameters" if isinstance(layer, nn.PReLU) else ""
    if getattr(layer, count, None) == len(keep):
        setattr(layer, count, int(keep.sum()))
        for name in ("weight", "bias", "running_mean", "running_var"):
            if getattr(layer, name, None) is not None:
                replace(layer, name, getattr(layer, name)[keep])
