"""Compression whose channels are ranked by Shapley value, so that one stream can be cut to any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codec.errors import CodecError, CutHeaderError, DamagedStreamError, LimitError
from codec.limits import Limits

if TYPE_CHECKING:
    from codec.decoding import Decoder, decode
    from codec.encoding import encode
    from codec.pruning import prune
    from codec.registry import models
    from codec.shapley.api import rank
    from codec.shapley.ranking import Ranking
    from codec.stream import inspect, truncate
    from codec.width import find_width

# Imported on first use, so that cutting a stream loads neither numpy nor torch.
_HOMES = {
    "Decoder": "decoding",
    "Ranking": "shapley.ranking",
    "decode": "decoding",
    "encode": "encoding",
    "find_width": "width",
    "inspect": "stream",
    "models": "registry",
    "prune": "pruning",
    "rank": "shapley.api",
    "truncate": "stream",
}

__all__ = [
    "CodecError",
    "CutHeaderError",
    "DamagedStreamError",
    "Decoder",
    "LimitError",
    "Limits",
    "Ranking",
    "decode",
    "encode",
    "find_width",
    "inspect",
    "models",
    "prune",
    "rank",
    "truncate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'codec' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"codec.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
