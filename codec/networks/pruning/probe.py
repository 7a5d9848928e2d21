"""Finds the layers that some channels touch, by changing those channels and watching what else changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from codec.networks.pruning.layers import WEIGHTED, channels_last
from codec.networks.task import call, evaluating


class Run:
    """One pass through a network, with what each layer took and what each weighted layer gave."""

    def __init__(
        self,
        network: nn.Module,
        first: Tensor,
        inputs: Mapping[int | str, Tensor],
        substitute: Callable[[str, int], Tensor] | None = None,
    ) -> None:
        """`substitute(name, call)` replaces the output of each weighted layer."""
        self.network, self.inputs = network, inputs
        self.taken: dict[str, list[Tensor]] = defaultdict(list)
        self.given: dict[str, list[Tensor]] = defaultdict(list)

        def before(name: str, layer: nn.Module, args: tuple[Any, ...]) -> None:
            if args and isinstance(args[0], Tensor) and args[0].ndim > 1:
                self.taken[name].append(args[0].clone())

        def after(name: str, layer: nn.Module, args: Any, output: Tensor) -> Tensor | None:
            self.given[name].append(output.clone())
            return substitute(name, len(self.given[name]) - 1) if substitute else None

        with evaluating(network), ExitStack() as hooks:
            for name, layer in network.named_modules():
                if isinstance(layer, WEIGHTED):
                    hooks.enter_context(layer.register_forward_hook(partial(after, name)))
                if isinstance(layer, WEIGHTED) or not any(layer.children()):
                    hooks.enter_context(layer.register_forward_pre_hook(partial(before, name)))
            output = call(network, first.clone(), {key: value.clone() for key, value in inputs.items()})
        parts = output if isinstance(output, tuple | list) else [output]
        self.outputs = [part for part in parts if isinstance(part, Tensor)]

    def results(self) -> list[Tensor]:
        """The outputs, and those of the weighted layers: a saturated output could hide a difference."""
        return [*self.outputs, *(output for outputs in self.given.values() for output in outputs)]

    def typical_input(self, name: str) -> Tensor:
        """What each column of a layer took at the centre of the first sample, far from any padding."""
        taken = channels_last(self.network.get_submodule(name), self.taken[name][0])[0]
        return taken[tuple(size // 2 for size in taken.shape[:-1])]

    def reach(self, first: Tensor, nudged: str | None = None, columns: Any = None) -> tuple[dict[str, Tensor], bool]:
        """Run on `first` with each weighted layer's output held as it was, but for `columns` of the layer `nudged`.

        Returns which columns of each layer's input changed, and whether the network's output did.
        """

        def held(name: str, call: int) -> Tensor:
            output = self.given[name][call].clone()
            if name == nudged:
                view = channels_last(self.network.get_submodule(name), output)
                view[..., columns] += 3 * (1 + output.abs().max()) * torch.randn_like(view[..., columns])
            return output

        other, reached = Run(self.network, first, self.inputs, held), {}
        for name, before in self.taken.items():
            layer = self.network.get_submodule(name)
            changes = [channels_last(layer, _differ(*pair)) for pair in zip(before, other.taken[name], strict=True)]
            if changed := [change.flatten(0, -2).any(0) for change in changes if change.any()]:
                reached[name] = changed[0].cpu()
        return reached, any(_differ(*pair).any() for pair in zip(self.outputs, other.outputs, strict=True))


def _differ(a: Tensor, b: Tensor) -> Tensor:
    return ~torch.isclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True)


def agree(first: Sequence[Tensor], second: Sequence[Tensor], outliers: float = 0) -> bool:
    """Whether two lists of tensors are equal but for rounding, and for a share of `outliers`."""

    def close(a: Tensor, b: Tensor) -> bool:
        precision = torch.finfo(b.dtype).eps if b.is_floating_point() else 0
        # CUDA convolutions round to ten bits by default.
        slack = max(8 * precision, 1e-2 if b.is_cuda else 3e-5) * float(b.double().nan_to_num().abs().max())
        return float(torch.isclose(a, b, rtol=0, atol=slack, equal_nan=True).double().mean()) >= 1 - outliers

    return [a.shape for a in first] == [b.shape for b in second] and all(map(close, first, second))
