"""Deep Approximate Shapley Propagation (Ancona, Oztireli and Gross, 2019), the paper's estimator.

While a decoder is affine, its response to a random coalition of a given size has a known mean and variance. From the
first non-linear layer on, units are taken as independent Gaussians, and their moments are carried to the output.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from codec.errors import CodecError
from codec.networks.dasp.moments import Moments, is_affine, rule_for
from codec.networks.dasp.tape import Tape, record
from codec.networks.games import LossGame, OutputGame, finite
from codec.shapley.game import Estimate


def propagate_values(game: LossGame, sizes: int, report: Callable[[float], None] = lambda done: None) -> Estimate:
    """Values from `sizes` evenly spread sizes of coalition: two passes for each size and player."""
    task, players = game.task, game.players
    if game.order.pairs:
        raise CodecError("DASP cannot respect a precedence; use the default estimator")
    if task.loss is not None and not isinstance(game, OutputGame):
        raise CodecError("DASP knows only the squared error, not a custom loss; use the default estimator")
    sizes = min(sizes, players)
    spread = ((2 * np.arange(sizes) + 1) * players // (2 * sizes)).tolist()
    values = np.zeros(players)
    for start in range(0, task.samples, task.rows):
        samples = np.arange(start, min(start + task.rows, task.samples))
        batch = _Batch(game, samples)
        for player in range(players):
            values[player] += batch.gain(player, spread)
            report((start + len(samples) * (player + 1) / players) / task.samples)
    return Estimate(finite(values / task.samples), np.full(players, np.nan))


class _Batch:
    def __init__(self, game: LossGame, samples: np.ndarray) -> None:
        task, self._others = game.task, game.players - 1
        latents = task.latents_of(samples)
        tape = record(task.decoder, lambda latents: task.decode(latents, samples), latents)
        self._targets = None if isinstance(game, OutputGame) else task.targets_of(samples)
        self._output = tape.output
        affine, frontier = _split(tape)
        self._rules = {slot: rule_for(step) for slot, step in tape.steps.items() if slot not in affine}

        def respond(player: int) -> dict[int, Tensor]:
            present = torch.from_numpy(task.player_of_channel == player).to(task.device, task.dtype)
            slots = tape.replay(task.masked(latents, present), only=affine)
            return {slot: slots[slot] for slot in frontier}

        self._empty = respond(-1)
        self._responses = [
            {slot: response - self._empty[slot] for slot, response in respond(player).items()}
            for player in range(game.players)
        ]
        self._sums = {slot: sum(each[slot] for each in self._responses) for slot in frontier}
        self._squares = {slot: sum(each[slot].square() for each in self._responses) for slot in frontier}

    def gain(self, player: int, sizes: list[int]) -> float:
        """The player's gain, summed over the samples and averaged over the sizes."""
        own, others = self._responses[player], self._others
        means = {slot: (self._sums[slot] - own[slot]) / max(others, 1) for slot in own}
        variances = {
            slot: ((self._squares[slot] - own[slot].square()) / max(others, 1) - means[slot].square()).clamp_(min=0)
            for slot in own
        }
        total = 0.0
        for size in sizes:
            spread = size * (others - size) / max(others - 1, 1)  # of a sum drawn without replacement
            without = {slot: Moments(self._empty[slot] + size * means[slot], spread * variances[slot]) for slot in own}
            joined = {slot: Moments(mean + own[slot], variance) for slot, (mean, variance) in without.items()}
            total += self._difference(self._propagate(without), self._propagate(joined))
        return total / len(sizes)

    def _propagate(self, slots: dict[int, Moments]) -> Moments:
        for slot, rule in self._rules.items():
            slots[slot] = rule(slots)
        return slots[self._output]

    def _difference(self, without: Moments, joined: Moments) -> float:
        if self._targets is None:
            return float((joined.mean - without.mean).abs().sum())
        targets = self._targets.reshape(joined.mean.shape)
        before, after = ((mean - targets).square() + variance for mean, variance in (without, joined))
        return float((before - after).mean()) * len(self._targets)


def _split(tape: Tape) -> tuple[set[int], set[int]]:
    """The slots that are affine in the latents, and those of them that the rest of the decoder reads."""
    affine, read = {0}, {tape.output}
    for slot, step in tape.steps.items():
        if affine.issuperset(step.sources) and is_affine(step):
            affine.add(slot)
        else:
            read.update(step.sources)
    return affine, affine & read
