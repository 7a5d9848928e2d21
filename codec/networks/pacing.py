"""Choosing how fast a game may be played. A pace is taken only if it gives the losses of the slower one.

The choice never depends on a clock, so one seed gives one ranking.
"""

from dataclasses import replace

import numpy as np
import torch

from codec.errors import CodecError
from codec.networks.games import FEWEST_SUMMED, LossGame, OutputGame, Pace
from codec.networks.modules import FAILURES
from codec.training.muon import has_fast_bfloat16

_LEAST_WORK = 1 << 14  # multiplications of a row, under which other costs decide
_FINEST_ROUGH_TOLERANCE = 0.005
_SAME = 1e-4  # of the range of the losses
_TRIED_SAMPLES, _TRIED_SIZES = 4, 8


def with_shortcuts(game: LossGame) -> LossGame:
    """The same game, played faster if the decoder's convolutions allow it."""
    game.share_empty_output()
    quicker = game
    if torch.conv2d in game.task.layers and game.players >= FEWEST_SUMMED:
        quicker = _tried(game, Pace(shortcuts=True, summing=True), _SAME)
    if torch.conv_transpose2d in game.task.layers and quicker is game:
        quicker = _tried(game, Pace(shortcuts=True), _SAME)
    return quicker


def roughly(game: LossGame, tolerance: float) -> LossGame:
    """The game in bfloat16, if that is faster here and its rounding stays well under `tolerance`."""
    if isinstance(game, OutputGame):  # rounding would add to every absolute change, and so would not average out
        return game
    fit = tolerance >= _FINEST_ROUGH_TOLERANCE and game.task.dtype == torch.float32
    if not fit or not has_fast_bfloat16(torch.device("cpu")):
        return game
    return _tried(game, replace(game.pace, rough=True), tolerance / 2)


def _tried(game: LossGame, pace: Pace, slack: float) -> LossGame:
    if game.task.device.type != "cpu" or game.task.work < _LEAST_WORK:
        return game
    samples = np.argsort(game.ends[:, 1] - game.ends[:, 0])[: _TRIED_SAMPLES if game.task.fits_cache else 1]
    positions = game.order.draw(len(samples), np.random.default_rng(0))[:, :1]
    sizes = np.unique(np.linspace(0, game.players, _TRIED_SIZES).round())
    wanted, other = game.losses(samples, positions, sizes), game.at(pace)
    try:
        found = other.losses(samples, positions, sizes)
    except (*FAILURES, CodecError):
        return game
    return other if np.sqrt(np.mean((found - wanted) ** 2)) <= slack * np.ptp(wanted, axis=2).mean() else game
