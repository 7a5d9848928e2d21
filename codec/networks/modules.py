"""Running a user's network, which is a module, a method of one, or any function."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Network = Callable[..., Any]
Networks = TypeVar("Networks", bound=tuple[Any, ...])

FAILURES = (RuntimeError, TypeError, ValueError, IndexError, AssertionError)
"""How a network objects to a shape."""

_DRAWS = {"randn", "randn_like", "normal_", "rand", "rand_like", "uniform_"}


def is_owned(network: Any) -> bool:
    """Whether it is a module or a method of one, so that its weights can be reached."""
    return isinstance(network, nn.Module) or isinstance(getattr(network, "__self__", None), nn.Module)


def module_of(network: Any) -> nn.Module:
    """The module that holds a network's weights. A plain function has an empty one."""
    if not is_owned(network):
        return nn.Module()
    return network if isinstance(network, nn.Module) else network.__self__


def joined(*networks: Any) -> nn.ModuleList:
    """The networks' modules, each once."""
    return nn.ModuleList(dict.fromkeys(module_of(network) for network in networks if is_owned(network)))


def is_torchs(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.")


def copied(networks: Networks) -> Networks:
    """Deep copies. Methods of one module become the same methods of one copy."""
    # A VAE often keeps its last KL term as an attribute, and torch copies no tensor that has a history.
    kept = (value for module in joined(*networks).modules() for value in vars(module).values())
    memo = {id(value): value.detach().clone() for value in kept if isinstance(value, Tensor) and not value.is_leaf}
    return copy.deepcopy(networks, memo)


def state_of(network: Any) -> Iterator[Tensor]:
    module = module_of(network)
    return chain(module.parameters(), module.buffers())


def placement(network: Any, otherwise: Tensor) -> tuple[torch.device, torch.dtype]:
    """Where a network computes, and in what type."""
    like = next((tensor for tensor in state_of(network) if tensor.is_floating_point()), otherwise)
    return like.device, like.dtype if like.is_floating_point() else torch.float32


def call(network: Network, first: Tensor, inputs: Mapping[int | str, Tensor]) -> Any:
    """Inputs with a number for a key are positional."""
    named = {key: value for key, value in inputs.items() if isinstance(key, str)}
    return network(first, *(value for key, value in inputs.items() if key not in named), **named)


@contextmanager
def evaluating(network: Any, seed: int = 0, sampling: bool = False) -> Iterator[None]:
    """Evaluation mode without gradients, and a seeded generator. All is put back afterwards.

    If `sampling`, the user's own modules are told that they are in training, since many sample only then.
    """
    modules = list(module_of(network).modules())
    modes = [module.training for module in modules]
    gpus = {tensor.device.index for tensor in state_of(network) if tensor.is_cuda}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=gpus):
            for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                generator.manual_seed(seed)
            for module in modules:
                module.training = sampling and not is_torchs(module)
            yield
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode


def accepts(network: Network, first: Tensor, inputs: Mapping[int | str, Tensor]) -> bool:
    try:
        with evaluating(network):
            call(network, first.clone(), inputs)
    except FAILURES:
        return False
    return True


class FixedNoise(TorchFunctionMode):
    """Every random number is `level`, so that a network that samples can be compared with a narrower one."""

    def __init__(self, level: float) -> None:
        super().__init__()
        self.level = level

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        if name in _DRAWS:
            return result.fill_(self.level)
        if name == "normal":
            given = dict(zip(("mean", "std"), args, strict=False)) | kwargs
            return result.zero_() + given.get("mean", 0) + self.level * given.get("std", 1)
        if name == "bernoulli" and args:
            return result.copy_(args[0] > self.level)
        return result
