"""Algorithm 1 of Trunz et al. (2022): train wide, rank, choose k, prune, and train on."""

from dataclasses import dataclass
from typing import Protocol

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
    """How many channels are kept: `k` if it is given, and else those that hold `coverage`, up to `most`."""

    k: int | None
    coverage: float
    most: int | None = None

    def of(self, ranking: Ranking) -> int:
        return int(self.k or min(ranking.k_for(self.coverage), self.most or len(ranking)))


def narrow(autoencoder: Narrowable, steps: int, wide_steps: int, choice: Choice) -> tuple[Ranking, int]:
    """Train for `steps`, pruning after `wide_steps`. Returns the wide channels' ranking and the k that was kept."""
    autoencoder.learn(range(wide_steps))
    ranking = autoencoder.rank()
    k = choice.of(ranking)
    autoencoder.prune(ranking, k)
    autoencoder.learn(range(wide_steps, steps))
    return ranking, k
