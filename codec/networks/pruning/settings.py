"""What a user's own modules remember of the latents' width, beside their layers: attributes, and a configuration."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from codec.networks.modules import is_torchs
from codec.networks.pruning.layers import WEIGHTED

_OF_LATENTS = re.compile(
    r"(\w*_)?(n?z|latents?|bottleneck|code)_?(dims?|size|ch|channels|width|features|shape|mean|std)?", re.IGNORECASE
)
_MOST_TRIED_ALONE = 8


class Setting(NamedTuple):
    module: nn.Module
    name: str
    narrow: Any


def _narrowed(value: Any, channels: int, kept: list[int]) -> Any:
    """A number of channels, a shape that holds it, or one number for each channel, after the cut. Otherwise None."""
    if type(value) is int:
        return {channels: len(kept), 2 * channels: 2 * len(kept)}.get(value)
    if isinstance(value, Tensor) and value.numel() == channels and channels in value.shape:
        narrow = value.detach().index_select(value.shape.index(channels), torch.tensor(kept, device=value.device))
        return nn.Parameter(narrow, value.requires_grad) if isinstance(value, nn.Parameter) else narrow
    if type(value) in (tuple, list, torch.Size):
        if len(value) == channels and all(isinstance(each, float) for each in value):
            return type(value)(value[channel] for channel in kept)
        if all(type(each) is int for each in value) and value.count(channels) == 1:
            return type(value)(len(kept) if each == channels else each for each in value)
    return None


def guesses(network: nn.Module, channels: int, kept: list[int]) -> list[list[Setting]]:
    """The sets of attributes that may have to change, likeliest first. A hidden layer could be as wide by chance."""
    found = [
        Setting(module, name, narrow)
        for module in network.modules()
        if not is_torchs(module) and not isinstance(module, WEIGHTED)
        for name, value in (vars(module) | module._parameters | module._buffers).items()
        if (narrow := _narrowed(value, channels, kept)) is not None
    ]
    named = [each for each in found if _OF_LATENTS.fullmatch(each.name)]
    others = [each for each in found if not _OF_LATENTS.fullmatch(each.name)]
    alone = [[*named, each] for each in others[:_MOST_TRIED_ALONE]]
    return [named, *alone, *[found] * (len(others) > 1), *[[]] * bool(named)]


@contextmanager
def changing(settings: list[Setting]) -> Iterator[None]:
    before = [each._replace(narrow=getattr(each.module, each.name)) for each in settings]
    change(settings)
    try:
        yield
    finally:
        change(before)


def change(settings: list[Setting]) -> None:
    for module, name, value in settings:
        setattr(module, name, value)


def update_configuration(module: Any, channels: int, kept: list[int]) -> None:
    """A model of diffusers is rebuilt from its configuration when it is loaded."""
    if not hasattr(module, "register_to_config"):
        return
    config = module.config
    narrow = {name: _narrowed(value, channels, kept) for name, value in config.items() if _OF_LATENTS.fullmatch(name)}
    changes = {name: value for name, value in narrow.items() if value is not None}
    defaults = [name for name in config.get("_use_default_values", ()) if name not in changes]
    module.register_to_config(**changes, _use_default_values=defaults)
