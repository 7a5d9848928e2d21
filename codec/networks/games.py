"""The games that a torch decoder's channels play."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from codec.errors import CodecError
from codec.networks.modules import FAILURES
from codec.networks.shortcuts import Shortcuts
from codec.networks.task import Task
from codec.shapley.game import Game
from codec.shapley.precedence import Lattice, PartialOrder

FEWEST_SUMMED = 8
"""Coalitions of one sample that repay working out the response of each channel."""

_ROUGH_BATCHES = 3  # times the usual size, as the numbers are smaller and each call costs more


@dataclass(frozen=True)
class Pace:
    shortcuts: bool = False
    summing: bool = False
    """Whether the shortcuts may stand in for the masked latents."""
    rough: bool = False
    """Whether the decoder runs in bfloat16."""


class LossGame(Game):
    """A channel gains the drop in reconstruction loss."""

    def __init__(self, task: Task, order: PartialOrder) -> None:
        super().__init__(order, task.samples)
        self.task, self.pace, self._rows = task, Pace(), task.rows
        self._shortcuts: Shortcuts | None = None

    def at(self, pace: Pace) -> Self:
        """The game at another pace, with the same `ends`."""
        task, other = self.task, copy(self)
        other.ends, other.pace, other._shortcuts = self.ends, pace, Shortcuts(task) if pace.shortcuts else None
        other._rows = task.batch_size or task.rows * (_ROUGH_BATCHES if pace.rough and task.fits_cache else 1)
        return other

    def share_empty_output(self) -> None:
        """Find `ends` in half the time if, as usual, all samples have the same output with no channel."""
        task, samples = self.task, np.arange(self.samples)
        if task.inputs or not task.fits_cache or task.batch_size:
            return
        empty = self._decode(torch.zeros(2, 1, task.channels).to(task.device, task.dtype), samples[[0, -1]])
        if not torch.equal(*empty):
            return
        parts = []
        for some in np.split(samples, range(self._rows, self.samples, self._rows)):
            targets, whole = task.targets_of(some), task.decode(task.latents_of(some), some)[:, None]
            parts.append(_to_numpy([self._loss(each, targets) for each in (empty[:1].expand_as(whole), whole)]))
        self.ends = np.concatenate(parts, dtype=float)

    def losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        losses = np.empty((*positions.shape[:2], len(sizes)))
        for paths, chunks in self._outputs(samples, positions, sizes):
            targets = self.task.targets_of(samples[paths[0]])
            losses[paths] = _to_numpy([self._loss(outputs, targets) for outputs in chunks])
        return losses

    def common_losses(self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if len(sizes) > 1 or len(positions) == 1:
            return super().common_losses(samples, positions, sizes)
        # Single coalitions go side by side as an order's do, and share their sample's latents and targets likewise.
        present = torch.from_numpy((positions < sizes).take(self.task.player_of_channel, axis=1))
        runs, parts = present.to(self.task.device, self.task.dtype).split(self._rows), []
        batch = max(1, self._rows // len(positions))
        for some in np.split(samples, range(batch, len(samples), batch)):
            targets = self.task.targets_of(some)
            outputs = (self._decode(run.expand(len(some), -1, -1), some) for run in runs)
            parts.append(_to_numpy([self._loss(each, targets) for each in outputs]))
        return np.concatenate(parts, dtype=float)[..., None]

    def gains(self, samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if not self.pace.rough:
            return super().gains(samples, positions)
        # Beside exact ends, the first and the last to join would be credited with all of the rounding.
        # So an order is followed up to all players, and its opposite, a step behind, from none.
        one, opposite = self.losses(samples, positions + np.c_[0:2], np.arange(1, self.players + 1)).swapaxes(0, 1)
        gains = -np.stack([np.diff(one, prepend=opposite[:, :1]), np.diff(opposite, append=one[:, -1:])], axis=1)
        return _summing_to(gains, -np.diff(self.ends[samples])[:, None])

    @cached_property
    def guesses(self) -> np.ndarray | None:
        """The loss's slope with every channel half present. For a linear decoder that is the Shapley value itself."""
        task = self.task
        slopes: list[Tensor] = []
        if self.totals is None or not task.fits_cache:
            return None
        for samples in np.split(np.arange(self.samples), range(self._rows, self.samples, self._rows)):
            latents, targets = task.latents_of(samples), task.targets_of(samples)
            present = latents.new_full((len(samples), task.channels), 0.5).requires_grad_()
            try:
                with torch.enable_grad():
                    with self._precision():
                        outputs = task.decode(task.masked(latents, present), samples)
                    slopes += torch.autograd.grad(self._loss(outputs[:, None], targets).sum(), present)
            except FAILURES:  # not every decoder has a gradient
                return None
        sums = torch.zeros(self.samples, self.players, dtype=torch.float64)
        gains = sums.index_add_(1, torch.from_numpy(task.player_of_channel), -torch.cat(slopes).cpu().double()).numpy()
        return _summing_to(gains, self.totals[:, None]) if np.isfinite(gains).all() else None

    def _precision(self) -> AbstractContextManager[object]:
        return torch.autocast("cpu", torch.bfloat16) if self.pace.rough else nullcontext()

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        paths, sizes = outputs.shape[:2]
        if self.pace.rough:
            outputs = outputs.to(torch.float32, copy=True)
        if self.task.loss is not None:
            losses = self.task.loss(outputs.flatten(0, 1), targets.repeat_interleave(sizes, 0))
            return _precise(losses).reshape(paths, sizes, -1).mean(2)
        if self.pace == Pace():
            return (_precise(outputs) - targets[:, None]).square_().reshape(paths, sizes, -1).mean(2)
        # In whatever order the outputs lie in memory.
        axes = 0, 1, *sorted(range(2, outputs.ndim), key=outputs.stride, reverse=True)
        outputs, targets = (each.permute(axes).reshape(*each.shape[:2], -1) for each in (outputs, targets[:, None]))
        differences = outputs.sub_(targets) if self.pace.rough else _precise(outputs) - targets
        return torch.linalg.vector_norm(differences, dim=2).square() / differences.shape[2]

    def _decode(self, present: Tensor, samples: np.ndarray) -> Tensor:
        """The outputs for `present`, which is (samples, coalitions, channels), by sample and coalition."""
        task = self.task
        if self._shortcuts and self.pace.summing and present.shape[1] >= FEWEST_SUMMED:
            masked = self._shortcuts.stand_in(samples, present)
        else:
            masked = task.masked(task.latents_of(samples)[:, None], present).flatten(0, 1)
        with self._precision(), self._shortcuts or nullcontext():
            outputs = task.decode(masked, samples.repeat(present.shape[1]))
        return outputs.reshape(*present.shape[:2], *task.output_shape)

    def _outputs(
        self, samples: np.ndarray, positions: np.ndarray, sizes: np.ndarray
    ) -> Iterator[tuple[tuple[np.ndarray, ...], Iterator[Tensor]]]:
        """Batches of paths, a path being one order of one sample: their indices, and their outputs in runs of sizes."""
        task, count = self.task, positions.shape[0] * positions.shape[1]
        runs = torch.tensor(sizes, dtype=torch.float32, device=task.device).split(self._rows)

        def decode(samples: np.ndarray, positions: np.ndarray) -> Iterator[Tensor]:
            joins = torch.from_numpy(positions.take(task.player_of_channel, axis=1)).to(task.device, torch.float32)
            for run in runs:
                yield self._decode((run[:, None] - joins[:, None]).clamp_(0, 1).to(task.dtype), samples)

        batch = max(1, self._rows // len(sizes))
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


def _summing_to(gains: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """What is missing is shared out by size, so a player that gains nothing is given nothing."""
    sizes = np.abs(gains)
    sizes += 1e-9 * sizes.mean(axis=0) + 1e-300
    return gains + sizes / sizes.sum(axis=-1, keepdims=True) * (totals - gains.sum(axis=-1, keepdims=True))


def _precise(tensor: Tensor) -> Tensor:
    """Gains are small differences, which half precision would round away."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _to_numpy(parts: list[Tensor]) -> np.ndarray:
    return finite(torch.cat(parts, dim=1).cpu().numpy())


def finite(numbers: np.ndarray) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise CodecError("the decoder or the loss gave NaN or infinity, with some channels at the baseline")
    return numbers
