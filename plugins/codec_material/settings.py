"""What a caller may choose about a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from codec import CodecError
from codec_material.side import MAX_CHANNELS

_RANGES: Mapping[str, tuple[Any, float, float]] = {
    "k": (Integral, 1, MAX_CHANNELS),
    "coverage": (Real, 0.01, 1),
    "width": (Integral, 1, MAX_CHANNELS),
    "effort": (Real, 0.001, 100),
    "coarseness": (Real, 0.01, 100),
    "seed": (Integral, 0, 2**32 - 1),
}


@dataclass(frozen=True)
class Settings:
    k: int | None = None
    coverage: float = 0.99
    """Without k: the share of the measured drop in error that the kept channels must recover."""
    width: int | None = None
    """Channels before pruning."""
    effort: float = 1.0
    """Multiplies the number of training steps."""
    coarseness: float = 1.0
    """Multiplies the error that rounding the maps may add. Coarser maps take fewer bytes."""
    hdr: bool | None = None
    """Whether to fit the logarithm. By default, for .btf and .hdr files and for values over 1."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (kind, least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name in ("k", "width"):
                continue
            if not (isinstance(value, kind) and least <= value <= most):
                noun = "a whole number" if kind is Integral else "a number"
                raise CodecError(f"a material's {name} must be {noun} from {least} to {most}, not {value!r}")
        if self.hdr not in (None, True, False):
            raise CodecError(f"hdr must be True, False or None, not {self.hdr!r}")
        if self.k and self.width and self.k > self.width:
            raise CodecError(f"k={self.k} channels cannot be kept from a width of {self.width}")

    @property
    def starting_width(self) -> int:
        return int(self.width or min(max(16, (self.k or 0) * 3 // 2), MAX_CHANNELS))


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("it is neither true nor false")
    return text.lower() == "true"


PARSERS: Mapping[str, Callable[[str], Any]] = {
    "coverage": float,
    "width": int,
    "effort": float,
    "coarseness": float,
    "hdr": _truth,
    "seed": int,
}
