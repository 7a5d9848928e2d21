"""Quicker ways through a decoder's convolutions, for the batches that ranking makes. They differ only by rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from codec.networks.task import Task

_MOST_WASTE = 64  # outputs along a row of the map, for each tap that reaches them
_KEPT_BYTES = 1 << 24
_LARGEST_BAND = 1 << 20


@dataclass(frozen=True)
class _Coalitions:
    stand_in: Tensor
    samples: np.ndarray
    present: Tensor


class Shortcuts(TorchFunctionMode):
    """Replaces two kinds of call while a task's decoder runs."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task = task
        self._coalitions: _Coalitions | None = None
        # What is worked out once for a weight. The weight is held too, so that no other can take over its id.
        self._first: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}
        self._bands: dict[tuple[Any, ...], tuple[Tensor, Tensor, Tensor | None]] = {}

    def stand_in(self, samples: np.ndarray, present: Tensor) -> Tensor:
        """To be decoded in place of masked latents. Only a convolution can read it; to anything else it is NaN."""
        shape = (present.shape[:2].numel(), *self._task.latents.shape[1:])
        self._coalitions = _Coalitions(present.new_full((), torch.nan).expand(shape), samples, present)
        return self._coalitions.stand_in

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and self._coalitions and args[0] is self._coalitions.stand_in:
            return self._sum_of_responses(self._coalitions, *args[1:6])
        if func is torch.conv_transpose2d and len(args) == 8 and _is_thin(*args):
            apart = args[1].shape[2:] == args[3] and not any(args[4])
            return _transposed_by_places(*args[:3]) if apart else self._transposed_by_rows(*args[:5])
        return func(*args, **kwargs or {})

    def _sum_of_responses(self, coalitions: _Coalitions, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
        """The first layer is linear. So each channel goes through it once, and a coalition is a sum of responses."""
        task, key = self._task, id(weight)
        if key not in self._first:
            empty = torch.conv2d(task.baseline.expand(task.latents[:1].shape), weight, bias, *geometry)
            few = empty.nbytes * task.samples * task.channels <= _KEPT_BYTES
            kept = self._responses(np.arange(task.samples), weight, geometry) if few else None
            self._first[key] = weight, empty.permute(0, 2, 3, 1).contiguous(), kept
        _, empty, responses = self._first[key]
        samples = coalitions.samples
        if responses is None:
            distinct, samples = np.unique(samples, return_inverse=True)
            responses = self._responses(distinct, weight, geometry)
        sums = torch.baddbmm(empty.flatten(), coalitions.present, responses.index_select(0, torch.from_numpy(samples)))
        return sums.view(-1, *empty.shape[1:]).permute(0, 3, 1, 2)

    def _responses(self, samples: np.ndarray, weight: Tensor, geometry: Any) -> Tensor:
        """(samples, channels, the layer's outputs with their features last)"""
        changes = self._task.latents_of(samples) - self._task.baseline
        patches = functional.unfold(changes, weight.shape[2:], *reversed(geometry)).unflatten(1, (weight.shape[1], -1))
        return (patches.mT @ weight.flatten(2).permute(1, 2, 0)).flatten(2)

    def _transposed_by_rows(self, maps: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, pad: Any) -> Tensor:
        """One matrix product, from each few rows of the map to the rows that they make."""
        (count, _, height, width), outputs, reach = maps.shape, weight.shape[1], weight.shape[2] // stride[0]
        key = id(weight), width, maps.dtype
        if key not in self._bands:
            units = torch.eye(width * len(weight)).view(-1, 1, width, len(weight)).permute(0, 3, 1, 2).to(weight)
            taps = torch.conv_transpose2d(units, weight, None, stride, (0, pad[1])).permute(0, 2, 3, 1)
            band = taps.reshape(len(units), reach, -1).flip(1).permute(2, 1, 0).flatten(1).contiguous()
            band = band.to(maps.dtype)
            self._bands[key] = weight, band, None if bias is None else bias.repeat(len(band) // outputs)
        _, band, biases = self._bands[key]
        rows = maps.permute(0, 2, 3, 1).flatten(2)
        if reach > 1:
            windows = rows.new_empty(count, height + reach - 1, reach, rows.shape[2])
            windows[:, : reach - 1] = windows[:, height:] = 0
            for place in range(reach):
                windows[:, reach - 1 - place : reach - 1 - place + height, place] = rows
            rows = windows.flatten(2)
        result = functional.linear(rows, band, biases).view(count, (height + reach - 1) * stride[0], -1, outputs)
        return result[:, pad[0] : result.shape[1] - pad[0]].permute(0, 3, 1, 2)


def _transposed_by_places(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Where kernels do not overlap, each place of the map makes its own block."""
    (count, _, height, _), (_, outputs, tall, wide) = maps.shape, weight.shape
    biases = None if bias is None else bias.expand(tall * wide, -1).flatten()
    blocks = functional.linear(maps.permute(0, 2, 3, 1), weight.permute(2, 3, 1, 0).flatten(0, 2), biases)
    return (
        blocks.unflatten(3, (tall, -1)).transpose(2, 3).reshape(count, height * tall, -1, outputs).permute(0, 3, 1, 2)
    )


def _is_thin(maps: Tensor, weight: Tensor, _: Any, stride: Any, pad: Any, extra: Any, groups: int, gaps: Any) -> bool:
    """Whether a transposed convolution has narrow maps and few outputs, which leave torch's own kernel half idle."""
    if not isinstance(stride, tuple) or not isinstance(pad, tuple) or (extra, groups, gaps) != ((0, 0), 1, (1, 1)):
        return False
    (inputs, outputs, tall, wide), width = weight.shape, maps.shape[-1]
    row = stride[1] * width * outputs
    return not tall % stride[0] and row <= _MOST_WASTE * wide and row * tall * width * inputs <= _LARGEST_BAND
