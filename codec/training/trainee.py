"""The contract between the training loop and a model in training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch


class Trainee(ABC):
    """A model in training. The loop owns the steps, the learning-rate schedule and the files."""

    network: torch.nn.Module
    """All that is learned; a checkpoint holds its state. The loop moves it to the GPU where there is one."""

    default_steps: int = 2000

    @abstractmethod
    def optimisers(self) -> Sequence[torch.optim.Optimizer]:
        """Optimisers of the network, each at its peak learning rate."""

    @abstractmethod
    def loss(self, random: np.random.Generator, device: torch.device) -> torch.Tensor:
        """The loss of one batch, drawn with `random`, which differs for each step and process."""

    @abstractmethod
    def export(self) -> bytes:
        """The weights file."""
