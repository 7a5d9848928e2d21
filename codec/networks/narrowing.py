"""Algorithm 1 of Trunz et al. (2022): train wide, rank, choose k, prune, and train on."""

import math
import warnings
from dataclasses import dataclass
from typing import Protocol

from codec.errors import CodecError, CodecWarning
from codec.shapley.ranking import Ranking


class Narrowable(Protocol):
    """An autoencoder in training."""

    def learn(self, steps: range) -> None:
        """Take these steps of the whole run."""

    def rank(self) -> Ranking:
        """Rank the channels as they are now."""

    def prune(self, ranking: Ranking, k: int) -> None:
        """Go on with the best k channels only."""


@dataclass(frozen=True)
class Choice:
    """How many channels are kept: `k` if it is given, and else the fewest that do, up to `most`.

    They do if their measured loss is at most `error` or, without one, recovers the share `coverage` of the whole drop.
    """

    k: int | None
    coverage: float
    most: int | None = None
    error: float | None = None

    def of(self, ranking: Ranking) -> int:
        try:
            needed = self.k or self._needed(ranking)
        except CodecError as error:  # the steps that remain may get there, and those taken must not be lost
            warnings.warn(f"when ranked, {error}; all channels are kept", CodecWarning, stacklevel=4)
            needed = len(ranking)
        return int(self.k or min(needed, self.most or needed))

    def cost(self, ranking: Ranking) -> float:
        """Of two rankings of one network, this is lower for the one that serves better."""
        try:
            return ranking.errors[self.k] if self.k else self._needed(ranking)
        except CodecError:
            return math.inf

    def _needed(self, ranking: Ranking) -> int:
        return ranking.k_for(self.coverage) if self.error is None else ranking.k_for(error=self.error)


def narrow(autoencoder: Narrowable, steps: int, wide_steps: int, choice: Choice) -> tuple[Ranking, int]:
    """Train for `steps`, pruning after `wide_steps`. Returns the wide channels' ranking and the k that was kept."""
    autoencoder.learn(range(wide_steps))
    ranking = autoencoder.rank()
    k = choice.of(ranking)
    autoencoder.prune(ranking, k)
    autoencoder.learn(range(wide_steps, steps))
    return ranking, k
