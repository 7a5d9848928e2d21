"""The one notion of a game that every ranking shares.

The players are channels. Each sample has a loss for every coalition of them, and a player *gains* the drop in loss
that its joining causes. Its Shapley value is that gain, averaged over the samples and over the orders of joining
that respect the precedence (Faigle and Kern, 1992).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codec.shapley.precedence import Lattice, PartialOrder


class Game(ABC):
    """A subclass gives `losses`. It may override the rest, to be faster or to count gains in another way."""

    def __init__(self, order: PartialOrder, samples: int) -> None:
        self.order = order
        self.players = order.players
        self.samples = samples

    @abstractmethod
    def losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(len(samples), orders, len(sizes)): each sample's loss with the first `size` players of each of its orders.

        `positions` is (len(samples), orders, players): when each player joins. Players may join together.
        `sizes` ascends.
        """

    def common_losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`losses` where every sample has the same orders, (orders, players)."""
        return self.losses(samples, np.broadcast_to(positions, (len(samples), *positions.shape)), sizes)

    @cached_property
    def ends(self) -> np.ndarray:
        """(samples, 2): the loss with no player and with all. Every order shares them."""
        together = np.zeros((1, self.players), np.int32)
        return self.common_losses(np.arange(self.samples), together, np.arange(2))[:, 0]

    @property
    def totals(self) -> np.ndarray | None:
        """What each sample's gains add up to, if that is the same in every order."""
        return self.ends[:, 0] - self.ends[:, 1]

    @cached_property
    def guesses(self) -> np.ndarray | None:
        """(samples, players): a cheap guess at each sample's values, which sums to its total. It may be biased."""
        return None

    def gains(self, samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Shaped like `positions`: what the first player to join gains, what the second does, and so on."""
        losses = np.empty((*positions.shape[:2], self.players + 1))
        losses[..., :: self.players] = self.ends[samples, None]
        if self.players > 1:
            losses[..., 1:-1] = self.losses(samples, positions, np.arange(1, self.players))
        return losses[..., :-1] - losses[..., 1:]

    def step_gains(self, samples: np.ndarray, lattice: Lattice) -> np.ndarray:
        """The gain of each step of the lattice, summed over `samples`."""
        losses = self.common_losses(samples, ~lattice.coalitions, np.ones(1, int)).sum(axis=(0, 2))
        return losses[lattice.before] - losses[lattice.after]


@dataclass(frozen=True)
class Estimate:
    values: np.ndarray
    stderr: np.ndarray
    orders: int = 0
    """How many orders were sampled."""

    @property
    def relative_error(self) -> float:
        """The expected length of the error over the length of the values."""
        error = float(np.linalg.norm(self.stderr))
        return error / max(float(np.linalg.norm(self.values)), error) if error else 0.0
