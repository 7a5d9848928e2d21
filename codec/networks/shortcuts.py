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
            return self._transposed_by_rows(*args[:5])
        return func(*args, **kwargs or {})

    def _sum_of_responses(self, coalitions: _Coalitions, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
        """The first layer is linear. So each channel goes through it once, and a coalition is a sum of responses."""
        samples, places = np.unique(coalitions.samples, return_inverse=True)
        latents, baseline = self._task.latents_of(samples), self._task.baseline
        empty = torch.conv2d(baseline.expand(latents[:1].shape), weight, bias, *geometry).permute(0, 2, 3, 1)
        patches = functional.unfold(latents - baseline, weight.shape[2:], *reversed(geometry))
        responses = (patches.unflatten(1, (weight.shape[1], -1)).mT @ weight.flatten(2).permute(1, 2, 0)).flatten(2)
        sums = torch.baddbmm(empty.flatten(), coalitions.present, responses.index_select(0, torch.from_numpy(places)))
        return sums.view(-1, *empty.shape[1:]).permute(0, 3, 1, 2)

    def _transposed_by_rows(self, maps: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, pad: Any) -> Tensor:
        """One matrix product, from each few rows of the map to the rows that they make."""
        (count, _, height, width), outputs, reach = maps.shape, weight.shape[1], weight.shape[2] // stride[0]
        key = id(weight), width, maps.dtype
        if key not in self._bands:
            units = torch.eye(width * len(weight)).view(-1, 1, width, len(weight)).permute(0, 3, 1, 2).to(weight)
            taps = torch.conv_transpose2d(units, weight, None, stride, (0, pad[1])).permute(0, 2, 3, 1)
            band = taps.reshape(len(units), reach, -1).flip(1).permute(2, 1, 0).flatten(1).contiguous()
            self._bands[key] = weight, band, None if bias is None else bias.repeat(len(band) // outputs)
        _, band, biases = self._bands[key]  # the weight is held, so that no other can take over its id
        rows = maps.permute(0, 2, 3, 1).flatten(2)
        if reach > 1:
            rows = functional.pad(rows, (0, 0, reach - 1, reach - 1)).unfold(1, reach, 1).mT.flatten(2).contiguous()
        result = functional.linear(rows, band, biases).view(count, (height + reach - 1) * stride[0], -1, outputs)
        return result[:, pad[0] : result.shape[1] - pad[0]].permute(0, 3, 1, 2)


def _is_thin(maps: Tensor, weight: Tensor, _: Any, stride: Any, pad: Any, extra: Any, groups: int, gaps: Any) -> bool:
    """Whether a transposed convolution has narrow maps and few outputs, which leave torch's own kernel half idle."""
    if not isinstance(stride, tuple) or not isinstance(pad, tuple) or (extra, groups, gaps) != ((0, 0), 1, (1, 1)):
        return False
    (inputs, outputs, tall, wide), width = weight.shape, maps.shape[-1]
    row = stride[1] * width * outputs
    return not tall % stride[0] and row <= _MOST_WASTE * wide and row * tall * width * inputs <= _LARGEST_BAND
