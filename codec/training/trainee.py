"""The contract between the training loop and a model in training. Importing it loads neither torch nor the loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    import torch


class Optimiser(Protocol):
    """As much of a torch optimiser as the loop uses. `codec.training.muon.Muon` is one too."""

    param_groups: list[dict[str, Any]]

    def step(self) -> Any: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


class Trainee(ABC):
    """A model in training. The loop owns the steps, the learning-rate schedule and the files."""

    network: torch.nn.Module
    """All that is learned; a checkpoint holds its state. The loop moves it to the GPU where there is one."""

    default_steps: int = 2000

    @abstractmethod
    def optimisers(self) -> Sequence[Optimiser]:
        """Optimisers of the network, each at its peak learning rate."""

    @abstractmethod
    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """The loss of one batch, drawn with `random`, which differs for each step and process."""

    @abstractmethod
    def export(self) -> bytes:
        """The weights file."""
