"""Nested dropout (Rippel, Gelbart and Adams, 2014), which packs what a wide network knows into its first channels.

Left alone, a network spreads it over every channel that it has, so the width that it seems to need follows the width
that it was given. Here most samples lose a tail of their channels. Many are cut near the width that would be chosen
now, which presses that width down until the data allows no less.
"""

from typing import Any

import torch
from torch import Tensor, nn

from codec.networks.narrowing import Choice
from codec.networks.task import along, checked_axis, checked_baseline

_WHOLE, _NEAR, _EMPTY = 0.15, 0.5, 0.025  # shares of the samples; the rest keep a log-uniform number of channels
_WITHIN_REACH = 3  # times the loss that is accepted, above that of all channels
_REMEMBERED_SAMPLES, _REMEMBERED_STEPS = 4096, 200  # at most
_AVERAGED = 64  # samples
_FLOOR = 0.05  # of the whole drop in loss


class Concentrator(nn.Module):
    """It is a module so that a checkpoint holds what it has seen."""

    sums: Tensor
    counts: Tensor
    means: Tensor

    def __init__(self, channels: int, axis: int | None, baseline: Any, choice: Choice) -> None:
        super().__init__()
        self._channels, self._axis, self._choice = channels, axis, choice
        self._baseline = 0.0 if isinstance(baseline, str) and baseline == "neutral" else baseline
        for name in ("sums", "counts"):  # of recent losses, by the number of channels kept
            self.register_buffer(name, torch.zeros(channels + 1))
        self.register_buffer("means", torch.zeros(channels))

    def cut(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents with tails at the baseline, and how many channels each sample kept."""
        channels, axis = self._channels, checked_axis(self._axis, latents.shape)
        kinds, places = torch.rand(2, len(latents)).to(self.sums)
        fewest, most = self._near()
        kept = torch.where(kinds < _NEAR, fewest + (most + 1 - fewest) * places, channels**places).long()
        kept[kinds > 1 - _WHOLE - _EMPTY] = 0  # the drop in loss starts from here, so it must be learned too
        kept[kinds > 1 - _WHOLE] = channels
        present = along(torch.arange(channels).to(kept) < kept[:, None], axis, latents.ndim)
        return torch.where(present, latents, self._levels(latents, axis).to(latents)), kept

    def _levels(self, latents: Tensor, axis: int) -> Tensor:
        if not isinstance(self._baseline, str):
            return checked_baseline(self._baseline, latents, axis)
        # The mean of a small batch would give its samples away, so earlier batches make up the number.
        own = latents.movedim(axis, -1).flatten(0, -2).mean(0)
        means = self.means.to(own).lerp(own, min(1, len(latents) / _AVERAGED))
        self.means = means.detach().to(self.means)
        return along(means, axis, latents.ndim)

    def weighted_mean(self, losses: Tensor, kept: Tensor) -> Tensor:
        """Each loss counts relative to what is usual for its width, or those of a few channels would drown the rest."""
        fading = 1 - min(max(len(kept) / _REMEMBERED_SAMPLES, 1 / _REMEMBERED_STEPS), 0.1)
        self.sums.mul_(fading).index_add_(0, kept, losses.detach().to(self.sums))
        self.counts.mul_(fading).index_add_(0, kept, torch.ones(len(kept)).to(self.counts))
        curve = self._curve()
        weights = 1 / (curve - curve[-1] + _FLOOR * (curve[0] - curve[-1]) + 1e-30)
        usual = weights @ (self.counts / self.counts.sum())
        return (losses * (weights / usual)[kept]).mean()

    def _curve(self) -> Tensor:
        """The recent loss against the number of channels kept. It never rises."""
        means = self.sums / self.counts.clamp(min=1e-30)
        return torch.where(self.counts >= 1, means, means.max()).cummin(0).values

    def _near(self) -> tuple[int, int]:
        """From the fewest channels that are within reach of being chosen, to one more than would be chosen now.

        Pressed on fewer still, a network learns to fold two of the data's dimensions into one channel.
        """
        curve, choice = self._curve(), self._choice
        if choice.k:
            return choice.k, choice.k
        excess = curve[1:] - curve[-1]
        accepted = (1 - choice.coverage) * (curve[0] - curve[-1]) if choice.error is None else choice.error - curve[-1]
        fewest, most = (1 + int((excess > times * accepted.clamp(min=0)).sum()) for times in (_WITHIN_REACH, 1))
        return fewest, min(most + 1, self._channels)
