"""Cutting channels out of single layers, in place."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
    *(nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d),
)


@dataclass(frozen=True)
class ConstantChannel:
    """A decoder's forward pre-hook, which inserts a channel that is `level` everywhere."""

    position: int
    level: float

    def __call__(self, decoder: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        latents, *rest = args
        constant = torch.full_like(latents[:, :1], self.level)
        return torch.cat([latents[:, : self.position], constant, latents[:, self.position :]], dim=1), *rest


def channels_last(layer: nn.Module, tensor: Tensor) -> Tensor:
    """A view of a layer's input or output."""
    return tensor if isinstance(layer, nn.Linear) else tensor.movedim(1, -1)


def widths(layer: Any) -> tuple[int, int]:
    """Inputs and outputs of a weighted layer."""
    dense = isinstance(layer, nn.Linear)
    return (layer.in_features, layer.out_features) if dense else (layer.in_channels, layer.out_channels)


def _input_axis(layer: nn.Module) -> int:
    return 0 if getattr(layer, "transposed", False) else 1


def _replace(layer: nn.Module, name: str, tensor: Tensor) -> None:
    old = getattr(layer, name)
    trained = isinstance(old, nn.Parameter | None)
    tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    setattr(layer, name, nn.Parameter(tensor, old is None or old.requires_grad) if trained else tensor)


def cut_outputs(layer: Any, keep: Tensor) -> None:
    axis = 1 - _input_axis(layer)
    _replace(layer, "weight", layer.weight.movedim(axis, 0)[keep].movedim(0, axis))
    if layer.bias is not None:
        _replace(layer, "bias", layer.bias[keep])
    setattr(layer, "out_features" if isinstance(layer, nn.Linear) else "out_channels", int(keep.sum()))


def cut_inputs(layer: Any, dropped: Tensor, levels: Tensor, spare: Tensor) -> None:
    """Remove the `dropped` columns, which are always at their `levels`.

    What they gave moves into the `spare` columns, which stay, or into the bias if there are none.
    """
    axis, keep = _input_axis(layer), ~dropped | spare
    weight = layer.weight.detach().movedim(axis, 0).clone()
    effect = torch.tensordot(levels[~keep], weight[~keep], dims=1)
    if effect.any() and spare.any():
        column = int((levels.abs().cpu() * spare).argmax())
        weight[column] += effect / levels[column]
    elif effect.any():
        shift = effect.reshape(len(effect), -1).sum(1)
        _replace(layer, "bias", shift if layer.bias is None else layer.bias + shift)
    _replace(layer, "weight", weight[keep].movedim(0, axis))
    setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", int(keep.sum()))


def cut_through(layer: Any, keep: Tensor) -> None:
    """Narrow a layer that treats each channel by itself, if it has anything to narrow."""
    if isinstance(layer, nn.Unflatten) and layer.dim == 1 and layer.unflattened_size[0] == len(keep):
        layer.unflattened_size = (int(keep.sum()), *layer.unflattened_size[1:])
    count = "num_features" if isinstance(layer, _NORMS) else "num_parameters" if isinstance(layer, nn.PReLU) else ""
    if getattr(layer, count, None) == len(keep):
        setattr(layer, count, int(keep.sum()))
        for name in ("weight", "bias", "running_mean", "running_var"):
            if getattr(layer, name, None) is not None:
                _replace(layer, name, getattr(layer, name)[keep])
