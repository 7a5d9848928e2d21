"""A record of the torch calls that lead from a decoder's latents to its output.

It is taken from a real run, so any Python may surround the calls. What does not depend on the latents, such as weights
and a branch for further inputs, is kept as constants.
"""

from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from codec.errors import CodecError
from codec.networks.modules import module_of

_SHAPE_ONLY = {
    *("__get__", "__len__", "dim", "is_contiguous", "is_floating_point", "numel", "size", "stride"),
    *("empty_like", "full_like", "new_empty", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"),
}


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor that depends on the latents. Slot 0 is the latents."""

    number: int


def _replace(tree: Any, change: Callable[[Any], Any]) -> Any:
    if type(tree) in (list, tuple):
        return type(tree)(_replace(branch, change) for branch in tree)
    if type(tree) is dict:
        return {key: _replace(branch, change) for key, branch in tree.items()}
    return change(tree)


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    sources: tuple[int, ...]
    part: int | None
    """Which of the function's results this is, if it has several."""
    layer: str

    def run(self, value: Callable[[int], Tensor], constant: Callable[[Any], Any] = lambda same: same) -> Tensor:
        args, kwargs = _replace(
            (self.args, self.kwargs), lambda leaf: value(leaf.number) if isinstance(leaf, Slot) else constant(leaf)
        )
        result = self.function(*args, **kwargs)
        return result if self.part is None else result[self.part]

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


def unsupported(name: str, layer: str) -> CodecError:
    return CodecError(f"DASP cannot propagate moments through {name} in {layer}; use the default estimator")


@dataclass(frozen=True)
class Tape:
    steps: Mapping[int, Step]
    """By the slot that each fills, in the order of running."""
    output: int

    def replay(self, latents: Tensor, only: Container[int]) -> dict[int, Tensor]:
        slots = {0: latents}
        for slot, step in self.steps.items():
            if slot in only:
                slots[slot] = step.run(slots.__getitem__)
        return slots


class _Recorder(TorchFunctionMode):
    def __init__(self, latents: Tensor) -> None:
        super().__init__()
        self.steps: dict[int, Step] = {}
        self.slots = {id(latents): 0}
        self.layers = ["the decoder"]
        self._alive = [latents]  # or a new tensor could take over an id

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, sources = kwargs or {}, []
        name = func.__name__
        in_place = name.endswith("_") and not name.endswith("__")

        def mark(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if id(leaf) in self.slots:
                sources.append(self.slots[id(leaf)])
                return Slot(sources[-1])
            return leaf.clone() if in_place else leaf

        marked_args, marked_kwargs = _replace((args, kwargs), mark)
        result = func(*args, **kwargs)
        if name == "__get__" and isinstance(result, Tensor):  # a property, such as T
            name = func.__self__.__name__
        if not sources or name in _SHAPE_ONLY:
            return result
        name = name.strip("_")
        parts = dict(enumerate(result)) if isinstance(result, tuple) else {None: result}
        if not all(isinstance(part, Tensor) for part in parts.values()):
            raise unsupported(name, self.layers[-1])
        if in_place:
            func = getattr(Tensor, name, None) or getattr(nn.functional, name, func)
        marked_kwargs.pop("inplace", None)
        for part, tensor in parts.items():
            slot = self.slots[id(tensor)] = len(self.steps) + 1
            self.steps[slot] = Step(name, func, marked_args, marked_kwargs, tuple(sources), part, self.layers[-1])
            self._alive.append(tensor)
        return result


def record(decoder: Any, run: Callable[[Tensor], Tensor], latents: Tensor) -> Tape:
    """Follow `run(latents)`. `decoder` only lends its layers' names."""
    if isinstance(module_of(decoder), torch.jit.ScriptModule):
        raise unsupported("TorchScript", "the decoder")
    traced = latents.clone()
    recorder = _Recorder(traced)

    def leave(*_: Any) -> None:
        recorder.layers.pop()

    with ExitStack() as hooks:
        for name, module in module_of(decoder).named_modules():
            label = f"the layer {name!r} ({type(module).__name__})" if name else type(module).__name__
            hooks.enter_context(module.register_forward_pre_hook(lambda *_, label=label: recorder.layers.append(label)))
            hooks.enter_context(module.register_forward_hook(leave))
        with recorder:
            output = run(traced)
    if id(output) not in recorder.slots:
        raise CodecError("DASP finds no torch calls that lead from the latents to the decoder's output")

    needed = {recorder.slots[id(output)]}
    for slot, step in reversed(recorder.steps.items()):
        if slot in needed:
            needed.update(step.sources)
    tape = Tape({slot: step for slot, step in recorder.steps.items() if slot in needed}, recorder.slots[id(output)])
    if not torch.allclose(tape.replay(latents, needed)[tape.output], output, 1e-3, 1e-5, equal_nan=True):
        raise unsupported("random numbers, or a change in place to part of a tensor,", "the decoder")
    return tape
