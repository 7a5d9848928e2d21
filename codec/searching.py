"""The search for a short start of a stream that is good enough."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from codec.errors import CodecError
from codec.model import Latents

_PSNR_TOLERANCE, _ERROR_TOLERANCE = 1 / 256, 1 / 32  # of the size


@dataclass(frozen=True)
class Goal(ABC):
    """A quality that decoded data must have."""

    measure: Callable[[Any], float]
    wanted: float

    @abstractmethod
    def margin(self, decoded: Any) -> float:
        """By how much the data is better than it must be. It is negative if the data falls short."""

    @abstractmethod
    def unreachable(self, margin: float) -> CodecError:
        """The error for a whole stream that has this margin."""

    @abstractmethod
    def shortest(self, margin_at: Callable[[int], float], low: int, high: int, above: float) -> int:
        """A size from `low` to `high` that is checked to be good enough. The margin at `high` is `above`."""

    def channels_needed(self, latents: Latents, order: Sequence[int]) -> int:
        """How many channels of an encoder's latents seem to be enough. Nothing is entropy-coded to find out."""

        def is_enough(count: int) -> bool:
            revealed = latents.copy()
            for channel in order[:count]:
                revealed.reveal(channel)
            return self.margin(revealed.finish()) >= 0

        return bisect_left(range(len(order)), True, lo=1, key=is_enough)


class LeastPsnr(Goal):
    def margin(self, decoded: Any) -> float:
        reached = self.measure(decoded)
        return 0 if reached == self.wanted else reached - self.wanted

    def unreachable(self, margin: float) -> CodecError:
        given = f"{margin + self.wanted:.2f} dB" if math.isfinite(margin) else "less"
        return CodecError(f"a PSNR of {self.wanted:g} dB is unreachable: all channels give {given}")

    def shortest(self, margin_at: Callable[[int], float], low: int, high: int, above: float) -> int:
        below = margin_at(low)
        if below >= 0:
            return low
        # False position on the square root of the size, in which PSNR is nearly straight. Halving the end that stays
        # put (the Illinois rule) closes the bracket from both sides.
        moved_high = None
        while high - low > max(1, high * _PSNR_TOLERANCE):
            share = below / (below - above) if math.isfinite(above - below) and above > 0 else 0.5
            step = max(1, int(high * _PSNR_TOLERANCE / 2))
            size = round((math.sqrt(low) * (1 - share) + math.sqrt(high) * share) ** 2)
            size = min(max(size, low + step), high - step)
            margin = margin_at(size)
            if margin >= 0:
                high, above, below = size, margin, below / 2 if moved_high is True else below
            else:
                low, below, above = size, margin, above / 2 if moved_high is False else above
            moved_high = margin >= 0
        return high


class MostError(Goal):
    def margin(self, decoded: Any) -> float:
        return self.wanted - self.measure(decoded)

    def unreachable(self, margin: float) -> CodecError:
        return CodecError(
            f"an error of at most {self.wanted:g} is unreachable: "
            f"with all channels, a sample is still off by {self.wanted - margin:g}"
        )

    def shortest(self, margin_at: Callable[[int], float], low: int, high: int, above: float) -> int:
        """The worst sample is seldom put right long before its channel ends, so the first try is near that end."""
        step = max(1, int(high * _ERROR_TOLERANCE))
        if high - step < low or margin_at(high - step) < 0:
            return high
        sizes = range(high - step, low - step, -step)[::-1]
        first = bisect_left(sizes, True, hi=len(sizes) - 1, key=lambda size: margin_at(max(low, size)) >= 0)
        return max(low, sizes[first])
