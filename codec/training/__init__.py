"""Training: the contract of a trainee, the one loop, its checkpoints and the one optimiser."""

from codec.training.trainee import Trainee

__all__ = ["Trainee"]
