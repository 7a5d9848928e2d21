"""The games that a torch decoder's channels play."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from codec.errors import CodecError
from codec.networks.task import Task
from codec.shapley.game import Game
from codec.shapley.precedence import Lattice, PartialOrder


class LossGame(Game):
    """A channel gains the drop in reconstruction loss."""

    def __init__(self, task: Task, order: PartialOrder) -> None:
        super().__init__(order, task.samples)
        self.task = task

    def losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        losses = np.empty((*positions.shape[:2], len(sizes)))
        for paths, chunks in self._outputs(samples, positions, sizes):
            targets = self.task.targets_of(samples[paths[0]])
            losses[paths] = _to_numpy([self._loss(outputs, targets) for outputs in chunks])
        return losses

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        paths, sizes = outputs.shape[:2]
        if self.task.loss is None:
            return (_precise(outputs) - targets[:, None]).square_().reshape(paths, sizes, -1).mean(2)
        losses = self.task.loss(outputs.flatten(0, 1), targets.repeat_interleave(sizes, 0))
        return _precise(losses).reshape(paths, sizes, -1).mean(2)

    def _outputs(
        self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray
    ) -> Iterator[tuple[tuple[np.ndarray, ...], Iterator[Tensor]]]:
        """Batches of paths, a path being one order of one sample: their indices, and their outputs in runs of sizes."""
        task, count = self.task, positions.shape[0] * positions.shape[1]
        runs = torch.tensor(sizes, dtype=torch.float32, device=task.device).split(task.rows)

        def decode(samples: np.ndarray, positions: np.ndarray) -> Iterator[Tensor]:
            latents = task.latents_of(samples)[:, None]
            joins = torch.from_numpy(positions.take(task.player_of_channel, axis=1)).to(task.device, torch.float32)
            for run in runs:
                masked = task.masked(latents, (run[:, None] - joins[:, None]).clamp_(0, 1).to(task.dtype))
                outputs = task.decode(masked.flatten(0, 1), samples.repeat(len(run)))
                yield outputs.reshape(len(samples), len(run), *task.output_shape)

        batch = max(1, task.rows // len(sizes))
        for start in range(0, count, batch):
            paths = np.divmod(np.arange(start, min(start + batch, count)), positions.shape[1])
            yield paths, decode(samples[paths[0]], positions[paths])


class OutputGame(LossGame):
    """The paper's game: a channel gains the absolute change in the output, summed over the output's elements."""

    @cached_property
    def totals(self) -> None:
        return None

    def gains(self, samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self._changes(samples, positions, np.arange(self.players + 1))

    def step_gains(self, samples: np.ndarray, lattice: Lattice) -> np.ndarray:
        positions = np.where(lattice.coalitions[lattice.before], np.int8(0), np.int8(2))
        positions[np.arange(len(positions)), lattice.player] = 1
        everyone = np.broadcast_to(positions, (len(samples), *positions.shape))
        return self._changes(samples, everyone, np.arange(1, 3)).sum(axis=(0, 2))

    def _changes(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        changes = np.empty((*positions.shape[:2], len(sizes) - 1))
        for paths, chunks in self._outputs(samples, positions, sizes):
            last, parts = None, []
            for chunk in chunks:
                outputs = _precise(chunk).reshape(*chunk.shape[:2], -1)
                parts.append(outputs.diff(dim=1, prepend=last).abs_().sum(2))
                last = outputs[:, -1:]
            changes[paths] = _to_numpy(parts)
        return changes


def _precise(tensor: Tensor) -> Tensor:
    """Gains are small differences, which half precision would round away."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _to_numpy(parts: list[Tensor]) -> np.ndarray:
    return finite(torch.cat(parts, dim=1).cpu().numpy())


def finite(numbers: np.ndarray) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise CodecError("the decoder or the loss gave NaN or infinity, with some channels at the baseline")
    return numbers
