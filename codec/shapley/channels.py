"""The game that a model's channels play, through the model's own synthesis. It needs no torch."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from codec.errors import CodecError
from codec.shapley.game import Game
from codec.shapley.precedence import Pairs, PartialOrder
from codec.shapley.sampler import sample
from codec.support.progress import progress_bar


class Channels(Protocol):
    """As much of `codec.model.Latents` as ranking needs."""

    @property
    def precedence(self) -> Pairs: ...

    def copy(self) -> Self: ...

    def reveal(self, channel: int) -> None: ...

    def synthesise(self) -> Any: ...


class ChannelGame(Game):
    """One sample: an encoder's `latents` with nothing coded yet, which are left as they are."""

    def __init__(
        self,
        latents: Channels,
        channels: int,
        loss: Callable[[Any], float],
        report: Callable[[int], None] | None = None,
    ) -> None:
        super().__init__(PartialOrder(channels, latents.precedence), samples=1)
        self._latents, self._loss, self._report = latents, loss, report
        self._measured: dict[bytes, float] = {}  # orders under precedence often meet

    def losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.array([[self._follow(order, sizes) for order in orders] for orders in positions])

    def _follow(self, positions: np.ndarray, sizes: np.ndarray) -> list[float]:
        latents, revealed, losses = self._latents.copy(), set(), []
        for size in sizes:
            members = positions < size
            key = members.tobytes()
            if key not in self._measured:
                for channel in self.order.valid_order:
                    if members[channel] and channel not in revealed:
                        latents.reveal(channel)
                        revealed.add(channel)
                self._measured[key] = self._measure(latents)
            losses.append(self._measured[key])
        return losses

    def _measure(self, latents: Channels) -> float:
        answer = self._loss(latents.synthesise())
        try:
            loss = float(answer)
        except (TypeError, ValueError):
            raise CodecError(f"the metric must return one number, not this {type(answer).__name__}") from None
        if not np.isfinite(loss):
            raise CodecError(f"the metric returned {loss}; ranking needs a finite number for every set of channels")
        if self._report:
            self._report(len(self._measured))
        return loss


def sample_values(
    latents: Channels,
    channels: int,
    loss: Callable[[Any], float],
    *,
    orders: int = 4,
    seed: int = 0,
    progress: bool = False,
) -> np.ndarray:
    """The Shapley value of each channel under `loss(decoded)`, from at most `orders * channels + 1` syntheses.

    Orders come in opposite pairs. The values sum to the whole drop in loss however few there are.
    """
    with progress_bar("ranking", orders * channels, progress) as update:
        game = ChannelGame(latents, channels, loss, update)
        return sample(game, tolerance=0, max_orders=orders, seed=seed).values
