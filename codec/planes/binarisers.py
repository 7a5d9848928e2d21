"""From latents between -1 and 1 to integers of a few bits, and back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from codec.errors import CodecError
from codec.planes.kernels.state import MOST_BITS

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Binariser:
    """Evenly spaced levels from -1 to 1. An absent channel is 0, halfway between the ends."""

    bits: int

    def __post_init__(self) -> None:
        if self.bits not in range(1, MOST_BITS + 1):
            raise CodecError(f"a latent takes 1 to {MOST_BITS} bits, not {self.bits}")

    @property
    def _middle(self) -> float:
        return (2**self.bits - 1) / 2

    def to_integers(self, latents: np.ndarray) -> np.ndarray:
        """The nearest level of each latent. The same latents always give the same integers."""
        if np.isnan(latents).any():
            raise CodecError("the encoder's latents hold NaN")
        return np.rint((latents.clip(-1, 1) + 1) * self._middle).astype(np.uint8)

    def to_latents(self, levels: np.ndarray) -> np.ndarray:
        return levels / np.float32(self._middle) - np.float32(1)

    def straight_through(self, latents: Tensor, noise: Tensor | float = 0.5) -> Tensor:
        """Rounded latents that pass gradients as if they were not. Uniform `noise` in [0, 1) rounds without bias."""
        levels = ((latents.detach().clamp(-1, 1) + 1) * self._middle + noise).floor().clamp(max=2 * self._middle)
        return latents + (levels / self._middle - 1 - latents).detach()


@dataclass(frozen=True)
class Sign(Binariser):
    """One bit a latent. In training it is +1 with probability (1 + z) / 2 (Toderici et al., 2016)."""

    bits: int = field(default=1, init=False)


@dataclass(frozen=True)
class BitPlanes(Binariser):
    """Up to eight bits a latent, for encoders that need real values."""

    bits: int = 4
