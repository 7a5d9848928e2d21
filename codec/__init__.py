"""Compression whose channels are ranked by Shapley value, so that one stream can be cut to any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codec.errors import CodecError, CodecWarning, CutHeaderError, DamagedStreamError, LimitError
from codec.limits import Limits
from codec.support import forks as _forks  # noqa: F401 (it must guard the first lazy import)

if TYPE_CHECKING:
    from codec.datasets import StreamDataset
    from codec.decoding import Decoder, decode
    from codec.encoding import encode
    from codec.networks.pruning import prune
    from codec.networks.rank import rank
    from codec.networks.width import find_width
    from codec.registry import models
    from codec.shapley.ranking import Ranking
    from codec.stream import inspect, truncate

# Imported on first use, so that cutting a stream loads neither numpy nor torch.
_HOMES = {
    "Decoder": "decoding",
    "Ranking": "shapley.ranking",
    "StreamDataset": "datasets",
    "decode": "decoding",
    "encode": "encoding",
    "find_width": "networks.width",
    "inspect": "stream",
    "models": "registry",
    "prune": "networks.pruning",
    "rank": "networks.rank",
    "truncate": "stream",
}

__all__ = [
    "CodecError",
    "CodecWarning",
    "CutHeaderError",
    "DamagedStreamError",
    "Decoder",
    "LimitError",
    "Limits",
    "Ranking",
    "StreamDataset",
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
