"""Finds the layers that some channels touch, by changing those channels and watching what else changes."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from codec.errors import CodecError
from codec.networks.modules import FixedNoise, Network, call, evaluating, module_of
from codec.networks.outputs import tensors_in
from codec.networks.pruning.layers import WEIGHTED, channels_last


class Run:
    """One pass through a network, with what each layer took and what each weighted layer gave."""

    def __init__(
        self,
        network: Network,
        first: Tensor,
        inputs: Mapping[int | str, Tensor],
        *,
        noise: float = 0.5,
        sampling: bool = False,
        substitute: Callable[[str, int], Tensor] | None = None,
    ) -> None:
        """`noise` stands for every random number. `substitute(name, call)` replaces each weighted layer's output."""
        self.module, self.first, self.inputs = module_of(network), first, inputs
        self._again = partial(Run, network, inputs=inputs, noise=noise, sampling=sampling)
        self.taken: dict[str, list[Tensor]] = defaultdict(list)
        self.given: dict[str, list[Tensor]] = defaultdict(list)

        def before(name: str, layer: nn.Module, args: tuple[Any, ...]) -> None:
            if args and isinstance(args[0], Tensor) and args[0].ndim > 1:
                self.taken[name].append(args[0].clone())

        def after(name: str, layer: nn.Module, args: Any, output: Tensor) -> Tensor | None:
            self.given[name].append(output.clone())
            return substitute(name, len(self.given[name]) - 1) if substitute else None

        with evaluating(network, sampling=sampling), FixedNoise(noise), ExitStack() as hooks:
            for name, layer in self.module.named_modules():
                if isinstance(layer, WEIGHTED):
                    hooks.enter_context(layer.register_forward_hook(partial(after, name)))
                if isinstance(layer, WEIGHTED) or not any(layer.children()):
                    hooks.enter_context(layer.register_forward_pre_hook(partial(before, name)))
            self.output = call(network, first.clone(), {key: value.clone() for key, value in inputs.items()})
            self.outputs = tensors_in(self.output)

    def layer(self, name: str) -> Any:
        return self.module.get_submodule(name)

    def results(self, but: Container[str] = ()) -> list[Tensor]:
        """The outputs, and those of the weighted layers: a saturated output could hide a difference."""
        return [*self.outputs, *(each for name, outputs in self.given.items() if name not in but for each in outputs)]

    def input_of(self, name: str) -> Tensor:
        """What a layer took for the first sample, with its columns last."""
        return channels_last(self.layer(name), self.taken[name][0])[0]

    def typical_input(self, name: str) -> Tensor:
        """What each column of a layer took at the centre of the first sample, far from any padding."""
        taken = self.input_of(name)
        return taken[tuple(size // 2 for size in taken.shape[:-1])]

    def held(self, first: Tensor, nudged: str | None = None, columns: Any = None) -> "Run":
        """A run on `first` with each weighted layer's output as it was, but for `columns` of the layer `nudged`."""

        def substitute(name: str, call: int) -> Tensor:
            output = self.given[name][call].clone()
            if name == nudged:
                view = channels_last(self.layer(name), output)
                signs = 2 * torch.randint_like(view[..., columns], 2) - 1
                view[..., columns] += 3 * (1 + output.abs().max()) * signs
            return output

        return self._again(first, substitute=substitute)

    def reached_in(self, other: "Run") -> dict[str, Tensor]:
        """Which columns of each layer's input are different in `other`."""
        reached = {}
        for name, before in self.taken.items():
            pairs = zip(before, other.taken[name], strict=True)
            changes = [channels_last(self.layer(name), differ(*pair)) for pair in pairs]
            if changed := [change.flatten(0, -2).any(0) for change in changes if change.any()]:
                reached[name] = changed[0].cpu()
        return reached

    def directly_feeds(self, giver: str, taker: str) -> bool:
        """Whether one plain convolution takes just what another gives."""
        layers = self.layer(giver), self.layer(taker)
        if giver == taker or not all(isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) for layer in layers):
            return False
        given, taken = self.given[giver], self.taken[taker]
        return all(layer.groups == 1 for layer in layers) and len(given) == len(taken) == 1 and given[0].equal(taken[0])


def differ(a: Tensor, b: Tensor) -> Tensor:
    return ~torch.isclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True)


def agree(first: Sequence[Tensor], second: Sequence[Tensor], outliers: float = 0) -> bool:
    """Whether two lists of tensors are equal but for rounding, and for a share of `outliers`."""

    def close(a: Tensor, b: Tensor) -> bool:
        precision = torch.finfo(b.dtype).eps if b.is_floating_point() else 0
        # CUDA convolutions round to ten bits by default.
        slack = max(8 * precision, 1e-2 if b.is_cuda else 1e-4) * float(b.double().nan_to_num(0, 0, 0).abs().max())
        return float(torch.isclose(a, b, rtol=0, atol=slack, equal_nan=True).double().mean()) >= 1 - outliers

    return [a.shape for a in first] == [b.shape for b in second] and all(map(close, first, second))


def cuttable(module: nn.Module, name: str) -> Any:
    layer = module.get_submodule(name)
    if getattr(layer, "groups", 1) != 1:
        raise refusal(f"{describe(module, [name])} is a grouped convolution")
    if not isinstance(layer.weight, nn.Parameter):
        raise refusal(f"the weight of {describe(module, [name])} is computed; remove its parametrisation first")
    return layer


def describe(module: nn.Module, names: Iterable[str]) -> str:
    layers = [f"{name!r} ({type(module.get_submodule(name)).__name__})" for name in names]
    return f"the layer{'s' * (len(layers) > 1)} {', '.join(layers)}" if layers else "no layer"


def refusal(cause: str) -> CodecError:
    return CodecError(f"this bottleneck cannot be pruned: {cause}")
